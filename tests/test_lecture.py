"""The lecture's figures on Moby Dick, and the demo that prints them."""

import math

import plain
import pytest
from pytest import approx

import smoothgram

SENTENCE = "I spent three years before the mast"
BIGRAM_BITS = [6.9381, 11.0546, 3.1699, 4.2362, 5.0, 2.4426, 8.4246]


@pytest.fixture
def train(moby_dick):
    book, recipe = moby_dick
    return lambda order, method, **more: smoothgram.train(book, order, method, **recipe, **more)


def test_bits_of_each_word(train):
    steps = train(2, "mle").explain(SENTENCE).steps
    assert [round(step.bits, 4) for step in steps] == BIGRAM_BITS


@pytest.mark.parametrize(
    ("order", "figures"), [(1, "68.1506 3.05e-21 852.64"), (2, "41.2660 3.78e-13 59.51")]
)
def test_unsmoothed_totals(train, order, figures):
    model = train(order, "mle")
    found = model.explain(SENTENCE)
    assert f"{found.bits:.4f} {found.probability:.3g} {found.perplexity:.2f}" == figures
    assert model.evaluate([SENTENCE]).perplexity == approx(found.perplexity)


def test_the_trigram_model_calls_it_impossible(train):
    model = train(3, "mle")
    found = model.explain(SENTENCE)
    assert (found.probability, found.bits) == (0, math.inf)
    assert found.steps[2].missing == ("i", "spent", "three")
    assert model.prob("in", ["i", "spent"]) == 1


@pytest.mark.parametrize(("options", "total"), [({"closed_vocab": True}, 17232), ({}, 17233)])
def test_add_one(train, options, total):
    model = train(3, "laplace", **options)
    found = [model.prob(word, ["i", "spent"]) for word in ("three", "in")]
    assert found == approx([1 / total, 2 / total], rel=3e-6)


@pytest.mark.parametrize(
    ("method", "options", "share"),
    [
        ("single-unk", {"closed_vocab": True}, 1 / 17230),
        ("single-unk", {"vocab_size": 500_000}, 1 / 499_999),
        # "three" occurs 245 times, and "in" 4,172.
        ("single-unk:share=frequency", {"closed_vocab": True}, 245 / (260_819 - 4172)),
    ],
)
def test_one_unk_entry_shared_three_ways(train, method, options, share):
    model = train(3, method, **options)
    assert model.prob("in", ["i", "spent"]) == approx(2 / 3)
    assert model.prob("three", ["i", "spent"]) == approx(share / 3, rel=1e-5)


@pytest.mark.parametrize(
    ("order", "sizes", "frequencies", "stars", "unseen_mass"),
    [
        (1, (260_819, 17_231, None), [7567, 2871, 1638, 905, 657],
         [0.7588, 1.7116, 2.2100, 3.6298], 0.02901),
        (2, (260_818, 114_181, 296_793_180), [87958, 12420, 4591, 2353, 1454],
         [0.2824, 1.1089, 2.0501, 3.0897], 0.33724),
        (3, (260_817, 210_189, 5_116_010_527_202), [190452, 11751, 3457, 1471, 838],
         [0.1234, 0.8826, 1.7021, 2.8484], 0.73021),
    ],
)  # fmt: skip
def test_frequencies_of_frequencies(moby_dick, order, sizes, frequencies, stars, unseen_mass):
    table = smoothgram.good_turing(moby_dick[0], order, **moby_dick[1]).as_dict()
    assert (table["n"], table["types"], table["n0"]) == sizes
    assert [row["n_c"] for row in table["rows"][1:6]] == frequencies
    assert [round(row["c_star"], 4) for row in table["rows"][1:5]] == stars
    assert round(table["unseen_mass"], 5) == unseen_mass


def test_gaps_spoil_the_raw_sum_but_not_the_model(moby_dick, train):
    table = smoothgram.good_turing(moby_dick[0], **moby_dick[1])
    assert table.first_gap == 93
    assert table.sums() == approx({"all_rows": 1, "occupied_rows": 0.384, "smoothed": 1}, abs=5e-4)
    model = train(1, "good-turing")
    assert model.prob("<unk>") == approx(7567 / 260_819)
    assert min(map(model.prob, model.vocabulary)) > 0


def test_demo_prints_the_lectures_figures(run, moby_dick):
    out = " ".join(run("demo", moby_dick[0]).out.split())
    figures = "260,819 17,231 68.1506 41.2660 3.05e-21 3.78e-13 852.64 59.51 1/17,232 2/17,232"
    for figure in [*figures.split(), "keeps 0.67", "share 0.33", "'i spent three'", "0.73021"]:
        assert figure in out


def test_demo_tells_the_story_on_its_own_text():
    demo = smoothgram.demo()
    bits = {name: found.bits for name, found in demo.explanations.items()}
    assert bits["bigram"] < bits["unigram"] < bits["trigram"] == math.inf
    assert math.isfinite(bits["Kneser-Ney"])
    assert min(demo.held_out, key=demo.held_out.get) == "kneser-ney"
    assert demo.good_turing[0].rows[1].c_star < 1
    assert "from a tenth that training skipped" in " ".join(str(demo).split())
    assert len(str(demo).splitlines()) <= 36


ODD_TEXTS = {
    "smallest": " ".join(plain.random_lines(1)).split()[:100],
    "all different": map(str, range(100)),
    "one word": ["a"] * 100,
    "unknown words": ["a <unk> <unk> b a b <unk> c"] * 30,
    "punctuation": ["? ! ... --"] * 40,
    "not English": ["кит плывёт , 鯨 が 泳ぐ 🐳"] * 30,
}


@pytest.mark.parametrize("text", ["\n".join(lines) for lines in ODD_TEXTS.values()], ids=ODD_TEXTS)
@pytest.mark.parametrize("sentence", [[], ["--sentence", "a <unk> b zebra"], ["--sentence", "a"]])
def test_demo_on_odd_texts(run, text, sentence):
    assert "Kneser-Ney" in run("demo", "-", *sentence, stdin=text).out
    figures = run("demo", "-", *sentence, "--json", stdin=text).json
    assert figures["explanations"]["Kneser-Ney"]["probability"] > 0


def test_demo_adds_one_after_an_unknown_word():
    zero = smoothgram.demo(ODD_TEXTS["unknown words"], "a <unk> b").zero
    # "a <unk>" occurs 30 times, and there are four words with <unk>.
    assert (zero["seen"], zero["add_one_denominator"]) == ("<unk>", 34)
    assert zero["add_one"] == approx(31 / 34)


def test_demo_refusals(run, corpus):
    run("demo", corpus, fails="100 words or more")
    run("demo", "--sentence", " ", fails="holds no words")
