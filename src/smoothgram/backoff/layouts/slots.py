"""Put the rows of whole contexts into a trie's slots."""

from typing import NamedTuple

import numpy as np

from smoothgram.backoff.layouts.trie import (
    BACKOFF,
    LOG10,
    LOW_BITS,
    SLOT_WIDTH,
    SUCCESSORS,
    TAG,
    TOP_SLOT_WIDTH,
    capacity,
    home,
)
from smoothgram.jit.intrinsics import choose
from smoothgram.jit.kernel import kernel
from smoothgram.rows.keys import WORD_MASK
from smoothgram.runtime.arrays import Array, signed, unsigned


class SlotRows(NamedTuple):
    """The rows of whole contexts, sorted by key. The last two are empty at the top order."""

    keys: Array  # int64
    log10s: Array  # the bits of a float32, as uint32
    backoffs: Array  # likewise
    successors: Array  # uint32: how many each row has


def fill_slots(order: int, rows: SlotRows, words: int, next_slot: int) -> Array:
    """A uint32 matrix with a row for each slot. The successors' slots start at `next_slot`."""
    most_slots = len(rows.keys) * 3 // 2
    cells = np.empty((most_slots, SLOT_WIDTH if len(rows.backoffs) else TOP_SLOT_WIDTH), np.uint32)
    remaining = np.ones(len(rows.keys), np.uint32)
    if order > 1:  # unigrams get a slot each, as if each had a context to itself
        _count_remaining(rows.keys, remaining)
    first_rows = np.zeros(most_slots + 1, np.uint32)
    slots = _place(rows.keys, remaining, LOW_BITS // words, first_rows)
    _fill(rows, first_rows[: slots + 1], next_slot, cells.reshape(-1))
    return cells[:slots]


@kernel
def slots_for_counts(successors: Array) -> int:
    """How many slots contexts with these numbers of successors take."""
    total = 0
    for count in successors:
        total += capacity(signed(count))
    return total


@kernel
def _count_remaining(keys: Array, remaining: Array) -> None:
    """For each row, how many of its context's rows are left, itself included."""
    context, run = -1, 0
    for back in range(len(keys)):
        row = unsigned(len(keys) - 1 - back)
        run = choose(keys[row] >> 32 == context, run, 0) + 1
        remaining[row], context = run, keys[row] >> 32


@kernel
def _place(keys: Array, remaining: Array, spacing: int, first_rows: Array) -> int:
    """Write each row's number in `first_rows` at its first slot. Returns how many slots there are.

    A context's slots run from `begin` to `end`. Each row goes to its word's `home` there, or to the
    next free slot, but early enough that the `remaining` rows still fit. The slots that it skips
    are spare, and are its own too.
    """
    slot = begin = end = 0
    left = 1
    for row in range(len(keys)):
        starts_context, left = left == 1, signed(remaining[row])
        begin = choose(starts_context, end, begin)
        end += choose(starts_context, capacity(left), 0)
        place = min(begin + home(keys[row] & WORD_MASK, end - begin, spacing), end - left)
        place = choose(left == 1, end - 1, place)  # spare slots never end a range
        first_rows[unsigned(slot)] = row
        slot = max(slot, place) + 1
    first_rows[slot] = len(keys)
    return slot


@kernel
def _fill(rows: SlotRows, first_rows: Array, next_slot: int, cells: Array) -> None:
    """Write the flat `cells`. A row's last slot is real, and the others are copies with even tags.

    The loop is over slots, since a loop over each row's slots would be mispredicted.
    """
    width = SLOT_WIDTH if len(rows.backoffs) else TOP_SLOT_WIDTH
    row = 0
    for slot in range(len(first_rows) - 1):
        is_real, cell = first_rows[unsigned(slot + 1)] != 0, slot * width
        cells[unsigned(cell + TAG)] = 2 * (rows.keys[unsigned(row)] & WORD_MASK) + is_real
        cells[unsigned(cell + LOG10)] = rows.log10s[unsigned(row)]
        if width == SLOT_WIDTH:
            cells[unsigned(cell + BACKOFF)] = rows.backoffs[unsigned(row)]
            cells[unsigned(cell + SUCCESSORS)] = next_slot & LOW_BITS
            next_slot += is_real * capacity(signed(rows.successors[unsigned(row)]))
        row += is_real
