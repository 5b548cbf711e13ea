"""A model's rows read a run at a time, at any size. Training in shards leaves them so."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from smoothgram.backoff.listing import Level, Listing
from smoothgram.jit.kernel import kernel
from smoothgram.rows.keys import MAX_ROWS
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.files import FileName
from smoothgram.runtime.memory import Spool
from smoothgram.runtime.threads import run_all, slices

ROWS_A_RUN = 1 << 16

Column = Any  # a `Spool`, or anything else that has a length and gives an array for a slice


class OrderColumns(NamedTuple):
    """In the order of `rows/keys.py`. The last two stay empty at the top order."""

    words: Column
    log10s: Column
    backoffs: Column
    successors: Column  # how many each row has

    @classmethod
    def empty(cls, folder: FileName | None) -> "OrderColumns":
        return cls(
            *(Spool(dtype, folder) for dtype in (np.uint32, np.float32, np.float32, np.uint32))
        )


class Run(NamedTuple):
    """The rows that follow some rows of the order below."""

    rows: slice
    contexts: slice
    sizes: Array  # how many follow each context

    @property
    def prefixes(self) -> Array:
        """Counted from the run's first context."""
        return np.repeat(np.arange(len(self.sizes), dtype=np.uint32), self.sizes)


class Columns:
    """No row is ever named by a 32-bit number."""

    def __init__(self, orders: Sequence[OrderColumns], folder: FileName | None) -> None:
        self.orders, self.folder = orders, folder

    @property
    def sizes(self) -> list[int]:
        return [len(order.words) for order in self.orders]

    def runs(self, order: int, contexts: slice | None = None, first_row: int = 0) -> Iterator[Run]:
        """An order in runs of whole contexts: of all, or of some whose rows start at `first_row`.

        Each unigram counts as having a context to itself.
        """
        if order == 1:
            for rows in slices(self.sizes[0], ROWS_A_RUN):
                yield Run(rows, rows, np.ones(rows.stop - rows.start, np.uint32))
            return
        successors = self.orders[order - 2].successors
        contexts = contexts or slice(0, len(successors))
        for start in range(contexts.start, contexts.stop, ROWS_A_RUN):
            sizes = successors[start : min(start + ROWS_A_RUN, contexts.stop)]
            for own, count in whole_contexts(sizes, ROWS_A_RUN):
                at = slice(start + own.start, start + own.stop)
                yield Run(slice(first_row, first_row + count), at, sizes[own])
                first_row += count

    def spelled(self, order: int) -> Iterator[tuple[slice, Array]]:
        """Runs of an order's rows, and their words, an n-gram a column."""
        words = self.orders[order - 1].words
        if order == 1:
            yield from ((rows, words[rows][None]) for rows in slices(len(words), ROWS_A_RUN))
            return
        first_row = 0
        for contexts, earlier in self.spelled(order - 1):
            for run in self.runs(order, contexts, first_row):
                own = earlier[:, run.contexts.start - contexts.start :][:, : len(run.sizes)]
                yield run.rows, np.vstack([np.repeat(own, run.sizes, axis=1), words[run.rows]])
                first_row = run.rows.stop

    def listing(self, threads: int) -> Listing:
        """All rows, in memory."""
        if max(self.sizes) > MAX_ROWS:
            raise SmoothgramError(
                "this needs the model in memory, past the limit of 2^31 n-grams an order"
            )

        def level(at: int) -> Level:
            words, log10s, backoffs, _ = self.orders[at]
            sizes = self.orders[at - 1].successors[:] if at else np.array([len(words)], np.uint32)
            keys = np.empty(len(words), np.int64)
            if not _fill_keys(sizes, words[:], keys):
                raise damaged_table()
            return Level(keys, log10s[:], backoffs[:] if at + 1 < len(self.orders) else None)

        return Listing(run_all(level, range(len(self.orders) - 1, -1, -1), threads)[::-1])


def damaged_table() -> SmoothgramError:
    return SmoothgramError("the model's n-grams are damaged; copy or train it again")


@kernel
def _fill_keys(sizes: Array, words: Array, keys: Array) -> bool:
    """Whether they ascend, as they must."""
    row, ascends = 0, True
    for context in range(len(sizes)):
        for successor in range(signed(sizes[context])):
            keys[unsigned(row)] = context << 32 | words[unsigned(row)]
            ascends &= successor == 0 or words[unsigned(row)] > words[unsigned(row - 1)]
            row += 1
    return ascends


def whole_contexts(sizes: Array, rows: int) -> Iterator[tuple[slice, int]]:
    """Runs of contexts with about `rows` successors, and how many they do have."""
    ends, start, done = np.cumsum(sizes, dtype=np.int64), 0, 0
    while start < len(sizes):
        stop = max(int(ends.searchsorted(done + rows, "right")), start + 1)
        yield slice(start, stop), int(ends[stop - 1]) - done
        start, done = stop, int(ends[stop - 1])
