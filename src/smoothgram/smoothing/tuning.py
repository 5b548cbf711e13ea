"""Choose a method's parameters by the cross-entropy of held-out text."""

import numpy as np

from smoothgram.backoff.scorer import Scorer
from smoothgram.counts.table import Counts
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.messages import progress
from smoothgram.smoothing import driver
from smoothgram.smoothing.base import Range, Smoother
from smoothgram.smoothing.held_out import HeldOut
from smoothgram.text.recipe import Recipe

_DIGITS = 3  # more would be noise, and would differ from one machine to the next
_MOST_STEPS = 60


def tune(
    counts: Counts, smoother: Smoother, keep: driver.Keep, tokens: Array, threads: int
) -> Smoother | None:
    """The method with its free parameters set, or None if it has none."""
    choice = smoother.tunable(driver.plans_for(counts, smoother, threads))
    if choice is None:
        return None
    if isinstance(choice, Range):
        return _optimise(choice, HeldOut(counts, keep, tokens, threads))

    def cost(candidate: Smoother) -> float:
        plans = driver.plans_for(counts, candidate, threads)
        table = driver.estimate(counts, candidate, plans, keep, threads)
        log10s, _ = Scorer(table, Recipe()).score_tokens(tokens)
        return -log10s[np.isfinite(log10s)].sum(dtype=float)

    return min(choice, key=cost)


def _optimise(choice: Range, held_out: HeldOut) -> Smoother:
    from scipy.optimize import minimize

    low, high = np.array(choice.bounds).T

    def values(logs: Array) -> list[float]:
        return np.clip(np.exp(logs), low, high).tolist()

    with progress("Tuning", _MOST_STEPS) as advance:
        best = minimize(
            lambda logs: held_out.nats_per_token(choice.build(tuple(values(logs)))),
            np.log(np.clip(choice.start, low, high)),
            method="L-BFGS-B",
            bounds=np.log(choice.bounds),
            options={"maxiter": _MOST_STEPS, "ftol": 1e-7, "eps": 1e-6},
            callback=lambda logs: advance(1),
        )
    return choice.build(tuple(float(f"{value:.{_DIGITS}g}") for value in values(best.x)))
