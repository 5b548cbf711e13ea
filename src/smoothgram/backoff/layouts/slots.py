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
    return cells[: _fill(rows, remaining, LOW_BITS // words, next_slot, cells.reshape(-1))]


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
def _fill(rows: SlotRows, remaining: Array, spacing: int, next_slot: int, cells: Array) -> int:
    """Write the rows into the flat `cells`, and return how many slots they took.

    A context's slots run from `begin` to `end`. Each row goes to its word's `home` there, or to the
    next free slot, but early enough that the `remaining` rows still fit. The slots that it skips
    are spare, and hold a copy of it with an even tag.
    """
    width = SLOT_WIDTH if len(rows.backoffs) else TOP_SLOT_WIDTH
    slot = begin = end = 0
    for row in range(len(rows.keys)):
        word, left = rows.keys[row] & WORD_MASK, signed(remaining[row])
        # At `slot == end` the last context is full, and this row starts the next.
        begin = choose(slot == end, slot, begin)
        end = choose(slot == end, slot + capacity(left), end)
        place = min(begin + home(word, end - begin, spacing), end - left)
        place = choose(left == 1, end - 1, place)  # spare slots never end a range
        while True:
            is_real = slot >= place
            cell = slot * width
            cells[unsigned(cell + TAG)] = 2 * word + is_real
            cells[unsigned(cell + LOG10)] = rows.log10s[row]
            if width == SLOT_WIDTH:
                cells[unsigned(cell + BACKOFF)] = rows.backoffs[row]
                cells[unsigned(cell + SUCCESSORS)] = next_slot & LOW_BITS
            slot += 1
            if is_real:
                break
        if width == SLOT_WIDTH:
            next_slot += capacity(signed(rows.successors[row]))
    return slot
