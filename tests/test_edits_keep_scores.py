"""Edits that should change nothing: a mixture of a model with itself, and a cut of no n-gram."""

import math
import random

import numpy as np
import pytest
from conftest import NORMALISED
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_editing import arpa_text, assert_sound

import smoothgram


def strings(seed, count, letters="abc"):
    draw = random.Random(seed)
    return [" ".join(draw.choices(letters, k=draw.randint(1, 40))) for _ in range(count)]


def near_misses(lines):
    """Each line's prefixes, then a word that may never have followed them."""
    prefixes = [line[:end] for line in lines for end in range(0, len(line) + 2, 2)]
    return [f"{prefix} {word}" for prefix in prefixes for word in ("a", "b", "c", "owl", "")]


def assert_keeps_scores(model, lines):
    text = near_misses(lines)
    expected = model.score_batch(text)
    for edited in (model.prune(threshold=0), smoothgram.mix([model, model], [0.3, 0.7])):
        np.testing.assert_allclose(edited.score_batch(text), expected, rtol=1e-6, atol=1e-4)


@pytest.mark.parametrize(
    ("method", "order"), [("witten-bell", 8), ("witten-bell", 20), ("kneser-ney", 30), ("mle", 3)]
)
def test_contexts_that_leave_almost_nothing(method, order):
    lines = strings(1, 6)
    assert_keeps_scores(smoothgram.train(lines * 50, order, method), lines)


@settings(max_examples=60)
@given(
    st.integers(0, 999),
    st.integers(1, 30),
    st.sampled_from([1, 40]),
    st.sampled_from(NORMALISED),
    st.sampled_from([{}, {"closed_vocab": True}, {"vocab_size": 50}, {"prune": 1}]),
)
def test_any_order_and_method(seed, order, repeats, method, options):
    lines = strings(seed, 4, "aaabbc")
    assert_keeps_scores(smoothgram.train(lines * repeats, order, method, **options), lines)


def test_a_file_with_few_digits(write):
    """Its `a b` seems certain, and only the back-off weight says what is left."""
    third = round(math.log10(1 / 3), 4)
    unigrams = f"-99 <s>\n{third} </s>\n{third} a -5\n{third} b\n"
    text = f"\\data\\\nngram 1=4\nngram 2=1\n\n\\1-grams:\n{unigrams}\n\\2-grams:\n-0.0000 a b\n"
    model = smoothgram.load(write("m.arpa", text + "\n\\end\\\n"))
    mixed = smoothgram.mix([model, model])
    assert mixed.log10_prob("a", ["a"]) == pytest.approx(third - 5, abs=1e-3)


def test_a_size_that_leaves_the_unigrams_no_use():
    model = smoothgram.train(["a b"] * 500, 5, "absolute", size=7, boundaries=False)
    assert sum(model.predict([]).values()) == pytest.approx(1)
    assert_sound(model)
    assert "nan" not in arpa_text(model)
