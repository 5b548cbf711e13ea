"""Find rows by key, in batches, so that cache misses overlap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import (
    choose,
    multiply_low,
    prefetch,
    shift_right,
    stack_array,
)
from smoothgram.jit.kernel import inline, kernel
from smoothgram.rows.keys import WORD_MASK
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.threads import run_all, slices

ABSENT = -1

_BATCH = 128
_WINDOW = 4  # slots that are compared at once
_ODD = 0x2545F4914F6CDD1D
_LONGEST_PROBE = 1 << 11  # so many spare slots follow each part, and probing never wraps


class _Slots(NamedTuple):
    """A slot is the low bits of a packed key, then its row plus one in `row_bits`; or zero.

    The key's other bits need no storing: they move its home further than any probe goes.
    """

    slots: Array
    scale: float  # from a hash of 53 bits to a home
    part_bits: int  # of the homes in a part, which one thread fills
    word_bits: int
    row_bits: int
    stride: int  # 2^64 over the number of values that those other bits take


class RowIndex:
    """A hash table over one order's keys. It serves building and editing, and is not stored."""

    def __init__(self, keys: Array, words: int, threads: int, first_row: int = 0) -> None:
        """Words that are looked for must be below `words`. `keys` may start at any row."""
        self._first_row = first_row
        self._contexts = int(keys[-1] >> 32) + 1 if len(keys) else 0
        word_bits, row_bits = words.bit_length(), len(keys).bit_length() + 1
        unstored_bits = max(0, self._contexts.bit_length() + word_bits + row_bits - 64)
        homes = max(2 * len(keys), _LONGEST_PROBE << unstored_bits)
        part_bits = (homes // threads if len(keys) > 1 << 18 else homes).bit_length()
        spare = ((homes >> part_bits) + 1) * _LONGEST_PROBE
        parts = slices(homes + spare, (1 << part_bits) + _LONGEST_PROBE)
        stride = -(1 << 64 - unstored_bits) if unstored_bits else 0
        slots = np.zeros(parts[-1].stop, np.int64)
        self._table = _Slots(slots, homes / 2**53, part_bits, word_bits, row_bits, stride)
        if any(run_all(lambda own: _fill(keys, self._table, own.start, own.stop), parts, threads)):
            raise SmoothgramError("a thousand of these n-grams were made to share one hash")

    def find(self, prefixes: Array, words: Array) -> Array:
        """The int32 row of each prefix and word, or ABSENT. A prefix may be ABSENT too."""
        rows = np.empty(len(words), np.int32)
        prefixes = np.ascontiguousarray(prefixes, np.int32).view(np.uint32)
        words = np.ascontiguousarray(words, np.uint32)
        _find(self._table, self._contexts, self._first_row, prefixes, words, rows)
        return rows


def _link_suffixes(
    keys: Array, lower_suffixes: Array, lower_index: RowIndex | None, threads: int
) -> Array:
    """The suffixes and the index are of the order below. Order 1 needs no index."""
    if lower_index is None:
        return keys.astype(np.int32)
    suffixes = np.empty(len(keys), np.int32)

    def link(rows: slice) -> None:
        suffixes[rows] = lower_index.find(lower_suffixes.take(keys[rows] >> 32), keys[rows])

    run_all(link, slices(len(keys), 1 << 16), threads)
    return suffixes


def link_all_suffixes(keys_by_order: Sequence[Array], threads: int) -> list[Array]:
    """For each order, the int32 row of each row without its first word, or ABSENT.

    Order 1 has the row 0 of an empty n-gram.
    """
    links = [np.zeros(len(keys_by_order[0]), np.int32)]
    for below, keys in enumerate(keys_by_order[1:]):
        index = RowIndex(keys_by_order[below], len(keys_by_order[0]), threads) if below else None
        links.append(_link_suffixes(keys, links[-1], index, threads))
    return links


@inline
def _locate(table: _Slots, prefix: int, word: int) -> tuple[int, int]:
    """The key's home slot, and what a slot that holds it has above the row."""
    packed = prefix << table.word_bits | word
    stored = packed << table.row_bits
    mixed = multiply_low(stored ^ shift_right(stored, 32), _ODD)
    mixed = multiply_low(mixed ^ shift_right(mixed, 32), _ODD)
    moved = multiply_low(shift_right(packed, 64 - table.row_bits), table.stride)
    home = signed(shift_right(signed(unsigned(mixed) + unsigned(moved)), 11) * table.scale)
    return home + (home >> table.part_bits) * _LONGEST_PROBE, stored


@kernel
def _fill(keys: Array, table: _Slots, begin: int, end: int) -> bool:
    """Enter the keys whose homes are in a range of slots. Returns whether a probe grew too long."""
    entries, homes = stack_array(_BATCH, np.int64), stack_array(_BATCH, np.int64)
    for first in range(0, len(keys), _BATCH):
        own, count = keys[first : first + _BATCH], 0
        for at in range(len(own)):
            homes[at], stored = _locate(table, own[at] >> 32, own[at] & WORD_MASK)
            entries[at] = stored | first + at + 1
        for at in range(len(own)):
            home, is_own = homes[at], unsigned(homes[at] - begin) < unsigned(end - begin)
            homes[unsigned(count)], entries[unsigned(count)] = home, entries[at]
            prefetch(table.slots, choose(is_own, home, begin))
            count += is_own
        for at in range(count):
            slot = homes[at] + (table.slots[unsigned(homes[at])] != 0)
            while table.slots[unsigned(slot)] != 0:
                slot += 1
                if slot - homes[at] >= _LONGEST_PROBE // 2:
                    return True
            table.slots[unsigned(slot)] = entries[at]
    return False


@kernel
def _find(
    table: _Slots, contexts: int, first_row: int, prefixes: Array, words: Array, rows: Array
) -> None:
    wanted, homes = stack_array(_BATCH, np.int64), stack_array(_BATCH, np.int64)
    for first in range(0, len(rows), _BATCH):
        own_prefixes, own_words, found = prefixes[first:], words[first:], rows[first:]
        count = min(_BATCH, len(found))
        for at in range(count):
            homes[at], wanted[at] = _locate(table, signed(own_prefixes[at]), signed(own_words[at]))
        for at in range(count):
            prefetch(table.slots, homes[at])
            prefetch(table.slots, homes[at] + _WINDOW - 1)
        for at in range(count):
            wanted[at] = _row_from(table, homes[at], wanted[at])
        for at in range(count):
            is_found = (own_prefixes[at] < contexts) & (wanted[at] != ABSENT)
            found[at] = choose(is_found, first_row + wanted[at], ABSENT)


@inline
def _row_from(table: _Slots, slot: int, stored: int) -> int:
    """Less `stored + 1`, the right slot leaves its row, and any other a larger number."""
    beyond, offset = unsigned((1 << table.row_bits) - 1), unsigned(stored + 1)
    while True:
        least = beyond
        for step in range(_WINDOW):
            least = min(least, unsigned(table.slots[unsigned(slot + step)]) - offset)
        if least < beyond:
            return signed(least)
        slot += _WINDOW
        if table.slots[unsigned(slot - 1)] == 0:
            return ABSENT
