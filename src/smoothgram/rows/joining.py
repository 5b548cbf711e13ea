"""Find the rows of unsorted records among an order's sorted keys: a partitioned hash join.

The keys are cut into ranges, and the records go to a bucket for each. A range and its bucket fit
in the cache, so neither the keys nor the records need be in memory all at once.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from smoothgram.jit.intrinsics import multiply_low, prefetch, shift_right, stack_array
from smoothgram.jit.kernel import inline, kernel
from smoothgram.rows.buckets import Buckets
from smoothgram.rows.index import ABSENT
from smoothgram.rows.storage import Storage, Stored
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.memory import Slabs
from smoothgram.runtime.threads import ordered_map, run_all

Result = TypeVar("Result")

MAX_BUCKETS = 1 << 10

_ROWS_A_BUCKET = 1 << 16
_SAMPLES_A_BUCKET = 8
_BATCH = 256
_ODD = 0x2545F4914F6CDD1D


class Matches(NamedTuple):
    records: Array  # int64, (records, width), in order of arrival
    rows: Array  # int32: each one's row, counted from the start of the range, or ABSENT


class Joined(NamedTuple):
    """One range of rows, and the records that belong there."""

    rows: slice
    sides: list[Matches]  # one for each `Buckets`
    records_before: int  # how many records the first side has in earlier ranges


class Join(NamedTuple):
    keys: Stored  # int64 (rows, limbs), packed and ascending
    mask: int  # the bits of the last limb that count: a record's key may go on with another word
    splitters: Array  # int64, (ranges - 1, limbs)
    bounds: list[int]  # the first row of each range, and the end of the last
    storage: Storage
    threads: int

    @classmethod
    def even(cls, keys: Stored, mask: int, records: int, storage: Storage, threads: int) -> "Join":
        """With ranges of equal size. `records` is how many to expect, and may be wrong."""
        ranges = min(max(records, len(keys)) // _ROWS_A_BUCKET + 1, MAX_BUCKETS, len(keys) or 1)
        bounds = [len(keys) * at // ranges for at in range(ranges + 1)]
        splitters = np.concatenate([keys[0:0], *(keys[row : row + 1] for row in bounds[1:-1])])
        return cls(keys, mask, splitters, bounds, storage, threads)

    def moved(self, keys: Stored, splitters: Array, rows: slice) -> "Join":
        """A join to some `rows` of other keys, or by other splitters."""

        def first_row(splitter: list[int]) -> int:
            return bisect_left(
                range(rows.stop), splitter, rows.start, key=lambda at: keys[at : at + 1][0].tolist()
            )

        bounds = [rows.start, *map(first_row, splitters.tolist()), rows.stop]
        return self._replace(keys=keys, splitters=splitters, bounds=bounds)

    def buckets(self, width: int, slabs: Slabs | None = None) -> Buckets:
        return Buckets(self.splitters, width, self.storage, self.threads, slabs)

    def masked(self, records: Array) -> Array:
        """The keys that `records` look for."""
        keys = records[:, : self.splitters.shape[1]].copy()
        keys[:, -1] &= self.mask
        return keys

    def run(
        self, sides: Sequence[Buckets], work: Callable[[Joined], Result], records_before: int = 0
    ) -> list[Result]:
        """`work` for every range, on all threads. The results come in no particular order."""
        counts = [side.seal() for side in sides]
        before = (records_before + np.cumsum(counts[0]) - counts[0]).tolist()
        sizes = sum(counts, np.diff(self.bounds))
        ranges = [slice(*pair) for pair in pairwise(self.bounds)]

        def join(bucket: int) -> Result:
            keys = self.keys[ranges[bucket]]
            slots = np.full(2 << (len(keys) * 3 // 2).bit_length(), ABSENT, np.int32)
            _index(keys, slots)
            matches = []
            for side in sides:
                records = side.records(bucket)
                matches.append(Matches(records, np.empty(len(records), np.int32)))
                _find(keys, slots, self.mask, *matches[-1])
            return work(Joined(ranges[bucket], matches, before[bucket]))

        results, ready = [], []
        for bucket in np.argsort(-sizes).tolist():  # largest first, so threads finish together
            is_large = sizes[bucket] > self.storage.largest_bucket
            if is_large and len(splitters := self._sample(sides, bucket, int(sizes[bucket]))):
                finer = self.moved(self.keys, splitters, ranges[bucket])
                parts = [finer._partitioned(side.chunks(bucket), side.width) for side in sides]
                results += finer.run(parts, work, before[bucket])
            else:
                ready.append(bucket)
        return results + run_all(join, ready, self.threads)

    def _sample(self, sides: Sequence[Buckets], bucket: int, size: int) -> Array:
        """Splitters for a bucket that is too large, or none if nearly all of it has one key."""
        step = max(_ROWS_A_BUCKET, size // MAX_BUCKETS) // _SAMPLES_A_BUCKET + 1
        rows = range(self.bounds[bucket], self.bounds[bucket + 1], step)
        sample = [self.keys[row : row + 1] for row in rows]
        for side in sides:
            seen = 0
            for chunk in side.chunks(bucket):
                sample.append(self.masked(chunk[-seen % step :: step]))
                seen += len(chunk)
        keys = np.concatenate(sample)
        return np.unique(keys[np.lexsort(keys.T[::-1])][::_SAMPLES_A_BUCKET], axis=0)[1:]

    def _partitioned(self, chunks: Iterator[Array], width: int) -> Buckets:
        buckets = self.buckets(width)
        for batch in ordered_map(lambda c: buckets.partition(c.T.copy()), chunks, self.threads):
            buckets.add(batch)
        return buckets


@inline
def _home(records: Array, at: int, limbs: int, mask: int, slots: Array) -> int:
    """The first slot to try for a record's key. The number of slots is a power of two."""
    mixed = multiply_low(records[unsigned(at), unsigned(limbs - 1)] & mask, _ODD)
    limb = limbs - 1
    while limb > 0:
        limb -= 1
        mixed = multiply_low(mixed ^ shift_right(mixed, 32) ^ records[at, unsigned(limb)], _ODD)
    return shift_right(multiply_low(mixed ^ shift_right(mixed, 32), _ODD), 32) & len(slots) - 1


