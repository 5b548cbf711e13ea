"""Deal n-grams into buckets as they come, and collect each bucket later."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from smoothgram.jit.intrinsics import address_of, array_at, prefetch
from smoothgram.jit.kernel import kernel
from smoothgram.rows.cuts import Cuts
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.memory import Slabs
from smoothgram.runtime.threads import run_all, slices

Result = TypeVar("Result")

_BUCKETS_A_SHELF = 1 << 6
_CELLS_A_LINE, _CELLS_AHEAD = 16, 512  # of the cache, and to prefetch


class Dealt(NamedTuple):
    cells: Array  # uint32: for each n-gram a row of its words and its values, in order of bucket
    edges: Array  # uint32: the row at which each bucket starts, and the last ends


class _Shelf(NamedTuple):
    """Some buckets, whose memory is freed together."""

    buckets: slice
    slabs: Slabs
    pieces: list[Array]


class Buckets:
    def __init__(self, cuts: Cuts) -> None:
        self.cuts = cuts
        runs = slices(cuts.buckets, _BUCKETS_A_SHELF)
        self._shelves = [_Shelf(run, Slabs(), []) for run in runs]
        self._edges: list[Array] = []
        self.size = 0

    def deal(self, words: Array, values: Array) -> Dealt:
        """Both are uint32, with an n-gram a column. Any thread may call this."""
        cells = np.empty((words.shape[1], len(words) + len(values)), np.uint32)
        edges, places = (
            np.zeros(self.cuts.buckets + 2, np.uint32),
            np.empty(len(cells), np.int64),
        )
        _deal(self.cuts, words, values, edges, places, cells)
        return Dealt(cells, edges[:-1])

    def add(self, dealt: Dealt) -> None:
        for buckets, slabs, pieces in self._shelves:
            rows = slice(dealt.edges[buckets.start], dealt.edges[buckets.stop])
            pieces.append(slabs.copy(dealt.cells[rows]))
        self._edges.append(dealt.edges)
        self.size += len(dealt.cells)

    def drain(self, work: Callable[[int, int, Array], Result], threads: int) -> list[Result]:
        """In order, `work(bucket, n-grams before it, its cells with an n-gram a column)`."""
        results = []
        while self._edges and self._shelves:
            results += self._drain_shelf(self._shelves.pop(0), work, threads)
        return results

    def _drain_shelf(
        self, shelf: _Shelf, work: Callable[[int, int, Array], Result], threads: int
    ) -> list[Result]:
        first, end = shelf.buckets.start, shelf.buckets.stop
        edges = np.stack([own[first : end + 1] for own in self._edges], axis=1)
        rows_before = edges.sum(axis=1, dtype=np.int64)
        edges -= edges[0].copy()
        addresses = np.array([piece.ctypes.data for piece in shelf.pieces], np.int64)
        sizes = np.diff(rows_before)

        def collect(at: int) -> Result:
            columns = np.empty((shelf.pieces[0].shape[1], sizes[at]), np.uint32)
            _collect(addresses, edges[at], edges[at + 1], columns)
            return work(first + at, int(rows_before[at]), columns)

        largest_first = np.argsort(-sizes)  # so that the threads finish together
        results = run_all(collect, largest_first.tolist(), threads)
        return [results[at] for at in np.argsort(largest_first)]


@kernel
def _deal(
    cuts: Cuts, words: Array, values: Array, edges: Array, places: Array, cells: Array
) -> None:
    """`edges` starts as zeros, and has an entry to spare. `places` is scratch."""
    firsts, seconds, width = words[0], words[1], cells.shape[1]
    for column in range(len(places)):
        bucket = cuts.bucket(firsts[column], seconds[column])
        places[column] = bucket + 1
        edges[unsigned(bucket + 2)] += 1
    for bucket in range(1, len(edges)):
        edges[bucket] += edges[bucket - 1]
    for column in range(len(places)):
        cursor = unsigned(places[column])
        places[column] = edges[cursor] * width
        edges[cursor] += 1
    for field in range(width):
        source = words[field] if field < len(words) else values[field - len(words)]
        target = array_at(address_of(cells), cells.size, np.uint32)[field:]
        for column in range(len(places)):
            target[unsigned(places[column])] = source[column]


@kernel
def _collect(addresses: Array, starts: Array, ends: Array, columns: Array) -> None:
    """Copy some rows of each piece's cells, which lie at `addresses`, into `columns`."""
    width, done = len(columns), 0
    for piece in range(len(addresses)):
        ahead = min(piece + 2, len(addresses) - 1)
        later = array_at(addresses[ahead] + 4 * width * starts[ahead], 0, np.uint32)
        size = signed(ends[ahead] - starts[ahead]) * width
        for cell in range(0, min(size, _CELLS_AHEAD), _CELLS_A_LINE):
            prefetch(later, cell)
        count = signed(ends[piece] - starts[piece])
        cells = array_at(addresses[piece] + 4 * width * starts[piece], count * width, np.uint32)
        for field in range(width):
            column = columns[field, done:]
            for row in range(count):
                column[row] = cells[unsigned(row * width + field)]
        done += count
