"""Published figures on real corpora."""

import math

import pytest
from pytest import approx

import smoothgram

SENTENCE = "I spent three years before the mast"


@pytest.mark.parametrize(("order", "perplexity"), [(5, 141.19), (3, 148.28)])
def test_penn_treebank(shared, order, perplexity):
    model = smoothgram.train(shared("corpora/ptb/train.txt.xz"), order)
    result = model.evaluate(shared("corpora/ptb/test.txt.xz"))
    assert result.perplexity == approx(perplexity, abs=0.005)


def test_brown(shared):
    model = smoothgram.train(shared("corpora/brown/train.txt.xz"))
    result = model.evaluate(shared("corpora/brown/test.txt.xz"))
    assert (result.tokens, result.oovs) == (121_445, 4972)
    assert (result.perplexity, result.perplexity_known) == approx((420.176, 299.820), abs=0.005)


@pytest.mark.parametrize(("order", "bits"), [(1, 68.1506), (2, 41.2660), (3, math.inf)])
def test_the_lectures_sentence(moby_dick, order, bits):
    book, recipe = moby_dick
    model = smoothgram.train(book, order, "mle", **recipe)
    assert model.evaluate([SENTENCE]).bits == approx(bits, abs=5e-5)
    assert model.ngrams == (17_231 + 1, 114_181, 210_189)[:order]  # one more for <unk>


def test_the_lectures_sentence_word_by_word(moby_dick):
    book, recipe = moby_dick
    tokens = smoothgram.train(book, 2, "mle", **recipe).score_tokens(SENTENCE)
    expected = [6.9381, 11.0546, 3.1699, 4.2362, 5.0000, 2.4426, 8.4246]
    assert [token.bits for token in tokens] == approx(expected, abs=5e-5)
