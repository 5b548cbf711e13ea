"""Find rows by key, in batches, so that cache misses overlap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.rows.keys import WORD_MASK
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.intrinsics import (
    choose,
    multiply_high,
    multiply_low,
    prefetch,
    shift_right,
    stack_array,
)
from smoothgram.runtime.jit import inline, kernel
from smoothgram.runtime.threads import run_all, slices

ABSENT = -1

_BATCH = 128
_ODD = 0x2545F4914F6CDD1D
_LONGEST_PROBE = 1 << 11  # so many spare slots follow each part, and probing never wraps


class _Slots(NamedTuple):
    """A slot is the low bits of a packed key, then its row plus one in `row_bits`; or zero.

    The key's other bits need no storing: they move its home further than any probe goes.
    """

    slots: Array
    parts: int  # each is filled by one thread
    homes: int  # in each part
    word_bits: int
    row_bits: int
    stride: int  # 2^64 over the number of values that those other bits take


class RowIndex:
    """A hash table over one order's keys. It serves building and editing, and is not stored."""

    def __init__(self, keys: Array, words: int, threads: int) -> None:
        """Words that are looked for must be below `words`."""
        self._contexts = int(keys[-1] >> 32) + 1 if len(keys) else 0
        word_bits, row_bits = words.bit_length(), len(keys).bit_length() + 1
        unstored_bits = max(0, self._contexts.bit_length() + word_bits + row_bits - 64)
        parts = threads if len(keys) > 1 << 18 else 1
        homes = max(2 * len(keys), _LONGEST_PROBE << unstored_bits) // parts + 1
        slots = np.zeros(parts * (homes + _LONGEST_PROBE), np.int64)
        stride = -(1 << 64 - unstored_bits) if unstored_bits else 0
        self._table = _Slots(slots, parts, homes, word_bits, row_bits, stride)
        if any(run_all(lambda part: _fill(keys, self._table, part), range(parts), threads)):
            raise SmoothgramError("a thousand of these n-grams were made to share one hash")

    def find(self, prefixes: Array, words: Array) -> Array:
        """The int32 row of each prefix and word, or ABSENT. A prefix may be ABSENT too."""
        rows = np.empty(len(words), np.int32)
        prefixes = np.ascontiguousarray(prefixes, np.int32).view(np.uint32)
        _find(self._table, self._contexts, prefixes, np.ascontiguousarray(words, np.uint32), rows)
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
        index = RowIndex(keys_by_order[below], len(keys_by_order[0]), threads) if below else None
        links.append(link_suffixes(keys, links[-1], index, threads))
    return links


@inline
def _locate(table: _Slots, prefix: int, word: int) -> tuple[int, int, int]:
    """The key's part, its home slot, and what a slot that holds it has above the row."""
    packed = prefix << table.word_bits | word
    stored = packed << table.row_bits
    mixed = multiply_low(multiply_low(stored, _ODD) ^ multiply_high(stored, _ODD), _ODD)
    moved = multiply_low(shift_right(packed, 64 - table.row_bits), table.stride)
    mixed = signed(unsigned(mixed) + unsigned(moved))
    part = multiply_high(mixed, table.parts)
    home = multiply_high(multiply_low(mixed, table.parts), table.homes)
    return part, part * (table.homes + _LONGEST_PROBE) + home, stored


@kernel
def _fill(keys: Array, table: _Slots, own_part: int) -> bool:
    """Enter the keys of one part. Returns whether a probe grew too long."""
    entries, homes = stack_array(_BATCH, np.int64), stack_array(_BATCH, np.int64)
    for first in range(0, len(keys), _BATCH):
        count = 0
        for row in range(first, min(first + _BATCH, len(keys))):
            key = keys[unsigned(row)]
            part, homes[count], stored = _locate(table, key >> 32, key & WORD_MASK)
            entries[count] = stored | row + 1
            prefetch(table.slots, choose(part == own_part, homes[count], 0))
            count += part == own_part
        for at in range(count):
            slot = homes[at] + (table.slots[unsigned(homes[at])] != 0)
            while table.slots[unsigned(slot)] != 0:
                slot += 1
            if slot - homes[at] >= _LONGEST_PROBE // 2:
                return True
            table.slots[unsigned(slot)] = entries[at]
    return False


@kernel
def _find(table: _Slots, contexts: int, prefixes: Array, words: Array, rows: Array) -> None:
    wanted, homes = stack_array(_BATCH, np.int64), stack_array(_BATCH, np.int64)
    row_mask = (1 << table.row_bits) - 1
    for first in range(0, len(rows), _BATCH):
        own_prefixes, own_words, found = prefixes[first:], words[first:], rows[first:]
        count = min(_BATCH, len(found))
        for at in range(count):
            _, homes[at], wanted[at] = _locate(
                table, signed(own_prefixes[at]), signed(own_words[at])
            )
            prefetch(table.slots, homes[at])
            prefetch(table.slots, homes[at] + 2)
        for at in range(count):
            slot = homes[at]
            for _ in range(2):  # most searches end within these steps, which have no branch
                entry = table.slots[unsigned(slot)]
                slot += (entry & ~row_mask != wanted[at]) & (entry != 0)
            entry = table.slots[unsigned(slot)]
            while (entry & ~row_mask != wanted[at]) & (entry != 0):
                slot += 1
                entry = table.slots[unsigned(slot)]
            found[at] = choose(own_prefixes[at] < contexts, (entry & row_mask) - 1, ABSENT)
