"""How each prefix came about: a tree of labels with their times, shared by the whole beam.

When two prefixes are recombined, the loser can be kept as a *sidetrack* of the winner: another way
to reach the same point. That makes the tree a lattice, whose paths are the n-best list.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed

START = -1  # the parent of a first label

# A parent comes before its children.
EMISSION = np.dtype(
    [
        ("key", "i8"),  # of the prefix that ends here
        ("parent", "i4"),
        ("label", "i4"),
        ("start", "i4"),  # frames; `end` is exclusive, and may pass the next label's start
        ("end", "i4"),
        ("peak", "f8"),  # the label's highest probability in them
    ]
)
SIDETRACK = np.dtype(
    [
        ("key", "i8"),  # the winner's
        ("trail", "i8"),  # the loser's last emission
        ("mass", "f8"),  # the loser's
        # The loser's scores less the winner's:
        ("total", "f8"),
        ("bonus", "f8"),
        ("log10", "f8"),
    ]
)


class Scores(NamedTuple):
    total: float
    bonus: float
    log10: float


def path_to(trail: Array, last: int) -> Array:
    """The emissions from the first to `last`."""
    places = np.empty(last + 1, np.int32)
    return trail.take(places[_trace(trail, last, places) :])


@kernel
def _trace(trail: Array, last: int, places: Array) -> int:
    """Fill the end of `places`, and return where that starts."""
    at = len(places)
    while last != START:
        at -= 1
        places[at], last = last, signed(trail[last].parent)
    return at


def compact(trail: Array, lasts: Array) -> tuple[Array, Array, int]:
    """The emissions that lead to `lasts`, the new places of `lasts`, and how many lead to all."""
    # Index 0 stands for START, and index i + 1 for emission i.
    uses = np.bincount(lasts + 1, minlength=len(trail) + 1).astype(np.int64)
    _add_to_parents(trail, uses)
    kept = np.flatnonzero(uses[1:])
    places = np.full(len(uses), START, np.int32)
    places[kept + 1] = np.arange(len(kept))
    trail = trail.take(kept)
    trail["parent"] = places[trail["parent"] + 1]
    return trail, places[lasts + 1], int(np.count_nonzero(uses[1:] == len(lasts)))


@kernel
def _add_to_parents(trail: Array, uses: Array) -> None:
    for at in range(len(trail) - 1, -1, -1):
        uses[trail[at].parent + 1] += uses[at + 1]


def best_paths(
    trail: Array, endings: list[tuple[int, Scores]], sidetracks: Array
) -> Iterator[tuple[Array, Scores]]:
    """Paths to the `endings`, which are last emissions, the best first. Texts may recur."""
    # One pair may meet in several frames. Their scores are surest where the loser had most mass.
    sidetracks = sidetracks[np.argsort(sidetracks["mass"], kind="stable")]
    losers = trail["key"][sidetracks["trail"]].tolist()
    by_winner: dict[int, dict[int, tuple[int, float, float, float]]] = defaultdict(dict)
    for loser, (winner, last, _, *differences) in zip(losers, sidetracks.tolist(), strict=True):
        by_winner[winner][loser] = (last, *differences)
    # Each waiting path is the trail up to `last`, and then the emissions `rest`.
    tie = count()
    waiting = [(-scores.total, next(tie), scores, last, trail[:0]) for last, scores in endings]
    heapq.heapify(waiting)
    while waiting:
        _, _, scores, last, rest = heapq.heappop(waiting)
        first_part = path_to(trail, last)
        path = np.concatenate([first_part, rest], dtype=EMISSION)
        yield path, scores
        for at, key in enumerate(first_part["key"].tolist()):
            for last, total, bonus, log10 in by_winner[key].values() if key in by_winner else ():
                other = Scores(scores.total + total, scores.bonus + bonus, scores.log10 + log10)
                heapq.heappush(waiting, (-other.total, next(tie), other, last, path[at + 1 :]))
