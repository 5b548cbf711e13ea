"""`--cache`: it sums to 1, never looks ahead, and learns only from its own document."""

import json
import pickle
from pathlib import Path

import numpy as np
import plain_cache
import pytest
from at_scale import as_json_lines
from hypothesis import given, settings
from hypothesis import strategies as st
from languages import with_parts_of_speech
from pytest import approx

import smoothgram
from smoothgram import SmoothgramError
from smoothgram.backoff.table import Table
from smoothgram.formats.stored import StoredModel
from smoothgram.models.cache import affinities, gate, reader, recent
from smoothgram.models.cache.components import COMPONENTS, FEATURES
from smoothgram.text.padding import WORD_BITS
from smoothgram.text.word_index import BEGIN

TRAINING = ["the red fox ran", "a red hen sat", "the fox ran home", "the hen sat", "a fox"] * 2
TRAINING += ["an egg fell"]
WORDS = ["the", "red", "fox", "hen", "ran", "egg", "Zorb", "Quux", "<unk>"]
texts = st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=8), min_size=1, max_size=6)


def train(text=TRAINING, smoothing="witten-bell", **options):
    return smoothgram.train(text, 3, smoothing=smoothing, **options)


def joined(sentences):
    return "\n".join(map(" ".join, sentences))


def zipf_lines(lines, seed):
    ranks = np.random.default_rng(seed).zipf(1.2, (lines, 10)) % 2000
    return [" ".join(f"w{rank}" for rank in row) for row in ranks.tolist()]


class WithClasses(Table):
    """Its words are in two classes, by their id, which are equally likely."""

    def class_predictors(self):
        return [self]

    @property
    def classes(self):
        return np.arange(self.vocabulary.size) % 2

    def class_log10s(self, tokens):
        return np.full(len(tokens), np.log10(0.5), np.float32)

    def next_class_log10s(self, contexts):
        return np.full((len(contexts), 2), np.log10(0.5), np.float32)


def with_classes(model):
    table = model.stored.table
    return smoothgram.Model(StoredModel(WithClasses(table.vocabulary, table.content), model.recipe))


KINDS = {
    "guessed <unk>": train,
    "learned <unk>": lambda: train(min_count=2),
    "closed": lambda: train(closed_vocab=True),
    "padded": lambda: train(vocab_size=40),
    "no boundaries": lambda: train(boundaries=False),
    "laplace": lambda: train(smoothing="laplace"),
    "classes": lambda: with_classes(train()),
    "mixture": lambda: smoothgram.mix([train(["an owl"]), with_classes(train())], dynamic=True),
}


@pytest.fixture(scope="module", params=KINDS)
def any_cached(request):
    return KINDS[request.param]().with_cache()


@pytest.fixture(scope="module")
def model():
    return train()


@pytest.fixture(scope="module")
def larger():
    return smoothgram.train(zipf_lines(3000, seed=0), 3, smoothing="witten-bell")


@settings(max_examples=8)
@given(texts)
def test_the_scores_of_all_next_words_sum_to_one(any_cached, sentences):
    """By scoring each in turn, so nothing of the word can reach the weights unnoticed."""
    prompt, has_end = joined(sentences), any_cached.recipe.boundaries
    padding, predicted = any_cached.stored.lm.vocabulary.padding, any_cached.predict(prompt)
    assert sum(predicted.values()) + padding * predicted.get("<unk>", 0) == approx(1, abs=1e-5)

    def score(word):
        if word == "</s>":
            return any_cached.score_tokens(prompt)[-1]
        return any_cached.score_tokens(f"{prompt} {word}")[-1 - has_end]

    listed = {word: score(word) for word in any_cached.vocabulary if word != "<s>"}
    closed = {word: 10**its.log10_probability for word, its in listed.items()}
    assert sum(closed.values()) + padding * closed.get("<unk>", 0) == approx(1, abs=1e-5)
    for word in predicted.keys() - {"<unk>"}:
        assert predicted[word] == approx(2 ** -score(word).bits, rel=1e-4)


@settings(max_examples=15)
@given(texts, st.data())
def test_a_later_token_never_changes_an_earlier_score(any_cached, sentences, data):
    line = data.draw(st.integers(0, len(sentences) - 1))
    at = data.draw(st.integers(0, len(sentences[line]) - 1))
    changed = [list(words) for words in sentences]
    changed[line][at] = data.draw(st.sampled_from([*WORDS, "home", "Other"]))
    same = sum(len(words) + any_cached.recipe.boundaries for words in sentences[:line]) + at
    before, after = (any_cached.score_tokens(joined(text)) for text in (sentences, changed))
    assert before[:same] == after[:same]


