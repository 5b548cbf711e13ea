"""Build sorted rows from unsorted n-grams with values, one order after another.

An order's n-grams, and their suffixes, are joined to the order below. Any prefix or suffix that is
not found is added there, by building that order again, and then the join is repeated.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from smoothgram.rows.buckets import Buckets, Partitioned
from smoothgram.rows.index import ABSENT
from smoothgram.rows.joining import Join, Joined
from smoothgram.rows.keys import ROWS_A_RUN
from smoothgram.rows.packed import VALUE_PACKING, Packing
from smoothgram.rows.sorting import Combine, sort_bucket
from smoothgram.rows.storage import Storage, Stored
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.memory import ReusedSlabs, release_freed_memory
from smoothgram.runtime.threads import ordered_map, slices

_NONE = np.zeros(0, np.uint32)


class OrderRows(NamedTuple):
    """One order's rows, ascending by word ids. All but `keys` are uint32."""

    keys: Stored  # int64 (rows, limbs), packed. Empty at the top order, where none is looked up
    words: Stored  # the last of each row
    values: list[Stored]  # a column for each field
    successors: Stored = _NONE  # how many each row has, once the next order is built


class UnsortedOrder:
    """Takes one order's n-grams, in batches."""

    def __init__(
        self, order: int, fields: int, packing: Packing, join: Join, slabs: ReusedSlabs
    ) -> None:
        self.order, self.fields, self.join, self._packing = order, fields, join, packing
        self.slabs = slabs
        self.lacks_prefixes = False  # known once the order is finished
        self.sides = [
            join.buckets(packing.limbs(order) + 1, slabs)
        ]  # the n-grams, and their suffixes
        if order > 2:  # every word has a row
            self.sides.append(join.buckets(packing.limbs(order - 1), slabs))

    def partition(self, words: Array, values: Array, is_new: bool = True) -> list[Partitioned]:
        """Both are uint32, with a column for each n-gram. Any thread may call this.

        An n-gram that is not new is known to have its suffix.
        """
        columns = self._packing.pack(words, spare_rows=1)
        VALUE_PACKING.pack_into(values, columns[-1:])
        batch = [self.sides[0].partition(columns)]
        if is_new and self.order > 2:
            batch.append(self.sides[1].partition(self._packing.pack(words[1:])))
        return batch

    def add(self, batch: list[Partitioned]) -> None:
        for side, partitioned in zip(self.sides, batch, strict=False):
            side.add(partitioned)


