"""Pruning and mixing with dictionaries, and helpers that judge a model by its ARPA text."""

import math
import tempfile
from collections import defaultdict
from pathlib import Path

import plain
import pytest
from plain import BEGIN, END, UNKNOWN


def passages(seed, count=230):
    """Each repeats its lines and has words of its own, which misleads Kneser-Ney."""
    return [
        line.replace("w1", f"p{seed + at}-")
        for at in range(count)
        for line in plain.random_lines(seed + at, 4, words=100) * 3
    ]


def is_learned(model):
    return model.stored.metadata["smoothing"].startswith("learned")


def arpa_text(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.arpa"), threads=1)
        return Path(folder, "model.arpa").read_text("utf-8")


def as_plain(model):
    return plain.read_arpa(arpa_text(model))


def assert_sound(model, padding=0):
    """The file has every prefix and suffix, its contexts sum to 1, and `check` agrees."""
    table = as_plain(model)
    for ngram in table.probabilities:
        assert len(ngram) == 1 or {ngram[1:], ngram[:-1]} <= table.probabilities.keys()
    words = table.words
    contexts = [n for n in table.probabilities if len(n) < table.order and n[-1] != END]
    for context in [(), *contexts[:: 1 + len(contexts) * len(words) // 10_000]]:
        total = sum(table.walk((*context, word)) for word in words)
        assert total + padding * table.walk((*context, UNKNOWN)) == pytest.approx(1, abs=1e-4)
    assert model.check().faults == []


def assert_same(model, expected):
    table = as_plain(model)
    assert table.probabilities == pytest.approx(expected.probabilities, rel=1e-4, abs=1e-9)
    for context, weight in expected.backoffs.items():
        assert table.backoffs[context] == pytest.approx(weight, rel=2e-3)


def _successors(probabilities):
    successors = defaultdict(list)
    for ngram in sorted(probabilities, key=len):
        if len(ngram) > 1:
            successors[ngram[:-1]].append(ngram)
    return successors


def _left_over(model, ngrams):
    own = 1 - sum(model.walk(ngram) for ngram in ngrams)
    return own, 1 - sum(model.walk(ngram[1:]) for ngram in ngrams)


def normalised(order, probabilities):
    model = plain.Model(order, probabilities, {})
    for context, ngrams in _successors(probabilities).items():
        own, lower = _left_over(model, ngrams)
        model.backoffs[context] = own / lower
    return model


def losses(model):
    """Stolcke's relative rise in perplexity from removing each n-gram alone."""
    rises = {}
    for context, ngrams in _successors(model.probabilities).items():
        history = model.walk((END,) if context[0] == BEGIN else context[:1])
        history *= math.prod(model.walk(context[:end]) for end in range(2, len(context) + 1))
        own, lower = _left_over(model, ngrams)
        for ngram in ngrams:
            p, below = model.walk(ngram), model.walk(ngram[1:])
            weight = (own + p) / (lower + below)
            change = p * math.log(below * weight / p) + own * math.log(weight * lower / own)
            rises[ngram] = math.expm1(-history * change)
    return rises


def prune(model, threshold):
    kept = {ngram for ngram, rise in losses(model).items() if rise >= threshold}
    parts = {n[a:b] for n in kept for a in range(len(n)) for b in range(a + 1, len(n) + 1)}
    probabilities = {n: p for n, p in model.probabilities.items() if n in parts or len(n) == 1}
    return normalised(model.order, probabilities)