def test_over_an_ensemble_too():
    cached = smoothgram.train(with_parts_of_speech(3000), smoothing="ensemble").with_cache()
    assert cached.without_cache.stored.lm.class_predictors()
    prompt = "\n".join([*with_parts_of_speech(20, seed=1), "1x0 owl 4x0 4x0", "1x0 owl"])
    predicted = cached.predict(prompt)
    assert sum(predicted.values()) == approx(1, abs=1e-5)
    before = cached.score_tokens(prompt)[:-1]
    for word in [*predicted.words[:20], "owl"]:
        if word not in ("</s>", "<unk>"):
            *earlier, score, _ = cached.score_tokens(f"{prompt} {word}")
            assert earlier == before
            assert predicted[word] == approx(2**-score.bits, rel=1e-4)


def test_the_protocols_two_ways_of_scoring_agree(any_cached):
    lm, sentence = any_cached.stored.lm, ["<s>", "the", "owl", "owl", "fox", "</s>"]
    words = sentence * 2
    ids = lm.vocabulary.ids(words[not any_cached.recipe.boundaries :])
    tokens = np.where(ids == BEGIN, ids | np.uint32(WORD_BITS + 1), ids)
    tokens[0] |= np.uint32(WORD_BITS + 1)
    rows = lm.next_log10s([ids[:at] for at in range(len(ids))])
    found = rows[np.arange(len(ids)), ids]
    assert found[ids != BEGIN] == approx(lm.scores(tokens).log10s[ids != BEGIN], abs=1e-5)


@settings(max_examples=20)
@given(texts)
def test_against_dictionaries(model, monkeypatch, sentences):
    coefficients = np.zeros((FEATURES, gate.WIDTH), np.float32)
    coefficients[0, :COMPONENTS] = np.linspace(0, -2, COMPONENTS)  # the first feature is always 1
    monkeypatch.setattr(gate, "initial_coefficients", lambda: coefficients.reshape(-1))
    monkeypatch.setattr(gate, "STEP", 0.0)
    text = joined(sentences).replace("<unk>", "Zorb")
    classes = {word: at % 2 for at, word in enumerate(model.stored.lm.vocabulary.words)}
    weights = np.exp(coefficients[0, :COMPONENTS]).tolist()
    expected = plain_cache.open_probabilities(model, text.split("\n"), weights, classes)
    steps = with_classes(model).with_cache().explain(text).steps
    assert [step.probability for step in steps] == approx(list(expected), rel=1e-4)


def test_a_name_is_dear_only_the_first_time(larger):
    text, cached = "w1 Zorblax Quux w2 w3 w1 Zorblax Quux w4", larger.with_cache()
    first, again = (step for step in cached.explain(text).steps if step.token == "Quux")
    assert first.spelling_bits > 20
    assert again.spelling_bits == 0
    assert again.bits < 6
    assert "Quux" in cached.predict(f"{text} Zorblax", 10)
    assert "Quux" in cached.generate("w1" + " Zorblax Quux" * 9 + " Zorblax", top_k=1).split()[20]
    with_cache, without = cached.evaluate([text]), larger.evaluate([text])
    assert with_cache.oovs == without.oovs == 4
    assert with_cache.log10_probability_spelled > without.log10_probability_spelled + 15
    assert cached.evaluate([text], oov="unk").perplexity_spelled == approx(with_cache.perplexity)


def test_spelled_perplexity_adds_up_the_tokens_bits():
    cached, text = train(min_count=2).with_cache(), "the Zorb ran\nthe Zorb sat Quux"
    bits = sum(score.bits for score in cached.score_tokens(text))
    assert cached.evaluate([text]).perplexity_spelled == approx(2 ** (bits / 9))
    assert cached.explain(text).bits == approx(bits)


def test_it_gains_on_repetition_and_loses_little_without(larger, write):
    cached, lines = larger.with_cache(), zipf_lines(2000, seed=1)
    for text, most in ((lines, 1.01), (lines[:20] * 10, 0.1)):
        path = write("a.txt", "\n".join(text))
        assert (
            cached.evaluate(path).perplexity_known < most * larger.evaluate(path).perplexity_known
        )


def test_it_reads_on_through_a_plain_file_and_no_further(model, write):
    cached, line = model.with_cache(), "egg hen Zorb egg"
    alone, plain = cached.score(line), write("a.txt", f"{line}\n{line}\n")
    first, second, *again = cached.score_batch([plain, plain])
    assert first == alone < second
    assert again == [first, second]
    assert cached.evaluate(plain).log10_probability == approx(cached.score(f"{line}\n{line}"))
    for documents in ([line, line], write("a.jsonl", as_json_lines([line, line]))):
        assert cached.score_batch(documents).tolist() == [alone, alone]


