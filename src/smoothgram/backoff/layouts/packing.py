"""Lay rows out as a trie, in parts that do not depend on each other."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.columns import Columns, Run
from smoothgram.backoff.layouts.slots import Rows, fill_slots, slots_for_counts, slots_for_keys
from smoothgram.backoff.layouts.trie import LOW_BITS, SUCCESSORS, Trie, slot_width
from smoothgram.backoff.listing import Listing
from smoothgram.rows.keys import context_runs, count_successors, first_successor, make_keys
from smoothgram.runtime.arrays import Array, frozen
from smoothgram.runtime.memory import Spool
from smoothgram.runtime.threads import ordered_map, run_all, slices

_NONE = np.zeros(0, np.uint32)


class Part(NamedTuple):
    """Whole contexts of one order, and the rows of the next order that follow those rows."""

    order: int
    rows: slice
    next_rows: slice
    next_slots: int


class Packer:
    """Measures a listing's parts, so that each can be laid out alone. It serves once."""

    def __init__(self, listing: Listing, threads: int) -> None:
        self._levels, self._threads = dict(enumerate(listing.levels, 1)), threads
        runs = [(1, slice(0, len(listing.levels[0].keys)))]
        for order, (lower, level) in enumerate(
            zip(listing.levels, listing.levels[1:], strict=False), 2
        ):
            runs += [(order, rows) for _, rows in context_runs(level.keys, len(lower.keys))]
        self.parts = run_all(lambda run: self._measure(*run), runs, threads)
        self.slots = listing.sizes[:1] + [
            sum(part.next_slots for part in self.parts if part.order == order)
            for order in range(1, len(listing.levels))
        ]

    def _measure(self, order: int, rows: slice) -> Part:
        if order == len(self._levels):
            return Part(order, rows, slice(0, 0), 0)
        next_keys = self._levels[order + 1].keys
        after = slice(first_successor(next_keys, rows.start), first_successor(next_keys, rows.stop))
        return Part(order, rows, after, slots_for_keys(next_keys[after]))

    def pieces(self) -> Iterator[tuple[int, Array]]:
        """All slots front to back, without each order's extra one, and the order of each piece."""

        def placed() -> Iterator[tuple[Part, int]]:
            for _, parts in groupby(self.parts, lambda part: part.order):
                next_slot = 0
                for part in parts:
                    yield part, next_slot
                    next_slot += part.next_slots

        for order, cells in ordered_map(lambda pair: self._lay_out(*pair), placed(), self._threads):
            self._levels.pop(order - 1, None)  # its memory may then hold the rest of the file
            yield order, cells

    def _lay_out(self, part: Part, next_slot: int) -> tuple[int, Array]:
        keys, log10s, backoffs = self._levels[part.order]
        rows = Rows(keys[part.rows], log10s[part.rows].view(np.uint32), _NONE, _NONE)
        if backoffs is not None:
            successors = count_successors(
                self._levels[part.order + 1].keys[part.next_rows], part.rows
            )
            rows = rows._replace(
                backoffs=backoffs[part.rows].view(np.uint32), successors=successors
            )
        return fill_slots(part.order, rows, self.slots[0], next_slot)


class ColumnPacker:
    """As `Packer`, for rows that are in files."""

    def __init__(self, columns: Columns, threads: int) -> None:
        self._columns, self._threads = columns, threads
        self.slots = columns.sizes[:1] + [
            sum(slots_for_counts(order.successors[run]) for run in slices(len(order.successors)))
            for order in columns.orders[:-1]
        ]

    def pieces(self) -> Iterator[tuple[int, Array]]:
        def lay_out(order: int, run: Run, successors: Array, next_slot: int) -> tuple[int, Array]:
            words, log10s, backoffs, _ = self._columns.orders[order - 1]
            bits = log10s[run.rows].view(np.uint32), backoffs[run.rows].view(np.uint32)
            rows = Rows(make_keys(run.prefixes, words[run.rows]), *bits, successors)
            return fill_slots(order, rows, self.slots[0], next_slot)

        def placed() -> Iterator[tuple[int, Run, Array, int]]:
            for order, columns in enumerate(self._columns.orders, 1):
                next_slot = 0
                for run in self._columns.runs(order):
                    successors = columns.successors[run.rows]
                    yield order, run, successors, next_slot
                    next_slot += slots_for_counts(successors)

        return ordered_map(lambda task: lay_out(*task), placed(), self._threads)


def packer_for(rows: Listing | Columns, threads: int) -> Packer | ColumnPacker:
    return Packer(rows, threads) if isinstance(rows, Listing) else ColumnPacker(rows, threads)


class Assembly:
    """Turns the pieces of every order into a trie's cells, and notes its wraps on the way."""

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
            extra = np.array([0, 0, 0, next_slots & LOW_BITS], np.uint32)
            yield extra[: slot_width(current, len(self._slots))]


def pack(rows: Listing | Columns, threads: int) -> Trie:
    """Rows that are in files give a trie that is in one too."""
    packer = packer_for(rows, threads)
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
