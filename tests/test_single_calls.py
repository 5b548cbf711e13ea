"""The built-in calls for one sentence or one prediction, against the general ways to them."""

import gc
import inspect
import pickle
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import plain
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kenlm_oracle import GOLDEN

import smoothgram
from smoothgram import kenlm
from smoothgram.evaluation import tokens

PIECES = [*"aB.é \t\n\0\ufeff", "<s>", "</s>", "<unk>", " <s> ", " </s>", "a " * 400, "unseen"]
RECIPES = [{}, {"boundaries": False}, {"tokenizer": "words", "vocab_size": 99}]


@cache
def small(**options):
    return smoothgram.train(["a b. é a", "a a"], 3, **options)


@cache
def wide(smoothing="kneser-ney", **options):
    """Some contexts have hundreds of successors, and many words tie."""
    ranks = np.random.default_rng(0).zipf(1.15, (3000, 8)) % 1500
    lines = [" ".join(f"w{rank}" for rank in row) for row in ranks.tolist()]
    return smoothgram.train(lines, 3, smoothing, **options), lines


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from([None, "unk"]))
def test_a_sentence_gives_what_a_batch_does(recipe, sentence, oov):
    model = small(**recipe)
    scores = model.score_tokens(sentence, oov=oov) if oov else model.score_tokens(sentence)
    assert [scores] == list(model.score_tokens_batch([sentence], oov=oov))
    assert model.score(sentence) == model.score_batch([sentence])[0]


def test_token_scores_are_ordinary_named_tuples(tiny):
    red, owl, end = scores = tiny.score_tokens("<s> red öwl </s>")
    assert type(scores) is list and type(red) is tokens.TokenScore
    assert [(score.token, score.oov) for score in scores] == [("red", 0), ("öwl", 1), ("</s>", 0)]
    assert hash(owl) == hash(tuple(owl)) and pickle.loads(pickle.dumps(end)) == end
    assert red.bits == pytest.approx(-red.log10_probability * np.log2(10))
    assert owl.bits == pytest.approx(tiny.explain("red öwl").steps[1].bits)
    assert tiny.score_tokens(["red", "öwl"]) == scores


def test_a_long_line_is_listed_in_runs(tiny, monkeypatch):
    lines = ["<s> red fox owl red hen fox red", "", "fox"]
    expected = [tiny.score_tokens(line) for line in lines]
    monkeypatch.setattr(tokens, "_RUN", 3)
    assert list(tiny.score_tokens_batch(lines)) == expected


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prune": "0,1", "closed_vocab": True, "boundaries": False},
        {"smoothing": "mle"},
        {"smoothing": "katz"},
        {"smoothing": "laplace"},
        {"smoothing": "stupid-backoff"},
    ],
    ids=str,
)
def test_the_top_k_start_the_whole_prediction(options):
    model, lines = wide(**options)
    contexts = [line.split()[: at % 4] for at, line in enumerate(lines[:24])]
    for context in [*contexts, *map(" ".join, contexts), ["w1"], "w1 unseen", "w1 w1"]:
        whole = list(model.predict(context).items())
        for k in (1, 7, 300):
            assert list(model.predict(context, k).items()) == whole[:k]


def test_methods_still_take_keywords_pickle_and_give_help():
    model, theirs = small(), kenlm.Model(GOLDEN / "probing.bin")
    for method in (model.score, model.score_tokens, theirs.score):
        assert (
            method(sentence="a b.") == pickle.loads(pickle.dumps(method))("a b.") == method("a b.")
        )
        assert next(iter(inspect.signature(method).parameters)) == "sentence"
        assert "log10 probability" in method.__doc__
        with pytest.raises(TypeError, match="sentence"):
            method()


def test_a_subclass_can_override_score():
    class Doubled(smoothgram.Model):
        def score(self, sentence):
            return 2 * super().score(sentence)

    doubled = Doubled(small().stored)
    assert doubled.score("a") == doubled.score("a") == 2 * small().score("a")


def test_a_used_model_is_freed_at_once_but_a_method_keeps_it_alive():
    model = smoothgram.train(["a b", "b"], 2)
    table, score, expected = weakref.ref(model.stored.lm), model.score, model.score("a b")
    model.score_tokens("a c"), model.predict("a", 1)
    gc.disable()
    try:
        del model
        assert score("a b") == score(["a", "b"]) == expected
        del score
        assert table() is None
    finally:
        gc.enable()


def test_threads_share_a_model():
    lines = plain.random_lines(2, 200, words=60)

    def ask(model):
        return [(model.score_tokens(line), dict(model.predict(line, 3))) for line in lines]

    shared, alone = (smoothgram.train(plain.random_lines(1, 200, words=40), 3) for _ in range(2))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(ask, [shared] * 3)) == [ask(alone)] * 3


def test_calls_leak_nothing(tiny):
    sentence = "red fox owl " * 40

    def calls():
        for _ in range(500):
            tiny.score(sentence), tiny.score_tokens(sentence), tiny.predict(sentence, 2)
        gc.collect()
        return [
            *map(sys.getrefcount, (sentence, tokens.TokenScore))
        ], tracemalloc.get_traced_memory()

    tracemalloc.start()
    try:
        (references, (size, _)), (later_references, (later_size, _)) = calls(), calls()
    finally:
        tracemalloc.stop()
    assert later_references == references
    assert later_size - size < 5000  # one float a round would be 12,000
