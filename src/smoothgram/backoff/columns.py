"""A model's rows as columns that are read a run at a time, from files or from a layout."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from smoothgram.backoff.listing import Level, Listing, NgramRows, SpelledRun
from smoothgram.jit.kernel import kernel
from smoothgram.rows.keys import MAX_ROWS, ROWS_A_RUN, make_keys
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.files import FileName
from smoothgram.runtime.memory import Spool
from smoothgram.runtime.threads import run_all, slices


class Column(Protocol):
    """A `Spool`, or one field of a layout."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


Kind = TypeVar("Kind", bound=Column, covariant=True)


class OrderColumns(NamedTuple, Generic[Kind]):
    """In the order of `rows/keys.py`. The last two stay empty at the top order."""

    words: Kind  # uint32: each row's last word
    log10s: Kind  # float32
    backoffs: Kind  # float32
    successors: Kind  # uint32: how many each row has

    @staticmethod
    def empty(folder: FileName | None) -> "OrderColumns[Spool]":
        dtypes = (np.uint32, np.float32, np.float32, np.uint32)
        return OrderColumns(*(Spool(dtype, folder) for dtype in dtypes))


class Columns(NgramRows):
    """A row's prefix is not stored, but follows from the successor counts of the order below.

    So an order can have more than the 2^31 rows that a key's prefix can number.
    """

    def __init__(self, orders: Sequence[OrderColumns[Column]], folder: FileName | None) -> None:
        self.orders, self.folder = orders, folder

    @property
    def sizes(self) -> list[int]:
        return [len(order.words) for order in self.orders]

    def context_runs(self, order: int) -> list[tuple[slice, slice]]:
        runs, first_row = [], 0
        for block in slices(self.sizes[order - 2], ROWS_A_RUN):
            for contexts, size in whole_contexts(
                self.successor_counts(order - 1, block), ROWS_A_RUN
            ):
                runs.append((_shifted(contexts, block), slice(first_row, first_row + size)))
                first_row += size
        return runs

    def run_keys(self, order: int, contexts: slice, rows: slice) -> Array:
        words = self.last_words(order, rows)
        if order == 1:
            return words.astype(np.int64)
        counts = self.successor_counts(order - 1, contexts)
        return make_keys(np.repeat(np.arange(len(counts), dtype=np.uint32), counts), words)

    def last_words(self, order: int, rows: slice) -> Array:
        return self.orders[order - 1].words[rows]

    def values(self, order: int, rows: slice) -> tuple[Array, Array]:
        return self.orders[order - 1].log10s[rows], self.orders[order - 1].backoffs[rows]

    def successor_counts(self, order: int, rows: slice) -> Array:
        return self.orders[order - 1].successors[rows]

    def spelled(self, order: int, cut: Callable[[int], list[slice]]) -> Iterator[SpelledRun]:
        for rows, words in self._ngrams(order):
            for part in cut(words.shape[1]):
                yield _shifted(part, rows), partial(np.ascontiguousarray, words[:, part])

    def _ngrams(self, order: int) -> Iterator[tuple[slice, Array]]:
        """Runs of rows and their words: each context's words are repeated for its successors."""
        words, first_row = self.orders[order - 1].words, 0
        if order == 1:
            yield from ((rows, words[rows][None]) for rows in slices(len(words), ROWS_A_RUN))
            return
        for block, block_words in self._ngrams(order - 1):
            counts = self.successor_counts(order - 1, block)
            for contexts, size in whole_contexts(counts, ROWS_A_RUN):
                rows, first_row = slice(first_row, first_row + size), first_row + size
                prefixes = np.repeat(block_words[:, contexts], counts[contexts], axis=1)
                yield rows, np.vstack([prefixes, words[rows]])

    def in_memory(self, threads: int) -> Listing:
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


def _shifted(part: slice, whole: slice) -> slice:
    """The rows that are `part` of `whole`."""
    return slice(whole.start + part.start, min(whole.start + part.stop, whole.stop))


def damaged_table() -> SmoothgramError:
    return SmoothgramError("the model's n-grams are damaged; copy or train it again")


@kernel
def _fill_keys(sizes: Array, words: Array, keys: Array) -> bool:
    """Context i has the next `sizes[i]` of `words`. Returns whether the int64 keys ascend."""
    row, ascends = 0, True
    for context in range(len(sizes)):
        for successor in range(signed(sizes[context])):
            keys[unsigned(row)] = context << 32 | words[unsigned(row)]
            ascends &= successor == 0 or words[unsigned(row)] > words[unsigned(row - 1)]
            row += 1
    return ascends


def whole_contexts(sizes: Array, rows: int) -> Iterator[tuple[slice, int]]:
    """Cut contexts, of `sizes` successors each, into runs of about `rows` successors.

    Yields each run's contexts and its exact number of successors.
    """
    ends, start, done = np.cumsum(sizes, dtype=np.int64), 0, 0
    while start < len(sizes):
        stop = max(int(ends.searchsorted(done + rows, "right")), start + 1)
        yield slice(start, stop), int(ends[stop - 1]) - done
        start, done = stop, int(ends[stop - 1])
