"""`predict` and `generate`."""

import math
from collections import Counter

import numpy as np
import plain
import pytest
from conftest import NORMALISED, SMOOTHERS
from scipy.stats import chisquare

import smoothgram
from smoothgram import SmoothgramError

LINES = plain.random_lines(2, 150, words=40)
CONTEXTS = ["", "<s>", "w0", "<s> w0", "w0 w1", "w39 w38", "owl", "w0 owl", "w2 w0 w0 w1", "w0 <s>"]


@pytest.fixture(scope="module")
def model():
    return smoothgram.train(LINES, 3)


@pytest.mark.parametrize("options", [{"order": 1}, {"order": 3}, {"order": 4, "boundaries": False}])
@pytest.mark.parametrize("method", SMOOTHERS)
def test_a_prediction_is_prob_for_every_word(method, options):
    model = smoothgram.train(LINES, smoothing=method, **options)
    for context in map(str.split, CONTEXTS):
        found = model.predict(context)
        expected = {word: model.prob(word, context) for word in model.vocabulary if word != "<s>"}
        assert dict(found) == pytest.approx(expected, rel=1e-5)
        assert list(found.values()) == sorted(found.values(), reverse=True)
        assert method not in NORMALISED or sum(found.values()) == pytest.approx(1, abs=1e-5)


def test_a_prediction_by_hand(run, tiny_arpa):
    rows = run("predict", tiny_arpa, "red", "--json").json["predictions"]
    assert [row["word"] for row in rows] == ["fox", "red", "</s>", "<unk>"]
    assert [row["log10_probability"] for row in rows] == pytest.approx([-0.4, -0.8, -1, -1.3])
    assert run("predict", tiny_arpa, "red", "-k", 1).out.split()[-3:-1] == ["fox", "0.398107"]


def test_a_string_starts_a_sentence_and_follows_the_recipe():
    model = smoothgram.train(LINES, 4, lowercase=True, tokenizer="words")
    assert dict(model.predict()) == dict(model.predict(["<s>"])) != dict(model.predict([]))
    assert dict(model.predict("W0,")) == dict(model.predict(["<s>", "W0", ","]))
    assert dict(model.predict("<s> w0")) == dict(model.predict("w0"))


@pytest.mark.parametrize("k", [1, 5, 41, 1000])
def test_the_top_k_start_the_whole_list(k):
    model = smoothgram.train(LINES, 3, "laplace")  # which has many ties
    assert list(model.predict("w0", k)) == list(model.predict("w0"))[:k]


def test_each_padding_word_is_as_likely_as_unk():
    model = smoothgram.train(LINES, 3, max_vocab=10, vocab_size=62)
    for context in map(str.split, CONTEXTS):
        found = model.predict(context)
        assert sum(found.values()) + 50 * found["<unk>"] == pytest.approx(1, abs=1e-5)


def test_a_seed_fixes_the_text_in_every_form_of_a_model(model, run):
    texts = [model.generate(seed=seed) for seed in range(20)]
    assert len(set(texts)) > 15
    for name in ("model.sgram", "model.arpa"):
        model.save(name)
        assert [smoothgram.load(name).generate(seed=seed) for seed in range(20)] == texts
    lines = run("generate", "model.sgram", "--seed", 3, "-n", 4).out.splitlines()
    assert (len(lines), lines[0]) == (4, texts[3])


@pytest.mark.parametrize(("temperature", "top_k"), [(1, None), (0.5, None), (2, 4)])
def test_draws_fit_the_distribution(temperature, top_k):
    model, random = smoothgram.train(plain.random_lines(1, 50, 6), 2), np.random.default_rng(0)
    words = [word for word in model.predict("w0") if word != "<unk>"][:top_k]
    weights = np.array([model.prob(word, ["w0"]) ** (1 / temperature) for word in words])
    options = {"max_words": 1, "temperature": temperature, "top_k": top_k}
    drawn = Counter(model.generate("w0", seed=random, **options)[3:] or "</s>" for _ in range(1500))
    assert drawn.keys() <= set(words)
    assert chisquare([drawn[w] for w in words], 1500 * weights / weights.sum()).pvalue > 0.001


@pytest.mark.parametrize("options", [{"temperature": 0}, {"temperature": 1e-200}, {"top_k": 1}])
def test_the_likeliest_word_can_be_taken(tiny, options):
    assert tiny.generate(**options) == "red fox"
    assert tiny.generate("owl  fox", **options) == "owl fox"


def test_a_stream_runs_to_the_limit_and_never_gives_unk():
    model = smoothgram.train(LINES, 2, boundaries=False, max_vocab=3)
    words = model.generate("w0", seed=0, max_words=200).split()
    assert (len(words), set(words)) == (201, {"w0", "w1", "w2"})


def test_characters_are_joined_into_words():
    model = smoothgram.train(["red fox", "reds"], 5, "mle", tokenizer="chars")
    assert {model.generate("re", seed=seed) for seed in range(20)} == {"red fox", "reds"}
    assert {model.generate("red ", seed=seed) for seed in range(20)} == {"red fox"}
    assert dict(model.predict("red ", 1)) == {"f": 1}


def test_ten_words_from_a_trigram_of_brown(shared):
    model = smoothgram.train(shared("corpora/brown/valid.txt.xz"), 3, boundaries=False)
    text = model.generate(seed=1, max_words=10)
    assert text == model.generate(seed=1, max_words=10)
    assert [word in model.vocabulary for word in text.split()] == [True] * 10


@pytest.mark.parametrize(
    "options", [{"temperature": -1}, {"temperature": math.nan}, {"max_words": -1}, {"top_k": 0}]
)
def test_bad_options_are_refused(model, options):
    with pytest.raises(SmoothgramError, match=next(iter(options))):
        model.generate(**options)