@pytest.mark.parametrize("boundaries", [True, False])
def test_threads_and_blocks_change_nothing(write, monkeypatch, boundaries):
    cached = train(zipf_lines(300, seed=0), boundaries=boundaries).with_cache()
    path = write("a.txt", "\n" * 700 + "\n".join(zipf_lines(200, seed=1)))
    whole = list(cached.score_tokens_batch(path, threads=1)), cached.evaluate([path, path])
    monkeypatch.setattr("smoothgram.text.sources.BLOCK_BYTES", 300)
    monkeypatch.setattr(reader, "_TOKENS_A_RUN", 17)
    monkeypatch.setattr(affinities, "_MOST_ROWS", 20)
    assert list(cached.score_tokens_batch(path, threads=3)) == whole[0]
    in_blocks = cached.evaluate([path, path], threads=3)
    assert in_blocks.perplexity == approx(whole[1].perplexity, rel=1e-12)
    assert in_blocks.perplexity_spelled == approx(whole[1].perplexity_spelled, rel=1e-12)


def test_after_a_long_text_it_is_bounded_and_still_sums_to_one(larger):
    lm = larger.with_cache().stored.lm
    its_reader, random = lm.reader(), np.random.default_rng(0)
    its_reader.read(random.integers(3, lm.vocabulary.size, 3 * recent.HORIZON, np.uint32))
    assert its_reader._recent.rows < 4 * recent.ORDER * recent.HORIZON
    assert (10.0 ** its_reader.next_log10s()).sum() == approx(1, abs=1e-4)


def test_hypotheses_do_not_learn_from_one_another(model):
    def chosen(*hypotheses):
        lists = [{"hypotheses": [{"text": text, "score": 0} for text in hypotheses]}]
        return smoothgram.rescore(model, test=lists, alpha=1, cache=True).chosen.texts

    assert chosen("the fox sat home", *["egg egg hen"] * 30) == chosen("the fox sat home")


def test_filter_uses_it_only_when_asked_and_within_each_document(model, write):
    def perplexities(folder, **options):
        smoothgram.filter(model, "a.jsonl", folder, **options)
        lines = Path(folder, "a.jsonl").read_text().splitlines()
        return [json.loads(line)["perplexity"] for line in lines]

    text = "egg hen " * 9
    write("a.jsonl", as_json_lines([text] * 2))
    assert perplexities("out") == approx([model.evaluate([text]).perplexity_spelled] * 2, rel=1e-4)
    expected = model.with_cache().evaluate([text]).perplexity_spelled
    assert perplexities("other", cache=True) == approx([expected] * 2, rel=1e-4)


def test_commands(run, model, write):
    model.save("m.sgram")
    cached, text = model.with_cache(), write("a.txt", "egg Zorb\negg Zorb\n")
    result = run("eval", "m.sgram", text, "--cache", "--json").json
    assert result["perplexity"] == approx(cached.evaluate(text).perplexity)
    assert "|cache:yes|" in result["signature"]
    assert "cache" not in run("eval", "m.sgram", text).out
    scores = run("score", "m.sgram", text, "--cache").out.split()
    assert sum(map(float, scores)) == approx(result["log10_probability"])
    assert "Zorb" in run("predict", "m.sgram", "egg Zorb egg", "--cache", "--all").out
    assert "Zorb" in run("explain", "m.sgram", "egg Zorb egg Zorb", "--cache").out
    prompt = "egg Zorb " * 9 + "egg"
    drawn = run("generate", "m.sgram", "--prompt", prompt, "--cache", "-k", "1", "--max-words", "2")
    assert drawn.out == f"{prompt} Zorb egg\n"
    (entry,) = run("compare", "m.sgram", "--test", text, "--cache", "--json").json["models"]
    assert entry["perplexity"] == approx(result["perplexity"])


def test_the_model_itself(model, folder):
    model.save("m.sgram")
    cached = smoothgram.load("m.sgram", cache=True)
    context = ["<s>", "egg", "hen", "fox", "ran", "egg"]
    assert cached.with_cache() is cached
    assert repr(cached).endswith("n-grams, with a cache>")
    assert cached.prob("hen", context) == approx(cached.predict(context)["hen"])
    assert cached.prob("hen", context) > cached.prob("hen", context[-2:])
    assert pickle.loads(pickle.dumps(cached)).score("egg egg") == cached.score("egg egg")
    assert cached.info().as_dict()["ngrams"] == list(model.ngrams)
    assert cached.check().ok
    ranking = smoothgram.compare([model, cached], test=["egg hen " * 9])
    assert (ranking.models[0].name[-12:], ranking.ranked_by) == (
        "with a cache",
        "perplexity_spelled",
    )
    for refused, message in (
        (lambda: cached.save("c.sgram"), "never saved"),
        (lambda: cached.prune(size=20), "without its cache"),
        (lambda: smoothgram.mix([cached, model], dynamic=True), "mix the models first"),
        (train(smoothing="stupid-backoff").with_cache, "cannot have a cache"),
    ):
        with pytest.raises(SmoothgramError, match=message):
            refused()
