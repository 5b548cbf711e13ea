"""Read a trie's rows back. Its file may be damaged, so they are checked on the way."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from smoothgram.backoff.columns import Columns, OrderColumns, damaged_table
from smoothgram.backoff.layouts.trie import (
    BACKOFF,
    LOG10,
    LOW_BITS,
    SLOT_WIDTH,
    SUCCESSORS,
    TAG,
    Trie,
    successors_in,
)
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.memory import forget_pages
from smoothgram.runtime.threads import run_all, slices

_SLOTS_A_BLOCK = 1 << 12
_SLOTS_A_SCAN = 1 << 19


class _SlotColumn:
    """One field of an order's rows, which are its slots less the spare ones.

    `rows_before[i]` counts the rows before the i-th block of slots, so a read starts at a block.
    """

    def __init__(self, slots: Array, rows_before: Array, field: int, dtype: type) -> None:
        self._slots, self._rows_before, self._field, self._dtype = slots, rows_before, field, dtype

    def __len__(self) -> int:
        return int(self._rows_before[-1]) if self._field < self._slots.shape[1] else 0

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        block = int(self._rows_before.searchsorted(start, "right")) - 1
        skipped = start - int(self._rows_before[block])
        values = np.empty(skipped + max(stop - start, 0) + 1, np.uint32)
        if stop > start:
            part = self._slots[block * _SLOTS_A_BLOCK :]
            _copy_field(part, self._field, values)
            forget_pages(part[: 2 * len(values)])
        return values[skipped:-1].view(self._dtype)


def columns_of(trie: Trie, sizes: Sequence[int], threads: int) -> Columns:
    """`sizes` are the rows that each order should have."""
    orders, expected = [], sizes[0]
    for order, size in enumerate(sizes, 1):
        slots = trie.slots_of(order)
        rows_before = np.zeros((len(slots) - 1) // _SLOTS_A_BLOCK + 2, np.int64)
        runs = slices(len(slots) - 1, _SLOTS_A_SCAN)
        successors = sum(run_all(partial(_scan, slots, sizes[0], rows_before), runs, threads))
        if not np.cumsum(rows_before, out=rows_before)[-1] == size == expected:
            raise damaged_table()
        kinds = {TAG: np.uint32, LOG10: np.float32, BACKOFF: np.float32, SUCCESSORS: np.uint32}
        orders.append(
            OrderColumns(*(_SlotColumn(slots, rows_before, *kind) for kind in kinds.items()))
        )
        expected = successors
    return Columns(orders, None)


def _scan(slots: Array, words: int, rows_before: Array, run: slice) -> int:
    """Count the rows in each block of the run, and return how many successors they have."""
    part = slots[run.start : run.stop + 1]
    successors = _count_rows(part, words, rows_before[run.start // _SLOTS_A_BLOCK + 1 :])
    forget_pages(part)
    if successors < 0:
        raise damaged_table()
    return successors


@kernel
def _count_rows(slots: Array, words: int, block_rows: Array) -> int:
    """Add each block's rows to `block_rows`. Returns their total successors, or -1 for damage."""
    total, is_wrong = 0, False
    for slot in range(len(slots) - 1):
        is_real = slots[slot, TAG] & 1
        block_rows[slot // _SLOTS_A_BLOCK] += is_real
        is_wrong |= slots[slot, TAG] >> 1 >= words
        if slots.shape[1] == SLOT_WIDTH:
            successors = _successors_of(slots, slot)
            total, is_wrong = total + is_real * successors, is_wrong | (successors > words)
    return -1 if is_wrong else total


@inline
def _successors_of(slots: Array, slot: int) -> int:
    return successors_in(
        signed(slots[slot + 1, SUCCESSORS]) - signed(slots[slot, SUCCESSORS]) & LOW_BITS
    )


@kernel
def _copy_field(slots: Array, field: int, values: Array) -> None:
    """Copy a field of each row to `values`, whose last entry is scratch.

    A tag becomes its word, and a pointer a count of successors. A spare slot is copied too, and
    then overwritten by the next row, which needs no branch.
    """
    row = 0
    for slot in range(len(slots) - 1):
        if field == SUCCESSORS:
            values[unsigned(row)] = _successors_of(slots, slot)
        else:
            values[unsigned(row)] = slots[slot, field] >> (field == TAG)
        row += slots[slot, TAG] & 1
        if row == len(values) - 1:
            break
