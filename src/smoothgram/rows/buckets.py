"""Turn n-grams, given in any order, into one order's sorted rows.

An n-gram shares its first word with its prefix. So n-grams are dealt into buckets by that word,
and each bucket finds its prefixes among a few rows, and is sorted, without leaving the cache.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from smoothgram.rows.index import ABSENT, RowIndex
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.intrinsics import array_at, prefetch
from smoothgram.runtime.jit import kernel
from smoothgram.runtime.memory import Slabs
from smoothgram.runtime.threads import run_all

Result = TypeVar("Result")

_ROWS_A_BUCKET = 1 << 15
_MOST_BUCKETS = 1 << 10
_CELLS_A_LINE = 16  # of the cache


class Dealt(NamedTuple):
    cells: Array  # uint32: for each n-gram a row of its words and its values, in order of bucket
    edges: Array  # uint32: the row at which each bucket starts, and the last ends


class Bucket(NamedTuple):
    first_row: int  # how many n-grams the buckets before it were dealt
    keys: Array  # ascending, and repeated if an n-gram was
    values: Array  # uint32, a column for each key
    orphans: Array  # the words and values of each n-gram whose prefix is no row, as a column


class RowSorter:
    def __init__(self, keys_by_order: Sequence[Array], expected_rows: int) -> None:
        """`keys_by_order` are the orders below. `expected_rows` affects only the speed."""
        self._lower, self._words = list(keys_by_order), len(keys_by_order[0])
        buckets = min(expected_rows // _ROWS_A_BUCKET + 1, _MOST_BUCKETS)
        self._shift = ((self._words - 1) // buckets).bit_length()
        self._buckets = (self._words - 1 >> self._shift) + 1
        self._slabs = Slabs()

    def deal(self, words: Array, values: Array) -> Dealt:
        """Both are uint32, with an n-gram a column. Any thread may call this."""
        cells = self._slabs.empty((words.shape[1], len(words) + len(values)), np.uint32)
        edges = np.zeros(self._buckets + 2, np.uint32)
        _deal(words, values, self._shift, edges, cells)
        return Dealt(cells, edges[:-1])

    def map(
        self, work: Callable[[Bucket], Result], pieces: Sequence[Dealt], threads: int
    ) -> list[Result]:
        """What `work` makes of each bucket, in order."""
        if not pieces:
            return []
        addresses = np.array([piece.cells.ctypes.data for piece in pieces], np.int64)
        edges = np.stack([piece.edges for piece in pieces], axis=1)
        first_rows = edges.sum(axis=1, dtype=np.int64).tolist()
        lower_edges = [np.minimum(np.arange(self._buckets + 1) << self._shift, self._words)]
        for keys in self._lower[1:]:
            lower_edges.append(keys.searchsorted(lower_edges[-1] << 32))

        def sort_bucket(at: int) -> Result:
            size = first_rows[at + 1] - first_rows[at]
            columns = np.empty((pieces[0].cells.shape[1], size), np.uint32)
            _collect(addresses, edges[at], edges[at + 1], columns)
            lower_rows = [slice(*own[at : at + 2].tolist()) for own in lower_edges]
            return work(Bucket(first_rows[at], *self._sorted(columns, lower_rows)))

        return run_all(sort_bucket, range(self._buckets), threads)

    def _sorted(self, columns: Array, lower_rows: list[slice]) -> tuple[Array, Array, Array]:
        order, prefixes = len(self._lower) + 1, columns[0].view(np.int32)
        for keys, rows, words in zip(self._lower[1:], lower_rows[1:], columns[1:], strict=False):
            prefixes = RowIndex(keys[rows], self._words, 1, rows.start).find(prefixes, words)
        orphans = columns[:, :0].copy()
        if prefixes.min(initial=0) == ABSENT:
            is_lost = prefixes == ABSENT
            orphans, columns = columns.compress(is_lost, 1), columns.compress(~is_lost, 1)
            prefixes = prefixes[~is_lost]
        places = self._ascending(prefixes, columns[order - 1], lower_rows[-1])
        keys, values = np.empty(len(places), np.int64), np.empty_like(columns[order:])
        _rearrange(places, prefixes, columns[order - 1 :], keys, values)
        return keys, values, orphans

    def _ascending(self, prefixes: Array, words: Array, contexts: slice) -> Array:
        """Where the n-grams stand, in order of key."""
        word_bits, place_bits = self._words.bit_length(), len(words).bit_length()
        if (contexts.stop - contexts.start).bit_length() + word_bits + place_bits > 63:
            return np.lexsort((words, prefixes))
        # Sorting numbers that carry their place is several times as fast as an argsort.
        places = np.empty(len(words), np.int64)
        if not _number(prefixes, words, contexts.start, word_bits, place_bits, places):
            places.sort()
        places &= (1 << place_bits) - 1
        return places


@kernel
def _deal(words: Array, values: Array, shift: int, edges: Array, cells: Array) -> None:
    """`edges` starts as zeros, and has an entry to spare."""
    for word in words[0]:
        edges[unsigned((word >> shift) + 2)] += 1
    for bucket in range(1, len(edges)):
        edges[bucket] += edges[bucket - 1]
    for column in range(words.shape[1]):
        bucket = unsigned((words[0, column] >> shift) + 1)
        row = edges[bucket]
        edges[bucket] = row + 1
        for place in range(len(words)):
            cells[row, place] = words[place, column]
        for place in range(len(values)):
            cells[row, unsigned(len(words) + place)] = values[place, column]


@kernel
def _collect(addresses: Array, starts: Array, ends: Array, columns: Array) -> None:
    """Copy some rows of each piece's cells, which lie at `addresses`, into `columns`."""
    width, done = len(columns), 0
    for piece in range(len(addresses)):
        ahead = min(piece + 2, len(addresses) - 1)
        later = array_at(addresses[ahead], 0, np.uint32)
        for cell in range(
            starts[ahead] * width, min(ends[ahead], starts[ahead] + 64) * width, _CELLS_A_LINE
        ):
            prefetch(later, cell)
        first, count = signed(starts[piece]), signed(ends[piece]) - signed(starts[piece])
        cells = array_at(addresses[piece] + 4 * first * width, count * width, np.uint32)
        for place in range(width):
            column = columns[place, done:]
            for row in range(count):
                column[row] = cells[unsigned(row * width + place)]
        done += count


@kernel
def _number(
    prefixes: Array, words: Array, first_prefix: int, word_bits: int, place_bits: int, out: Array
) -> bool:
    """Pack each key with its place. Returns whether they ascend already."""
    for place in range(len(out)):
        key = prefixes[place] - first_prefix << word_bits | words[place]
        out[place] = key << place_bits | place
    descents = 0
    for place in range(len(out) - 1):
        descents += out[place] > out[unsigned(place + 1)]
    return descents == 0


@kernel
def _rearrange(places: Array, prefixes: Array, columns: Array, keys: Array, values: Array) -> None:
    """`columns` has the last words, and then the values."""
    for row in range(len(places)):
        place = unsigned(places[row])
        keys[row] = signed(prefixes[place]) << 32 | columns[0, place]
    for field in range(len(values)):
        for row in range(len(places)):
            values[field, row] = columns[unsigned(field + 1), unsigned(places[row])]
