"""Choose the n-grams that gain most, with the prefixes and suffixes that they need.

`gains` has a float64 array for each order from 2 up, with a value for each row.
"""

from collections.abc import Sequence

import numpy as np

from smoothgram.editing.linked import Order
from smoothgram.runtime.arrays import Array


def keep_above(orders: Sequence[Order], gains: list[Array], least: float) -> list[Array]:
    """Masks of every unigram, and of the other rows that gain at least `least`."""
    _raise_to_dependants(orders, gains)
    return [np.ones(len(orders[0].words), bool), *(values >= least for values in gains)]


def keep_best(orders: Sequence[Order], gains: list[Array], size: int) -> list[Array]:
    """Masks of every unigram, and of the `size` best other rows."""
    _raise_to_dependants(orders, gains)
    joined = np.concatenate([np.zeros(0), *gains])
    size = min(size, len(joined))
    least = np.partition(joined, -size)[-size] if size else np.inf
    keep = joined > least
    # Ties go to the lower orders, which the others need.
    keep[np.flatnonzero(joined == least)[: size - int(keep.sum())]] = True
    edges = np.cumsum([len(values) for values in gains], dtype=int)
    return [np.ones(len(orders[0].words), bool), *np.split(keep, edges)[:-1]]


def _raise_to_dependants(orders: Sequence[Order], gains: list[Array]) -> None:
    """Make each row count as at least as good as any that has it for a prefix or a suffix."""
    for at in range(len(gains) - 1, 0, -1):
        for links in (orders[at + 1].prefixes, orders[at + 1].suffixes):
            np.maximum.at(gains[at - 1], links, gains[at])
