"""Choose a decoder's weights from dev recordings.

A count of errors is a rough function of the weights, and its lowest point is partly luck. So the
counts on a small grid are fitted by a quadratic, the grid moves towards the fit's minimum until it
surrounds it, and that minimum is the answer (Box and Wilson 1951). Every count is from a real
search, so it includes what pruning does under those weights.
"""

from collections.abc import Callable, Collection
from itertools import combinations_with_replacement, product

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, option, quoted
from smoothgram.runtime.messages import notice, progress
from smoothgram.runtime.threads import run_all

# One step of the grid. Alpha's is a factor, and the others are nats.
_STEPS = {"alpha": 1.5, "beta": 1.5, "unknown_bonus": 2.0}
_LEAST_ALPHA = 0.05  # to start from, since a factor cannot move 0
_MOST_MOVES = 12
# A move of d steps must save this times d squared errors, so that little data moves little.
_ERRORS_PER_SQUARED_STEP = 0.5


def free_weights(keep: Collection[str], has_words: bool) -> list[str]:
    """Only a model of words has unknown ones."""
    keep = {keep} if isinstance(keep, str) else set(keep)
    if unknown := keep - _STEPS.keys():
        raise SmoothgramError(
            f"{option('keep')} has {quoted(str(unknown.pop()))}, which is not one of "
            + ", ".join(_STEPS)
        )
    return [name for name in _STEPS if name not in keep and (has_words or name != "unknown_bonus")]


def tune(
    errors_under: Callable[[dict[str, float]], int], start: dict[str, float], threads: int
) -> dict[str, float]:
    """Values for the weights in `start`. A *point* counts each one's steps from there."""
    if not start:
        return {}
    around = np.array([at for at in product((-1, 0, 1), repeat=len(start)) if _is_near(at)])
    within = np.array([*product(np.linspace(-1, 1, 21), repeat=len(start))])
    errors: dict[tuple[int, ...], int] = {}
    visited: set[tuple[int, ...]] = set()
    centre = (0,) * len(start)
    with progress("Tuning") as advance:
        while centre not in visited and len(visited) < _MOST_MOVES:
            visited.add(centre)
            grid = [tuple(point) for point in (around + centre).tolist()]
            new = [point for point in grid if point not in errors]
            counts = run_all(lambda point: errors_under(_weights(start, point)), new, threads)
            errors.update(zip(new, counts, strict=True))
            advance(len(new))
            quadratic = np.linalg.lstsq(_terms(around), [errors[at] for at in grid], rcond=None)[0]
            points = within + centre
            costs = _terms(within) @ quadratic + _ERRORS_PER_SQUARED_STEP * (points**2).sum(axis=1)
            best = points[costs.round(6).argmin()]
            centre = tuple(np.rint(best).astype(int).tolist())
    if centre not in visited:
        notice("tuning stopped while errors still fell; check that the references fit the logits")
    return _weights(start, tuple(best.tolist()))


def _is_near(offset: tuple[int, ...]) -> bool:
    """A cube's corners are not needed for a quadratic."""
    return sum(map(abs, offset)) < 3


def _terms(points: Array) -> Array:
    """For each point: 1, each coordinate, and each product of two."""
    columns = [np.ones(len(points)), *points.T]
    return np.stack([one * other for one, other in combinations_with_replacement(columns, 2)], 1)


def _weights(start: dict[str, float], point: tuple[float, ...]) -> dict[str, float]:
    return {
        name: round(max(value, _LEAST_ALPHA) * _STEPS[name] ** steps, 3)
        if name == "alpha"
        else round(value + _STEPS[name] * steps, 3)
        for (name, value), steps in zip(start.items(), point, strict=True)
    }
