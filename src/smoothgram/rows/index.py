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
_LONGEST_PROBE = 1 << 11  # this many spare slots follow each part, so probing never wraps


class _Slots(NamedTuple):
    """A table with linear probing, in which a key and its row share one int64 slot.

    With `packed = prefix << word_bits | word`, a slot is `tag | row + 1`, where the tag is
    `packed << row_bits`. An empty slot is 0. If that shift drops high bits of `packed`, they move
    the home slot by more than the longest probe, so two keys with one tag are never confused.
    """

    slots: Array
    scale: float  # home slot = 53-bit hash * scale
    part_bits: int  # each thread fills a part of 2^part_bits home slots
    word_bits: int
    row_bits: int
    stride: int  # 2^(64 - number of dropped bits); the hash gains stride * their value


class RowIndex:
    """A hash table over one order's keys. It serves editing, and is not stored."""

    def __init__(self, keys: Array, words: int, threads: int) -> None:
        """`words` is the vocabulary size."""
        self._contexts = int(keys[-1] >> 32) + 1 if len(keys) else 0
        word_bits, row_bits = words.bit_length(), len(keys).bit_length() + 1
        dropped_bits = max(0, self._contexts.bit_length() + word_bits + row_bits - 64)
        homes = max(2 * len(keys), _LONGEST_PROBE << dropped_bits)
        part_bits = (homes // threads if len(keys) > 1 << 18 else homes).bit_length()
        spare = ((homes >> part_bits) + 1) * _LONGEST_PROBE
        parts = slices(homes + spare, (1 << part_bits) + _LONGEST_PROBE)
        stride = -(1 << 64 - dropped_bits) if dropped_bits else 0
        slots = np.zeros(parts[-1].stop, np.int64)
        self._table = _Slots(slots, homes / 2**53, part_bits, word_bits, row_bits, stride)
        if any(
            run_all(lambda part: _fill(keys, self._table, part.start, part.stop), parts, threads)
        ):
            raise SmoothgramError("a thousand of these n-grams were made to share one hash")

    def find(self, prefixes: Array, words: Array) -> Array:
        """The int32 row of each prefix and word, or ABSENT. A prefix may be ABSENT too."""
        rows = np.empty(len(words), np.int32)
        prefixes = np.ascontiguousarray(prefixes, np.int32).view(np.uint32)
        words = np.ascontiguousarray(words, np.uint32)
        _find(self._table, self._contexts, prefixes, words, rows)
        return rows


def _link_suffixes(
    keys: Array, lower_suffixes: Array, lower_index: RowIndex | None, threads: int
) -> Array:
    """suffix(h w) is the row of (suffix(h), w) in the order below. A bigram's is just w."""
    if lower_index is None:
        return keys.astype(np.int32)
    suffixes = np.empty(len(keys), np.int32)

    def link(rows: slice) -> None:
        suffixes[rows] = lower_index.find(lower_suffixes.take(keys[rows] >> 32), keys[rows])

    run_all(link, slices(len(keys), 1 << 16), threads)
    return suffixes


def link_all_suffixes(keys_by_order: Sequence[Array], threads: int) -> list[Array]:
    """For each order, the int32 row of each row without its first word, or ABSENT.

    Unigrams link to 0, which stands for the empty n-gram.
    """
    links = [np.zeros(len(keys_by_order[0]), np.int32)]
    for below, keys in enumerate(keys_by_order[1:]):
        index = RowIndex(keys_by_order[below], len(keys_by_order[0]), threads) if below else None
        links.append(_link_suffixes(keys, links[-1], index, threads))
    return links


@inline
def _locate(table: _Slots, prefix: int, word: int) -> tuple[int, int]:
    """The key's home slot and its tag."""
    packed = prefix << table.word_bits | word
    tag = packed << table.row_bits
    mixed = multiply_low(tag ^ shift_right(tag, 32), _ODD)
    mixed = multiply_low(mixed ^ shift_right(mixed, 32), _ODD)
    dropped = multiply_low(shift_right(packed, 64 - table.row_bits), table.stride)
    home = signed(shift_right(signed(unsigned(mixed) + unsigned(dropped)), 11) * table.scale)
    spare_slots_before = (home >> table.part_bits) * _LONGEST_PROBE
    return home + spare_slots_before, tag


@kernel
def _fill(keys: Array, table: _Slots, begin: int, end: int) -> bool:
    """Insert the keys whose home slots are in `begin:end`. True if a probe grew too long."""
    entries, homes = stack_array(_BATCH, np.int64), stack_array(_BATCH, np.int64)
    for first in range(0, len(keys), _BATCH):
        batch, count = keys[first : first + _BATCH], 0
        for at in range(len(batch)):
            homes[at], tag = _locate(table, batch[at] >> 32, batch[at] & WORD_MASK)
            entries[at] = tag | (first + at + 1)
        for at in range(len(batch)):  # move this part's keys to the front, without a branch
            home, in_part = homes[at], unsigned(homes[at] - begin) < unsigned(end - begin)
            homes[unsigned(count)], entries[unsigned(count)] = home, entries[at]
            prefetch(table.slots, choose(in_part, home, begin))
            count += in_part
        for at in range(count):
            slot = homes[at] + (table.slots[unsigned(homes[at])] != 0)  # one step has no branch
            while table.slots[unsigned(slot)] != 0:
                slot += 1
                if slot - homes[at] >= _LONGEST_PROBE // 2:
                    return True
            table.slots[unsigned(slot)] = entries[at]
    return False


@kernel
def _find(table: _Slots, contexts: int, prefixes: Array, words: Array, rows: Array) -> None:
    """`prefixes` is uint32, so ABSENT fails the test `prefix < contexts` like any unknown one."""
    tags, homes = stack_array(_BATCH, np.int64), stack_array(_BATCH, np.int64)
    matches = stack_array(_BATCH, np.int64)
    for first in range(0, len(rows), _BATCH):
        batch_prefixes, batch_words, batch_rows = prefixes[first:], words[first:], rows[first:]
        count = min(_BATCH, len(batch_rows))
        for at in range(count):
            homes[at], tags[at] = _locate(
                table, signed(batch_prefixes[at]), signed(batch_words[at])
            )
        for at in range(count):
            prefetch(table.slots, homes[at])
            prefetch(table.slots, homes[at] + _WINDOW - 1)
        for at in range(count):
            matches[at] = _probe(table, homes[at], tags[at])
        for at in range(count):
            is_found = (batch_prefixes[at] < contexts) & (matches[at] != ABSENT)
            batch_rows[at] = choose(is_found, matches[at], ABSENT)


@inline
def _probe(table: _Slots, slot: int, tag: int) -> int:
    """The row that is stored under `tag`, searching from `slot` on, or ABSENT.

    The matching slot holds `tag + row + 1`, so subtracting `tag + 1` gives the row. For any other
    slot the unsigned difference is at least `row_limit`. So a minimum tests a window at once.
    """
    row_limit, first_entry = unsigned((1 << table.row_bits) - 1), unsigned(tag + 1)
    while True:
        row = row_limit
        for step in range(_WINDOW):
            row = min(row, unsigned(table.slots[unsigned(slot + step)]) - first_entry)
        if row < row_limit:
            return signed(row)
        slot += _WINDOW
        if table.slots[unsigned(slot - 1)] == 0:
            return ABSENT
