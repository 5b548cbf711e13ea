"""Where NLTK defines a method as we do, the probabilities are equal."""

from collections import Counter
from itertools import product

import plain
import pytest
from pytest import approx

import smoothgram

lm = pytest.importorskip("nltk.lm")
nltk = pytest.importorskip("nltk")

STREAM = " ".join(plain.random_lines(5, 600, 600)).split()
WORDS = ["w0", "w1", "w2", "w7", "w40", "w90"]
CONTEXTS = [*product(WORDS), *product(WORDS, WORDS)]


def fitted(model):
    model.fit([nltk.everygrams(STREAM, max_len=3)], STREAM)
    return model


def ours(method, order=3, **options):
    return smoothgram.train([STREAM], order, method, boundaries=False, **options)


def assert_same(model, theirs, words, contexts):
    pairs = list(product(words, contexts))
    expected = [theirs.score(*pair) for pair in pairs]
    assert [model.prob(*pair) for pair in pairs] == approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("method", "theirs"),
    [
        ("laplace", lm.Laplace(3)),
        ("lidstone:alpha=0.03", lm.Lidstone(0.03, 3)),
        ("stupid-backoff", lm.StupidBackoff(0.4, 3)),
    ],
)
def test_equal_everywhere(method, theirs):
    assert_same(ours(method), fitted(theirs), [*WORDS, "owl"], [(), ("owl",), *CONTEXTS])


def test_mle_is_equal_after_a_seen_context():
    theirs = fitted(lm.MLE(3))
    seen = [context for context in CONTEXTS if theirs.counts[context]]
    assert_same(ours("mle"), theirs, WORDS, [(), *seen])


def test_witten_bell_is_equal_in_a_closed_vocabulary():
    """NLTK's unigrams are unsmoothed, as ours are when no word is unseen."""
    theirs = fitted(lm.WittenBellInterpolated(3))
    assert_same(ours("witten-bell", closed_vocab=True), theirs, WORDS, [(), *CONTEXTS])


def test_absolute_is_equal_if_unigrams_are_not_discounted():
    theirs = fitted(lm.AbsoluteDiscountingInterpolated(3, 0.75))
    assert_same(ours("absolute:discount=1e-12/0.75"), theirs, WORDS, [(), *CONTEXTS])


@pytest.mark.parametrize("unseen", [1, 50])
@pytest.mark.parametrize(
    ("method", "build"),
    [
        ("laplace", nltk.LaplaceProbDist),
        ("lidstone:alpha=0.5", nltk.ELEProbDist),
        ("witten-bell", nltk.WittenBellProbDist),
        ("good-turing", nltk.SimpleGoodTuringProbDist),
    ],
)
def test_unigrams_equal_nltk_probability(method, build, unseen):
    counts = Counter(STREAM)
    bins, words = len(counts) + unseen, [*counts, "owl"]
    theirs, model = build(nltk.FreqDist(counts), bins), ours(method, 1, vocab_size=bins)
    assert list(map(model.prob, words)) == approx(list(map(theirs.prob, words)), rel=1e-5)
