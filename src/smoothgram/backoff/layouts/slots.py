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


class Rows(NamedTuple):
    """Rows, with their floats as uint32 bits. The last two are empty where they do not apply."""

    keys: Array
    log10s: Array
    backoffs: Array
    successors: Array


def fill_slots(order: int, rows: Rows, words: int, next_slot: int) -> tuple[int, Array]:
    """Whole contexts' slots, a row each. Their rows' successors start at `next_slot`."""
    most_slots = len(rows.keys) * 3 // 2
    cells = np.empty((most_slots, SLOT_WIDTH if len(rows.backoffs) else TOP_SLOT_WIDTH), np.uint32)
    remaining = np.ones(len(rows.keys), np.uint32)
    if order > 1:  # unigrams get a slot each, as if each had a context to itself
        _count_remaining(rows.keys, remaining)
    return order, cells[: _fill(rows, remaining, LOW_BITS // words, next_slot, cells.reshape(-1))]


@kernel
def slots_for_keys(keys: Array) -> int:
    """How many slots the rows of whole contexts take."""
    total, context, run = 0, -1, 0
    for key in keys:
        run = choose(key >> 32 == context, run, 0) + 1
        total += capacity(run) - capacity(run - 1)
        context = key >> 32
    return total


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
def _fill(rows: Rows, remaining: Array, spacing: int, next_slot: int, cells: Array) -> int:
    """Returns how many slots the rows took."""
    width = SLOT_WIDTH if len(rows.backoffs) else TOP_SLOT_WIDTH
    slot = begin = end = 0
    for row in range(len(rows.keys)):
        word, left = rows.keys[row] & WORD_MASK, signed(remaining[row])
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
