"""Exact order statistics of more numbers than fit in memory."""

from collections.abc import Callable, Iterable

import numpy as np

from smoothgram.runtime.arrays import Array, unsigned

_BITS = 16
_SIGN = 1 << 63


def at_rank(pieces: Callable[[], Iterable[Array]], rank: int) -> float:
    """The value that sorting would put at `rank`, NaNs aside. Each pass fixes 16 of its bits."""
    known = 0
    for shift in range(64 - _BITS, -1, -_BITS):
        counts = np.zeros(1 << _BITS, np.int64)
        for piece in pieces():
            keys = _sortable(piece[~np.isnan(piece)]) >> unsigned(shift)
            digits = keys[keys >> unsigned(_BITS) == known] & unsigned((1 << _BITS) - 1)
            np.add.at(counts, digits.astype(np.intp), 1)
        ends = np.cumsum(counts)
        digit = int(ends.searchsorted(rank, "right"))
        known, rank = known << _BITS | digit, rank - int(ends[digit] - counts[digit])
    bits = known ^ _SIGN if known & _SIGN else known ^ (1 << 64) - 1
    return float(np.array(bits, np.uint64).view(np.float64))


def _sortable(values: Array) -> Array:
    """Unsigned integers in the same order as the floats."""
    bits = values.view(np.uint64)
    return np.where(bits >= unsigned(_SIGN), ~bits, bits | unsigned(_SIGN))
