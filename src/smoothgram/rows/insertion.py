"""Add n-grams, with their prefixes, to sorted rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.jit.kernel import kernel
from smoothgram.rows.keys import make_keys, prefixes_of, words_of
from smoothgram.runtime.arrays import Array, unsigned


class Grown(NamedTuple):
    keys: list[Array]  # of each order
    old_rows: list[Array]  # for each order, the new row of each old row
    added_rows: list[Array]  # for each group of n-grams, their rows


def add_ngrams(keys_by_order: Sequence[Array], groups: Sequence[Array]) -> Grown:
    """Each group is uint32 word ids, (order, n-grams). It may hold n-grams that have rows."""
    grown = Grown([keys_by_order[0]], [np.arange(len(keys_by_order[0]))], [g[0] for g in groups])
    for position, keys in enumerate(keys_by_order[1:], 1):
        if len(grown.keys[-1]) != len(keys_by_order[position - 1]):  # the prefixes have moved
            keys = make_keys(grown.old_rows[-1][prefixes_of(keys)], words_of(keys))
        wanted = {
            at: make_keys(grown.added_rows[at], group[position])
            for at, group in enumerate(groups)
            if len(group) > position
        }
        merged, old_rows, _ = union(keys, np.unique(np.concatenate([keys[:0], *wanted.values()])))
        grown.keys.append(merged)
        grown.old_rows.append(old_rows)
        for at, group_keys in wanted.items():
            grown.added_rows[at] = merged.searchsorted(group_keys)
    return grown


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
