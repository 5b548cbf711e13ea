"""Partition batches of n-grams into buckets as they arrive, and collect each bucket afterwards.

An n-gram travels as a record of uint32 fields: its word ids, and then its values.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from smoothgram.jit.intrinsics import address_of, array_at, prefetch
from smoothgram.jit.kernel import kernel
from smoothgram.rows.splitters import Splitters
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.memory import Slabs
from smoothgram.runtime.threads import run_all, slices

Result = TypeVar("Result")

_BUCKETS_PER_ARENA = 1 << 6
_FIELDS_PER_CACHE_LINE, _FIELDS_TO_PREFETCH = 16, 512


class Partitioned(NamedTuple):
    """One batch. Bucket b has `records[offsets[b] : offsets[b + 1]]`, in order of arrival."""

    records: Array  # uint32, (n-grams, fields)
    offsets: Array  # uint32


class _Arena(NamedTuple):
    """The memory of some neighbouring buckets, which is freed as soon as they are collected."""

    buckets: slice
    slabs: Slabs
    batches: list[Array]  # each batch's records for these buckets


class Buckets:
    def __init__(self, splitters: Splitters) -> None:
        self.splitters = splitters
        ranges = slices(splitters.buckets, _BUCKETS_PER_ARENA)
        self._arenas = [_Arena(buckets, Slabs(), []) for buckets in ranges]
        self._offsets: list[Array] = []  # of each batch
        self.size = 0

    def partition(self, words: Array, values: Array) -> Partitioned:
        """Both are uint32, with a column for each n-gram. Any thread may call this."""
        records = np.empty((words.shape[1], len(words) + len(values)), np.uint32)
        offsets = np.zeros(self.splitters.buckets + 2, np.uint32)
        _partition(
            self.splitters, words, values, offsets, np.empty(len(records), np.int64), records
        )
        return Partitioned(records, offsets[:-1])

    def add(self, batch: Partitioned) -> None:
        for buckets, slabs, batches in self._arenas:
            rows = slice(batch.offsets[buckets.start], batch.offsets[buckets.stop])
            batches.append(slabs.copy(batch.records[rows]))
        self._offsets.append(batch.offsets)
        self.size += len(batch.records)

    def drain(self, work: Callable[[int, int, Array], Result], threads: int) -> list[Result]:
        """`work(bucket, first_row, columns)` for each bucket, with the results in bucket order.

        `first_row` counts the n-grams of earlier buckets. `columns` is (fields, n-grams).
        """
        results = []
        while self._offsets and self._arenas:
            results += self._drain_arena(self._arenas.pop(0), work, threads)
        return results

    def _drain_arena(
        self, arena: _Arena, work: Callable[[int, int, Array], Result], threads: int
    ) -> list[Result]:
        first, end = arena.buckets.start, arena.buckets.stop
        # offsets[b, i] is where the arena's bucket b starts in batch i.
        offsets = np.stack([of_batch[first : end + 1] for of_batch in self._offsets], axis=1)
        first_rows = offsets.sum(axis=1, dtype=np.int64)
        offsets -= offsets[0].copy()  # from the whole batch to the arena's part of it
        addresses = np.array([records.ctypes.data for records in arena.batches], np.int64)
        sizes = np.diff(first_rows)

        def collect(bucket: int) -> Result:
            columns = np.empty((arena.batches[0].shape[1], sizes[bucket]), np.uint32)
            _collect(addresses, offsets[bucket], offsets[bucket + 1], columns)
            return work(first + bucket, int(first_rows[bucket]), columns)

        largest_first = np.argsort(-sizes)  # so that the threads finish together
        results = run_all(collect, largest_first.tolist(), threads)
        return [results[at] for at in np.argsort(largest_first)]


@kernel
def _partition(
    splitters: Splitters,
    words: Array,
    values: Array,
    offsets: Array,
    scratch: Array,
    records: Array,
) -> None:
    """A stable counting sort by bucket, which fills `offsets` (zeros at first) and `records`.

    Bucket b is counted in `offsets[b + 2]`, so after the running sum `offsets[b + 1]` is its start.
    That is its write cursor, which stops at the start of bucket b + 1, as `Partitioned` needs.
    """
    firsts, seconds, width = words[0], words[1], records.shape[1]
    cursors = destinations = scratch  # an n-gram's cursor gives way to its destination
    for ngram in range(len(cursors)):
        bucket = splitters.bucket(firsts[ngram], seconds[ngram])
        cursors[ngram] = bucket + 1
        offsets[unsigned(bucket + 2)] += 1
    for bucket in range(1, len(offsets)):
        offsets[bucket] += offsets[bucket - 1]
    for ngram in range(len(cursors)):
        cursor = unsigned(cursors[ngram])
        destinations[ngram] = offsets[cursor] * width
        offsets[cursor] += 1
    flat_records = array_at(address_of(records), records.size, np.uint32)
    for field in range(width):
        source = words[field] if field < len(words) else values[field - len(words)]
        target = flat_records[field:]
        for ngram in range(len(destinations)):
            target[unsigned(destinations[ngram])] = source[ngram]


@kernel
def _collect(addresses: Array, starts: Array, ends: Array, columns: Array) -> None:
    """Transpose records `starts[i]:ends[i]` of each batch i, at `addresses[i]`, into `columns`."""
    width, record_bytes, filled = len(columns), 4 * len(columns), 0
    for batch in range(len(addresses)):
        ahead = min(batch + 2, len(addresses) - 1)
        upcoming = array_at(addresses[ahead] + record_bytes * starts[ahead], 0, np.uint32)
        upcoming_fields = signed(ends[ahead] - starts[ahead]) * width
        for at in range(0, min(upcoming_fields, _FIELDS_TO_PREFETCH), _FIELDS_PER_CACHE_LINE):
            prefetch(upcoming, at)
        count = signed(ends[batch] - starts[batch])
        records = array_at(
            addresses[batch] + record_bytes * starts[batch], count * width, np.uint32
        )
        for field in range(width):
            target = columns[field, filled:]
            for record in range(count):
                target[record] = records[unsigned(record * width + field)]
        filled += count
