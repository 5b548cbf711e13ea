"""Choose the n-grams that gain most, with the prefixes and suffixes that they need.

`gains` has a float64 array for each order from 2 up, with a value for each row.
"""

from collections.abc import Sequence

import numpy as np

from smoothgram.editing.linked import Order
from smoothgram.rows.paged import new_positions, raised, runs_of, stored
from smoothgram.runtime.arrays import Array

_DIGIT_BITS = 16


def keep_above(orders: Sequence[Order], gains: list[Array], least: float) -> list[Array]:
    """Masks of every unigram, and of the other rows that gain at least `least`."""
    _raise_to_dependants(orders, gains)
    return [np.ones(len(orders[0].words), bool), *(values >= least for values in gains)]


def keep_best(orders: Sequence[Order], gains: list[Array], size: int) -> list[Array]:
    """Masks of every unigram, and of the `size` best other rows."""
    _raise_to_dependants(orders, gains)
    size = min(size, sum(map(len, gains)))
    least = _nth_largest(gains, size) if size else np.inf
    ties = size - sum(int((values > least).sum()) for values in gains)
    keep = [np.ones(len(orders[0].words), bool)]
    for values in gains:  # ties go to the lower orders, which the others need
        is_tie = values == least
        keep.append(stored((values > least) | is_tie & (new_positions(is_tie) < max(ties, 0))))
        ties -= int(is_tie.sum())
    return keep


def _nth_largest(gains: list[Array], rank: int) -> float:
    """Radix selection: each pass over the values finds the next digit of the answer's key."""
    key, digits = 0, 1 << _DIGIT_BITS
    for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
        sizes = np.zeros(digits, np.int64)
        for run in (run for values in gains for run in runs_of(values)):
            heads = _descending(run.view(np.uint64)) >> shift
            heads = heads[heads >> _DIGIT_BITS == key] & digits - 1
            sizes += np.bincount(heads.view(np.int64), minlength=digits)
        digit = int(sizes.cumsum().searchsorted(rank))
        key, rank = key << _DIGIT_BITS | digit, rank - int(sizes[:digit].sum())
    return float(_descending(np.array([key], np.uint64)).view(float)[0])


def _descending(bits: Array) -> Array:
    """From the bits of floats to keys that put the largest first, and back."""
    return bits ^ (~bits.view(np.int64) >> 63).view(np.uint64) >> 1


def _raise_to_dependants(orders: Sequence[Order], gains: list[Array]) -> None:
    """Make each row count as at least as good as any that has it for a prefix or a suffix."""
    gains[:] = map(stored, gains)
    for at in range(len(gains) - 1, 0, -1):
        for links in (orders[at + 1].prefixes, orders[at + 1].suffixes):
            gains[at - 1] = raised(gains[at - 1], links, gains[at])
