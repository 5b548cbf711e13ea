"""The fast path gives what the dictionaries of plain.py give."""

import plain
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import smoothgram

METHODS = {"kneser-ney": plain.kneser_ney, "mle": plain.mle}
OPTIONS = [
    {},
    {"prune": (0, 0, 1)},
    {"prune": (0, 1)},
    {"prune": (12, 12, 13)},
    {"min_count": 15},
    {"max_vocab": 17},
    {"vocab": ["w0", "w1", "w3", "w8", "never"]},
    {"vocab": ["w0", "w1", "w3", "w8", "never"], "prune": (1,)},
    {"vocab_size": 1000},
    {"vocab_size": 1000, "prune": (12,)},
    {"boundaries": False},
    {"boundaries": False, "prune": (0, 1), "min_count": 15},
    {"closed_vocab": True},
    {"closed_vocab": True, "max_vocab": 10},
    {"closed_vocab": True, "max_vocab": 10, "boundaries": False},
]

sentences = st.lists(st.sampled_from([*"abcde", "<unk>"]), min_size=1, max_size=7).map(" ".join)


def assert_same(model, expected, lines):
    assert model.ngrams == expected.ngrams
    listed = {ngram: model.prob(ngram[-1], ngram[:-1]) for ngram in expected.probabilities}
    assert listed == approx(expected.probabilities, rel=1e-5)
    scores = [expected.score(line) for line in lines]
    assert model.score_batch(lines).tolist() == approx(scores, abs=1e-4)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("method", METHODS)
def test_each_option(method, options):
    lines = plain.random_lines(1)
    model = smoothgram.train(lines, 4, method, **options)
    unseen = plain.random_lines(2, words=35)
    assert_same(model, METHODS[method](lines, 4, **options), lines[:20] + unseen)


@given(
    st.lists(sentences, min_size=1, max_size=25),
    st.lists(sentences, max_size=5),
    st.integers(1, 7),
    st.sampled_from(list(METHODS)),
    st.booleans(),
    st.integers(0, 2),
)
def test_any_small_corpus(lines, unseen, order, method, boundaries, threshold):
    options = {"boundaries": boundaries, "prune": (0, threshold)[:order]}
    model = smoothgram.train(lines, order, method, **options)
    assert_same(model, METHODS[method](lines, order, **options), lines + unseen)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("method", METHODS)
def test_every_context_sums_to_one(method, options):
    model = smoothgram.train(plain.random_lines(3), 3, method, **options)
    words = [word for word in model.vocabulary if word != "<s>"]
    words += ["<unk>"] * (options.get("vocab_size", len(words)) - len(words))
    for context in [[], ["<s>"], ["w0"], ["<s>", "w1"], ["w0", "w0"], ["w8", "w9"], ["?", "w0"]]:
        assert sum(model.prob(word, context) for word in words) == approx(1, abs=1e-5)


def test_contexts_with_thousands_of_successors():
    """Wide contexts have spare slots, and their words are found by interpolation."""
    widths = [*range(1, 20), 64, 500, 3000]
    lines = [f"c{width} w{at * 7 % 3001}" for width in widths for at in range(width)]
    unseen = [f"c{width} w{at}" for width in widths for at in range(0, 3001, 13)]
    assert_same(smoothgram.train(lines, 3), plain.kneser_ney(lines, 3), lines[::5] + unseen)


@given(st.integers(0, 10**6), st.integers(5, 400))
def test_a_wide_context_finds_its_successors_and_no_others(seed, words):
    successors = {line.split()[0] for line in plain.random_lines(seed, words, words)}
    vocab = [f"w{at}" for at in range(words)]
    model = smoothgram.train([f"c {word}" for word in successors], 2, "mle", vocab=["c", *vocab])
    assert {word for word in vocab if model.prob(word, ["c"])} == successors


def test_a_sentence_longer_than_the_scorers_step():
    lines = plain.random_lines(4)
    long = [" ".join(lines[:count]) for count in (40, 45, 200)]
    model, expected = smoothgram.train(long, 6), plain.kneser_ney(long, 6)
    for line in [*long, " ".join(lines[::-1] * 2)]:
        assert model.score(line) == approx(expected.score(line), rel=1e-6)
