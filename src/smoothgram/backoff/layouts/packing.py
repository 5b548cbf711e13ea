"""Lay rows out as a trie, in runs that threads can fill independently."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.columns import Columns
from smoothgram.backoff.layouts.slots import SlotRows, fill_slots, slots_for_counts
from smoothgram.backoff.layouts.trie import LOW_BITS, SUCCESSORS, Trie, slot_width
from smoothgram.backoff.listing import NgramRows
from smoothgram.rows.keys import ROWS_A_RUN
from smoothgram.runtime.arrays import Array, frozen
from smoothgram.runtime.memory import Spool
from smoothgram.runtime.output import Runs
from smoothgram.runtime.threads import ordered_map, slices

_CELL_BYTES = 4


class SlotRun(NamedTuple):
    """The rows of some whole contexts."""

    order: int
    contexts: slice
    rows: slice
    next_slot: int = 0  # where their successors start, in the next order's slots


class Packer:
    """Plans a `Trie`. A first pass finds where each run's successors will start."""

    def __init__(self, ngrams: NgramRows, threads: int) -> None:
        self._ngrams, self._threads, top = ngrams, threads, len(ngrams.sizes)
        self._slots, self._runs = [ngrams.sizes[0]], list[list[SlotRun]]()
        wraps = []
        for order in range(1, top + 1):
            if order == 1:
                runs = [SlotRun(1, rows, rows) for rows in slices(ngrams.sizes[0], ROWS_A_RUN)]
            else:
                runs = [SlotRun(order, *run) for run in ngrams.context_runs(order, threads)]
            needed = [0] * len(runs)
            if order < top:
                needed = ngrams.map_runs(partial(_successor_slots, ngrams), runs, threads)
            starts = list(accumulate(needed, initial=0))
            runs = [SlotRun(*run[:3], start) for run, start in zip(runs, starts, strict=False)]
            self._runs.append(runs)
            self._slots.append(starts[-1])
            wraps.append(self._wraps(runs, starts[1:]))
        slots = self._slots[:top]
        cells = [(size + 1) * slot_width(order, top) for order, size in enumerate(slots, 1)]
        wrap_counts = [len(found) for found in wraps]
        firsts = [np.cumsum([0, *sizes[:-1]]) for sizes in (cells, wrap_counts)]
        orders = np.column_stack([firsts[0], slots, firsts[1], wrap_counts])
        self.orders = frozen(orders.astype(np.int64))
        self.wraps = frozen(np.array([slot for found in wraps for slot in found], np.int64))
        self.cell_count = sum(cells)

    def pieces(self) -> Iterator[Runs | Array]:
        """The uint32 cells, front to back: each order's slots, and then its sentinel slot."""
        for order, runs in enumerate(self._runs, 1):
            ngrams = self._ngrams
            yield Runs(partial(_lay_out, ngrams), runs, partial(_bytes_of, ngrams), ngrams.remote)
            sentinel = np.array([0, 0, 0, self._slots[order] & LOW_BITS], np.uint32)
            yield sentinel[: slot_width(order, len(self._runs))]

    def _wraps(self, runs: list[SlotRun], ends: list[int]) -> list[int]:
        """For each multiple of 2^32, the first slot whose successors start at or after it."""
        if not ends or ends[-1] <= LOW_BITS:
            return []
        sizes = self._ngrams.map_runs(partial(_slots_of, self._ngrams), runs, self._threads)
        wraps = []
        for run, end, first_slot in zip(runs, ends, accumulate(sizes, initial=0), strict=False):
            if multiples := range((run.next_slot | LOW_BITS) + 1, end + 1, 1 << 32):
                lows = _lay_out(self._ngrams, run)[:, SUCCESSORS].astype(np.int64)
                steps = np.diff(lows, prepend=run.next_slot) & LOW_BITS
                starts = run.next_slot + np.cumsum(steps)
                wraps += (first_slot + starts.searchsorted(multiples)).tolist()
        return wraps


def _successor_slots(ngrams: NgramRows, run: SlotRun) -> int:
    return slots_for_counts(ngrams.successor_counts(run.order, run.rows))


def _slots_of(ngrams: NgramRows, run: SlotRun) -> int:
    if run.order == 1:
        return int(run.rows.stop - run.rows.start)
    return slots_for_counts(ngrams.successor_counts(run.order - 1, run.contexts))


def _bytes_of(ngrams: NgramRows, run: SlotRun) -> int:
    return _slots_of(ngrams, run) * slot_width(run.order, len(ngrams.sizes)) * _CELL_BYTES


def _lay_out(ngrams: NgramRows, run: SlotRun) -> Array:
    order, contexts, rows, next_slot = run
    log10s, backoffs = (values.view(np.uint32) for values in ngrams.values(order, rows))
    keys = ngrams.run_keys(order, contexts, rows)
    slot_rows = SlotRows(keys, log10s, backoffs, ngrams.successor_counts(order, rows))
    return fill_slots(order, slot_rows, ngrams.sizes[0], next_slot)


def pack(rows: NgramRows, threads: int) -> Trie:
    """Rows that are in files give a trie that is in one too."""
    packer = Packer(rows, threads)
    arrays = (
        array.reshape(-1)
        for piece in packer.pieces()
        for array in (
            ordered_map(piece.make, piece.runs, threads) if isinstance(piece, Runs) else [piece]
        )
    )
    if isinstance(rows, Columns) and rows.folder:
        spool = Spool(np.uint32, rows.folder)
        for array in arrays:
            spool.append(array)
        return Trie(frozen(spool.mapped()), packer.orders, packer.wraps)
    cells = np.empty(packer.cell_count, np.uint32)

    def places() -> Iterator[tuple[Array, Array]]:
        done = 0
        for array in arrays:
            yield cells[done : done + len(array)], array
            done += len(array)

    for _ in ordered_map(lambda pair: np.copyto(*pair), places(), threads):
        pass
    return Trie(frozen(cells), packer.orders, packer.wraps)
