"""Find rows by key, in batches, so that cache misses overlap."""

from collections.abc import Sequence

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.intrinsics import multiply_high, multiply_low, prefetch, stack_array
from smoothgram.runtime.jit import inline, kernel
from smoothgram.runtime.threads import run_all, slices
from smoothgram.rows.keys import WORD_MASK

ABSENT = -1

_AHEAD = 24
_ODD = 0x2545F4914F6CDD1D
_OVERFLOW = 1 << 10  # spare slots after each part, so that probing never wraps


class RowIndex:
    """A hash table over one order's keys. It serves while building or editing, and is not stored.

    A slot is two int64: the key, and its row plus one. Each thread fills a part of its own.
    """

    def __init__(self, keys: Array, threads: int) -> None:
        self._parts = threads if len(keys) > 1 << 18 else 1
        self._homes = 2 * len(keys) // self._parts + 1
        self._slots = np.zeros(2 * self._parts * (self._homes + _OVERFLOW), np.int64)
        run_all(
            lambda part: _fill(keys, self._slots, self._parts, self._homes, part),
            range(self._parts),
            threads,
        )

    def find(self, prefixes: Array, words: Array) -> Array:
        """The int32 row of each prefix and word, or ABSENT. A prefix may be ABSENT too."""
        rows = np.empty(len(words), np.int32)
        prefixes = np.ascontiguousarray(prefixes, np.int32)
        words = np.ascontiguousarray(words, np.uint32)
        _find(self._slots, self._parts, self._homes, prefixes, words, rows)
        return rows


def find_ngrams(indexes: Sequence[RowIndex], words: Array) -> Array:
    """The row of each column of `words`, or ABSENT. `indexes` start at order 2."""
    rows = words[0].view(np.int32)
    for index, following in zip(indexes, words[1:], strict=False):
        rows = index.find(rows, following)
    return rows


def link_suffixes(
    keys: Array, lower_suffixes: Array | None, lower_index: RowIndex | None, threads: int
) -> Array:
    """The int32 row, one order down, of each row without its first word; ABSENT if missing.

    The other arguments are of that lower order, and None for order 1.
    """
    if lower_suffixes is None or lower_index is None:
        return keys.astype(np.int32)
    suffixes = np.empty(len(keys), np.int32)

    def link(rows: slice) -> None:
        suffixes[rows] = lower_index.find(lower_suffixes.take(keys[rows] >> 32), keys[rows])

    run_all(link, slices(len(keys), 1 << 16), threads)
    return suffixes


def link_all_suffixes(keys_by_order: Sequence[Array], threads: int) -> list[Array]:
    """`link_suffixes` for every order. Order 1 has the row 0 of an empty n-gram."""
    links = [np.zeros(len(keys_by_order[0]), np.int32)]
    for below, keys in enumerate(keys_by_order[1:]):
        index = RowIndex(keys_by_order[below], threads) if below else None
        links.append(link_suffixes(keys, links[-1], index, threads))
    return links


@inline
def _locate(key: int, parts: int, homes: int) -> tuple[int, int]:
    """The key's part, and the offset of its home slot."""
    mixed = multiply_low(multiply_low(key, _ODD) ^ multiply_high(key, _ODD), _ODD)
    part = multiply_high(mixed, parts)
    return part, 2 * (part * (homes + _OVERFLOW) + multiply_high(multiply_low(mixed, parts), homes))


@kernel
def _fill(keys: Array, slots: Array, parts: int, homes: int, own_part: int) -> None:
    from_row = 0
    rows, targets = stack_array(256, np.int64), stack_array(256, np.int64)
    while from_row < len(keys):
        count = 0
        for row in range(from_row, min(from_row + 128, len(keys))):
            part, targets[count] = _locate(keys[row], parts, homes)
            rows[count] = row
            count += part == own_part
        for at in range(count):
            prefetch(slots, targets[at])
        for at in range(count):
            slot = targets[at]
            while slots[slot + 1] != 0 and slot + 4 < len(slots):
                slot += 2
            slots[slot], slots[slot + 1] = keys[rows[at]], rows[at] + 1
        from_row += 128


@kernel
def _find(slots: Array, parts: int, homes: int, prefixes: Array, words: Array, rows: Array) -> None:
    keys, targets = stack_array(32, np.int64), stack_array(32, np.int64)
    for at in range(-_AHEAD, len(rows)):
        if (ahead := at + _AHEAD) < len(rows):
            key = np.int64(prefixes[np.uint64(ahead)]) << 32 | words[np.uint64(ahead)] & WORD_MASK
            keys[ahead & 31], targets[ahead & 31] = key, _locate(key, parts, homes)[1]
            prefetch(slots, targets[ahead & 31])
        if at >= 0:
            slot = np.uint64(targets[at & 31])
            while (slots[slot] != keys[at & 31]) & (slots[slot + np.uint64(1)] != 0):
                slot += np.uint64(2)
            rows[np.uint64(at)] = slots[slot + np.uint64(1)] - 1
