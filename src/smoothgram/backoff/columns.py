"""A model's rows as columns that are read a run at a time, from files or from a layout."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from smoothgram.backoff.listing import Level, Listing, NgramRows, WordReader
from smoothgram.jit.kernel import kernel
from smoothgram.rows.keys import MAX_ROWS, ROWS_A_RUN
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.files import FileName
from smoothgram.runtime.memory import Spool
from smoothgram.runtime.scratch import Column as Column
from smoothgram.runtime.threads import run_all, slices

_CONTEXTS_A_BLOCK = 1 << 12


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

    def __reduce__(self) -> tuple[object, ...]:
        return Columns, (self.orders, self.folder)  # a worker has no workers

    @property
    def sizes(self) -> list[int]:
        return [len(order.words) for order in self.orders]

    def context_runs(self, order: int, threads: int) -> list[tuple[slice, slice]]:
        blocks = slices(self.sizes[order - 2], 4 * ROWS_A_RUN)
        runs, first_row = [], 0
        for found in self.map_runs(partial(self._whole_contexts, order - 1), blocks, threads):
            for contexts, size in found:
                runs.append((contexts, slice(first_row, first_row + size)))
                first_row += size
        return runs

    def _whole_contexts(self, order: int, block: slice) -> list[tuple[slice, int]]:
        runs = whole_contexts(self.successor_counts(order, block), ROWS_A_RUN)
        return [(_shifted(contexts, block), size) for contexts, size in runs]

    def last_words(self, order: int, rows: slice) -> Array:
        return self.orders[order - 1].words[rows]

    def run_keys(self, order: int, contexts: slice, rows: slice) -> Array:
        words = self.last_words(order, rows)
        if order == 1:
            return words.astype(np.int64)
        keys = _prefixes(self.successor_counts(order - 1, contexts), 0, len(words))
        keys <<= 32
        keys |= words
        return keys

    def values(self, order: int, rows: slice) -> tuple[Array, Array]:
        return self.orders[order - 1].log10s[rows], self.orders[order - 1].backoffs[rows]

    def successor_counts(self, order: int, rows: slice) -> Array:
        return self.orders[order - 1].successors[rows]

    def word_reader(self, threads: int) -> WordReader:
        first_rows = []
        for order, size in enumerate(self.sizes[:-1], 1):
            runs = slices(size, 64 * _CONTEXTS_A_BLOCK)
            sums = self.map_runs(partial(self._block_sums, order), runs, threads)
            first_rows.append(np.cumsum(np.concatenate([[0], *sums]), dtype=np.int64))
        return partial(self._words, first_rows)

    def _block_sums(self, order: int, rows: slice) -> Array:
        counts = self.successor_counts(order, rows)
        return np.add.reduceat(counts, range(0, len(counts), _CONTEXTS_A_BLOCK), dtype=np.int64)

    def _words(self, first_rows: list[Array], order: int, rows: slice) -> Array:
        """`first_rows[order - 2][i]` is the first successor of the i-th block of contexts."""
        size = rows.stop - rows.start
        if order == 1:
            return self.last_words(1, rows)[None]
        starts = first_rows[order - 2]
        low, high = starts.searchsorted([rows.start, rows.stop - 1], "right").tolist()
        contexts = slice((low - 1) * _CONTEXTS_A_BLOCK, high * _CONTEXTS_A_BLOCK)
        if contexts.stop - contexts.start > 4 * ROWS_A_RUN:  # few of them have successors
            halves = [_shifted(half, rows) for half in slices(size, (size + 1) // 2)]
            return np.hstack([self._words(first_rows, order, half) for half in halves])
        counts = self.successor_counts(order - 1, contexts)
        prefixes = _prefixes(counts, rows.start - int(starts[low - 1]), size)
        used = slice(int(prefixes[0]), int(prefixes[-1]) + 1)
        lower = self._words(first_rows, order - 1, _shifted(used, contexts))
        words = np.empty((order, size), np.uint32)
        lower.take(prefixes - used.start, axis=1, out=words[:-1], mode="clip")
        words[-1] = self.last_words(order, rows)
        return words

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


def _prefixes(sizes: Array, skipped: int, rows: int) -> Array:
    """Context i has the next `sizes[i]` rows. The int64 context of `rows` rows after `skipped`."""
    prefixes = np.zeros(rows + 1, np.int64)
    _fill_prefixes(sizes, skipped, prefixes)
    return prefixes[:-1]


@kernel
def _fill_prefixes(sizes: Array, skipped: int, prefixes: Array) -> None:
    """Mark each context's first row, and then fill the gaps. The last entry is scratch."""
    row = -skipped
    for context in range(len(sizes)):
        prefixes[unsigned(min(max(row, 0), len(prefixes) - 1))] = context
        row += signed(sizes[context])
    latest = 0
    for at in range(len(prefixes)):
        prefixes[at] = latest = max(latest, prefixes[at])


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