class RowBuilder:
    """For each order from 2 up: `start_order`, add n-grams to what it gives, `finish_order`.

    After each, every prefix and suffix of a row in `orders` is a row too. Values are uint32 of
    shape (fields, n-grams), with one field or two. What their bits mean is the caller's business.
    """

    def __init__(
        self, unigram_values: Array, filler: Array, storage: Storage, threads: int
    ) -> None:
        """Field i of a prefix or suffix that was missing gets the value `filler[i]`."""
        words = np.arange(unigram_values.shape[1], dtype=np.uint32)
        self.packing, self.storage, self.threads = Packing.of(len(words)), storage, threads
        keys = self.packing.pack(words[None]).reshape(-1, 1)
        values = list(map(storage.kept, unigram_values))
        self.orders = [OrderRows(storage.kept(keys), storage.kept(words), values)]
        self.grown_orders: set[int] = set()  # those that have rows with the filler
        self._filler, self._slabs = filler, ReusedSlabs()

    def join_to(self, order: int, expected_records: int) -> Join:
        keys, mask = self.orders[order - 1].keys, self.packing.last_limb_mask(order)
        return Join.even(keys, mask, expected_records, self.storage, self.threads)

    def start_order(self, expected_rows: int, fields: int) -> UnsortedOrder:
        below, slabs, self._slabs = len(self.orders), self._slabs, ReusedSlabs()
        join = self.join_to(below, expected_rows)
        return UnsortedOrder(below + 1, fields, self.packing, join, slabs)

    def finish_order(self, ngrams: UnsortedOrder, combine: Combine, is_top: bool = False) -> None:
        """`combine` makes one row of an n-gram that came more than once."""
        join, sides = ngrams.join, ngrams.sides
        while (missing := self._sort(ngrams, join, sides, combine, is_top)).size:
            self._add_to_last_order(missing)
            keys = self.orders[-1].keys
            join, sides = join.moved(keys, join.splitters, slice(0, len(keys))), sides[:1]
        ngrams.sides.clear()
        ngrams.slabs.rewind()
        self._slabs = ReusedSlabs() if is_top else ngrams.slabs
        if self.storage.folder:
            release_freed_memory()

    def _sort(
        self,
        ngrams: UnsortedOrder,
        join: Join,
        sides: list[Buckets],
        combine: Combine,
        is_top: bool,
    ) -> Buckets:
        """Append the order to `orders`, or else give the keys that the order below lacks."""
        order, size, lower = ngrams.order, sides[0].size, self.orders[-1]
        missing = Buckets(join.splitters[:0], self.packing.limbs(order - 1), self.storage, 1)
        key_type = np.dtype((np.int64, (self.packing.limbs(order),)))
        keys = self.storage.column(key_type, 0 if is_top else size)
        columns = [self.storage.column(np.uint32, size) for _ in range(1 + ngrams.fields)]
        successors = self.storage.column(np.uint32, len(lower.words))

        def store(joined: Joined) -> tuple[int, int]:
            for side, (records, rows) in enumerate(joined.sides):
                if rows.min(initial=0) == ABSENT:
                    missing.add(missing.partition(join.masked(records[rows == ABSENT]).T.copy()))
                    if side == 0:
                        ngrams.lacks_prefixes = True
            if missing.size:
                return 0, 0
            contexts, start = joined.rows.stop - joined.rows.start, joined.records_before
            bucket = sort_bucket(
                joined.sides[0], contexts, self.packing, order, ngrams.fields, combine
            )
            written = slice(start, start + len(bucket.words))
            for column, piece in zip(columns, [bucket.words, *bucket.values], strict=True):
                column[written] = piece
            if not is_top:
                keys[written] = bucket.keys
            successors[joined.rows] = bucket.successors
            return written.start, written.stop

        ranges = sorted(join.run(sides, store))
        if missing.size:
            return missing
        if sum(stop - start for start, stop in ranges) < size:  # repeats have left gaps
            columns = [self._joined(column, np.dtype(np.uint32), ranges) for column in columns]
            keys = keys if is_top else self._joined(keys, key_type, ranges)
        self.orders[-1] = lower._replace(successors=successors)
        self.orders.append(OrderRows(keys, columns[0], columns[1:]))
        return missing

    def _joined(self, column: Stored, dtype: np.dtype, ranges: list[tuple[int, int]]) -> Stored:
        joined, done = self.storage.column(dtype, sum(stop - start for start, stop in ranges)), 0
        for start, stop in ranges:
            joined[done : done + stop - start] = column[start:stop]
            done += stop - start
        return joined

    def _add_to_last_order(self, missing: Buckets) -> None:
        order, old = len(self.orders), self.orders.pop()
        self.grown_orders.add(order)
        ngrams = self.start_order(len(old.words) + missing.size, len(old.values))

        def old_batches() -> Iterator[tuple[Array, Array, bool]]:
            for rows in slices(len(old.words), ROWS_A_RUN):
                yield old.keys[rows], np.stack([field[rows] for field in old.values]), False

        def new_batches() -> Iterator[tuple[Array, Array, bool]]:
            missing.seal()
            for keys in missing.chunks(0):
                yield keys, np.repeat(self._filler[: ngrams.fields, None], len(keys), axis=1), True

        def partition(batch: tuple[Array, Array, bool]) -> list[Partitioned]:
            return ngrams.partition(self.packing.unpack(batch[0], order), *batch[1:])

        for batch in ordered_map(partition, chain(old_batches(), new_batches()), self.threads):
            ngrams.add(batch)
        self.finish_order(ngrams, first_of_repeats)


def first_of_repeats(values: Array, starts: Array, _example: Array) -> Array:
    """A `Combine` that keeps the values which came first."""
    return values.take(starts, axis=1)
