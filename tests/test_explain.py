"""`explain` accounts for every bit."""

import math

import plain
import pytest
from plain_methods import METHODS
from pytest import approx

import smoothgram

BITS = math.log2(10)
CORPUS = ["red fox", "red hen"]


def test_matches_and_back_offs(tiny):
    found = tiny.explain("red owl")
    assert [step.ngram for step in found.steps] == [("<s>", "red"), ("<unk>",), ("</s>",)]
    assert [step.oov for step in found.steps] == [False, True, False]
    assert [step.backoff_bits for step in found.steps] == approx([0, 0.3 * BITS, 0])
    assert [step.probability for step in found.steps] == approx([10**-0.2, 10**-1.3, 10**-0.7])
    assert [step.spelling_bits for step in found.steps] == [0, found.spelling_bits, 0]
    bits = 2.2 * BITS + found.spelling_bits
    assert found.spelling_bits > 16
    assert (found.bits, found.entropy) == approx((bits, bits / 3))
    assert (found.perplexity, found.ascii_bits) == approx((5.411695, 56))


@pytest.mark.parametrize("boundaries", [True, False])
@pytest.mark.parametrize("method", [*METHODS, "kneser-ney"])
def test_each_cost_is_its_match_plus_its_back_off(method, boundaries):
    model = smoothgram.train(plain.random_lines(1), 3, method, boundaries=boundaries)
    for line in plain.random_lines(2, 10):
        found = model.explain(line)
        assert sum(step.bits for step in found.steps) == approx(-model.score(line) * BITS)
        for step in found.steps:
            if step.ngram:
                matched = -math.log2(model.prob(step.ngram[-1], step.ngram[:-1]))
                assert step.bits == approx(matched + step.backoff_bits, abs=1e-4)


def test_a_fixed_distribution():
    step = smoothgram.train(CORPUS, 2, "laplace").explain("red red").steps[1]
    # 1/7 is 5/7, passed down, times 1/5.
    assert (step.ngram, step.probability) == ((), approx(1 / 7))
    assert step.backoff_bits == approx(math.log2(7 / 5))


def test_a_zero_names_what_is_missing():
    found = smoothgram.train(CORPUS, 3, "mle").explain("fox red owl")
    assert [step.missing for step in found.steps] == [
        ("<s>", "fox"),
        ("fox", "red"),
        ("owl",),
        None,
    ]
    assert "lacks '<s> fox', 'fox red', 'owl' and" in str(found)
    assert found.perplexity == math.inf


def test_ascii_bits_are_of_the_sentence_as_typed():
    model = smoothgram.train(CORPUS, 2, tokenizer="words", lowercase=True)
    assert model.explain("Red, fox!").ascii_bits == 72


def test_a_probability_too_small_for_a_float(tiny):
    assert "10^-401.2" in str(tiny.explain("owl " * 400))


def test_stupid_backoff_has_no_entropy_or_perplexity():
    found = smoothgram.train(CORPUS, 2, "stupid-backoff").explain("fox")
    assert found.steps[0].backoff_bits == approx(-math.log2(0.4))
    assert math.isnan(found.entropy) and math.isnan(found.perplexity)
    assert "there is no perplexity" in " ".join(str(found).split())


def test_command(run, tiny_arpa):
    assert run("explain", tiny_arpa, "red", "fox").out == run("explain", tiny_arpa, "red fox").out
    assert run("explain", tiny_arpa, "red fox", "--json").json["log10_probability"] == approx(-0.7)
    assert "--lowercase" in run("explain", tiny_arpa, "Red Fox").err
    assert "lacks 'owl'" in run("explain", tiny_arpa.with_name("no-unk.arpa"), "owl").out
    assert "</s>" in run("explain", tiny_arpa, "").out
