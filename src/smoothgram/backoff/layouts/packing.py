"""Lay rows out as a trie, in runs that threads can fill independently."""

from collections.abc import Iterator, Sequence

import numpy as np

from smoothgram.backoff.columns import Columns
from smoothgram.backoff.layouts.slots import SlotRows, fill_slots, slots_for_counts
from smoothgram.backoff.layouts.trie import LOW_BITS, SUCCESSORS, Trie, slot_width
from smoothgram.backoff.listing import NgramRows
from smoothgram.rows.keys import ROWS_A_RUN
from smoothgram.runtime.arrays import Array, frozen
from smoothgram.runtime.memory import Spool
from smoothgram.runtime.threads import ordered_map, run_all, slices


class Packer:
    """A first pass finds where each run's successors will start in the next order's slots."""

    def __init__(self, ngrams: NgramRows, threads: int) -> None:
        self._ngrams, self._threads, sizes = ngrams, threads, ngrams.sizes
        runs = [(1, rows, rows) for rows in slices(sizes[0], ROWS_A_RUN)]
        for order in range(2, len(sizes) + 1):
            runs += [(order, *run) for run in ngrams.context_runs(order)]
        needed = run_all(
            lambda run: slots_for_counts(ngrams.successor_counts(run[0], run[2])), runs, threads
        )
        slots = [sizes[0]] + [0] * len(sizes)
        self._runs = []
        for (order, contexts, rows), successor_slots in zip(runs, needed, strict=True):
            self._runs.append((order, contexts, rows, slots[order]))
            slots[order] += successor_slots
        self.slots = slots[:-1]  # of each order, without its sentinel

    def pieces(self) -> Iterator[tuple[int, Array]]:
        """Each run's order and slots, front to back."""
        return ordered_map(lambda run: self._lay_out(*run), self._runs, self._threads)

    def _lay_out(
        self, order: int, contexts: slice, rows: slice, next_slot: int
    ) -> tuple[int, Array]:
        log10s, backoffs = (values.view(np.uint32) for values in self._ngrams.values(order, rows))
        keys = self._ngrams.run_keys(order, contexts, rows)
        run = SlotRows(keys, log10s, backoffs, self._ngrams.successor_counts(order, rows))
        return order, fill_slots(order, run, self.slots[0], next_slot)


class Assembly:
    """Joins a packer's pieces into a trie's cells, with a sentinel slot after each order.

    `wraps` is complete once `cells` has run: a pointer wraps where its low 32 bits decrease.
    """

    def __init__(self, slots: Sequence[int]) -> None:
        top = len(slots)
        self._slots = slots
        cells = [(size + 1) * slot_width(order, top) for order, size in enumerate(slots, 1)]
        wraps = [size >> 32 for size in [*slots[1:], 0]]
        firsts = [np.cumsum([0, *sizes[:-1]]) for sizes in (cells, wraps)]
        self.orders = frozen(np.column_stack([firsts[0], slots, firsts[1], wraps]).astype(np.int64))
        self.cell_count = sum(cells)
        self.wrap_count = sum(wraps)
        self.wraps: list[int] = []

    def cells(self, pieces: Iterator[tuple[int, Array]]) -> Iterator[Array]:
        order, piece = next(pieces)
        for current, next_slots in enumerate([*self._slots[1:], 0], 1):
            done = last_low = 0
            while order == current:
                if next_slots > LOW_BITS and len(piece):
                    lows = np.concatenate([[last_low], piece[:, SUCCESSORS]])
                    self.wraps += (done + np.flatnonzero(lows[1:] < lows[:-1])).tolist()
                    last_low = lows[-1]
                done += len(piece)
                yield piece.reshape(-1)
                order, piece = next(pieces, (0, piece))
            if next_slots & LOW_BITS < last_low:
                self.wraps.append(done)
            sentinel = np.array([0, 0, 0, next_slots & LOW_BITS], np.uint32)
            yield sentinel[: slot_width(current, len(self._slots))]


def pack(rows: NgramRows, threads: int) -> Trie:
    """Rows that are in files give a trie that is in one too."""
    packer = Packer(rows, threads)
    assembly = Assembly(packer.slots)
    if isinstance(rows, Columns):
        spool = Spool(np.uint32, rows.folder)
        for piece in assembly.cells(packer.pieces()):
            spool.append(piece)
        cells = spool.mapped()
    else:
        cells, done = np.empty(assembly.cell_count, np.uint32), 0
        for piece in assembly.cells(packer.pieces()):
            cells[done : done + len(piece)] = piece
            done += len(piece)
    return Trie(frozen(cells), assembly.orders, frozen(np.array(assembly.wraps, np.int64)))