@inline
def _is_key_of(keys: Array, row: int, records: Array, at: int, mask: int) -> bool:
    key, record, limb = keys[unsigned(row)], records[unsigned(at)], keys.shape[1] - 1
    if key[unsigned(limb)] != record[unsigned(limb)] & mask:
        return False
    while limb > 0 and key[unsigned(limb - 1)] == record[unsigned(limb - 1)]:
        limb -= 1
    return limb == 0


@kernel
def _index(keys: Array, slots: Array) -> None:
    """Enter each key's row in the int32 `slots`, all ABSENT at first, with linear probing."""
    homes = stack_array(_BATCH, np.int64)
    for first in range(0, len(keys), _BATCH):
        count = min(_BATCH, len(keys) - first)
        for at in range(count):
            homes[at] = _home(keys, unsigned(first + at), keys.shape[1], -1, slots)
            prefetch(slots, homes[at])
        for at in range(count):
            slot = homes[at]
            slot = slot + (slots[unsigned(slot)] != ABSENT) & len(slots) - 1  # a step, no branch
            while slots[unsigned(slot)] != ABSENT:
                slot = slot + 1 & len(slots) - 1
            slots[unsigned(slot)] = first + at


@kernel
def _find(keys: Array, slots: Array, mask: int, records: Array, rows: Array) -> None:
    """Fill `rows` as `Matches` has them. A batch takes each step together, to overlap its loads."""
    homes, limbs = stack_array(_BATCH, np.int64), keys.shape[1]
    for first in range(0, len(rows), _BATCH):
        count = min(_BATCH, len(rows) - first)
        for at in range(count):
            homes[at] = _home(records, unsigned(first + at), limbs, mask, slots)
            prefetch(slots, homes[at])
        for at in range(count):
            prefetch(keys, slots[unsigned(homes[at])] * limbs)
        for at in range(count):
            slot = homes[at]
            row = signed(slots[unsigned(slot)])
            while row != ABSENT and not _is_key_of(keys, row, records, first + at, mask):
                slot = slot + 1 & len(slots) - 1
                row = signed(slots[unsigned(slot)])
            rows[unsigned(first + at)] = row
