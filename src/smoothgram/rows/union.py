"""Merge two orders' sorted keys."""

import numpy as np

from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, unsigned


def union(left: Array, right: Array) -> tuple[Array, Array, Array]:
    """Merge sorted, distinct keys. Also give the int32 row to which each side's keys went."""
    merged = np.empty(len(left) + len(right), np.int64)
    left_rows, right_rows = np.empty(len(left), np.int32), np.empty(len(right), np.int32)
    return merged[: _merge(left, right, merged, left_rows, right_rows)], left_rows, right_rows


@kernel
def _merge(left: Array, right: Array, merged: Array, left_rows: Array, right_rows: Array) -> int:
    """Returns the size of the union.

    To avoid a branch, each step writes a row for both sides. The side that does not advance has
    its row overwritten later.
    """
    in_left = in_right = size = 0
    while in_left < len(left) and in_right < len(right):
        one, other = left[unsigned(in_left)], right[unsigned(in_right)]
        merged[unsigned(size)] = min(one, other)
        left_rows[unsigned(in_left)] = right_rows[unsigned(in_right)] = size
        in_left += one <= other
        in_right += other <= one
        size += 1
    for at in range(in_left, len(left)):
        merged[size], left_rows[at] = left[at], size
        size += 1
    for at in range(in_right, len(right)):
        merged[size], right_rows[at] = right[at], size
        size += 1
    return size
