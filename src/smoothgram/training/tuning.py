"""Choose a method's parameters by the cross-entropy of held-out text."""

from collections.abc import Sequence

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.messages import progress
from smoothgram.smoothing.base import Range, Smoother
from smoothgram.smoothing.held_out import HeldOut
from smoothgram.text.padding import WORD_BITS
from smoothgram.text.word_index import UNKNOWN
from smoothgram.training.in_memory import AnyCounts
from smoothgram.training.pruning import keep_by_count

MOST_TOKENS = 250_000  # more tell no more about a handful of parameters
_DIGITS = 3  # more would be noise, and would differ from one machine to the next
_MOST_STEPS = 60
_SCALE = 100  # L-BFGS-B's first step is the gradient, and too short a step looks like the end


def tune(
    counted: AnyCounts, smoother: Smoother, thresholds: Sequence[int], tokens: Array, threads: int
) -> Smoother | None:
    """The method with its free parameters set, or None if it has none."""
    free = smoother.tunable([smoother.plan(totals) for totals in counted.totals(threads)])
    if free is None and not smoother.candidates():
        return None
    tokens = tokens[:MOST_TOKENS]
    kept_words = keep_by_count(counted.unigrams, thresholds)[0]
    if kept_words is not None:  # a pruned word is unknown to the model
        words = tokens & np.uint32(WORD_BITS)
        tokens = _respelled(tokens, np.where(kept_words[words], words, UNKNOWN))
    if free is not None:
        return _optimise(free, counted.held_out(tokens, thresholds, threads))
    if kept_words is not None:  # and the model numbers the others afresh
        tokens = _respelled(tokens, (np.cumsum(kept_words) - 1)[tokens & np.uint32(WORD_BITS)])

    def cost(candidate: Smoother) -> float:
        table = counted.table(candidate, None, thresholds, threads)
        log10s, _ = table.scores(tokens)
        return -log10s[np.isfinite(log10s)].sum(dtype=float)

    return min(smoother.candidates(), key=cost)


def _respelled(tokens: Array, words: Array) -> Array:
    return tokens & ~np.uint32(WORD_BITS) | words.astype(np.uint32)


def _optimise(free: Range, held_out: HeldOut) -> Smoother:
    from scipy.optimize import minimize

    low, high = np.array(free.bounds).T

    def values(logs: Array) -> list[float]:
        return np.clip(np.exp(logs), low, high).tolist()

    with progress("Tuning", _MOST_STEPS) as advance:
        best = minimize(
            lambda logs: _SCALE * held_out.nats_per_token(free.build(tuple(values(logs)))),
            np.log(np.clip(free.start, low, high)),
            method="L-BFGS-B",
            bounds=np.log(free.bounds),
            options={"maxiter": _MOST_STEPS, "ftol": 1e-7, "eps": 1e-6},
            callback=lambda logs: advance(1),
        )
    return free.build(tuple(float(f"{value:.{_DIGITS}g}") for value in values(best.x)))
