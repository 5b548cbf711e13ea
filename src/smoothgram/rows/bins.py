"""Partition any number of records by their places in a large table, a few megabytes at a time.

Random access to the table then becomes a visit to each small range of it in turn.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, unsigned
from smoothgram.runtime.scratch import Scratch

_FAN_OUT_BITS = 7
_RECORDS_A_BLOCK = 1 << 11
_BLOCKS_A_READ = 1 << 5


class Leaf(NamedTuple):
    places: slice
    records: Callable[[], Iterator[Array]]  # in runs; any thread may call it


class Bins:
    """Records are rows of `fields` int64. Each bin keeps its own in order of arrival.

    `places_of(records)` gives their int64 places, within `places`. A bin covers 2^`leaf_bits`
    places, or more if that would make too many bins; `leaves` then partitions it again.
    """

    def __init__(
        self,
        places: slice,
        leaf_bits: int,
        fields: int,
        places_of: Callable[[Array], Array],
        scratch: Scratch,
    ) -> None:
        self._leaf_bits, self._fields, self._scratch = leaf_bits, fields, scratch
        self._places, self.places_of = places, places_of
        self._bits = max(leaf_bits, (places.stop - places.start - 1).bit_length() - _FAN_OUT_BITS)
        starts = range(places.start, places.stop, 1 << self._bits)
        self.ranges = [slice(at, min(at + (1 << self._bits), places.stop)) for at in starts]
        self._open_blocks = np.empty((len(starts), _RECORDS_A_BLOCK * fields), np.int64)
        self._filled = np.zeros(len(starts), np.int64)  # records, of each open block
        self._spool = scratch.spool(np.int64)
        self._full_blocks: list[list[int]] = [[] for _ in starts]  # their starts in the spool

    def add(self, records: Array, places: Array) -> None:
        """`places` are `places_of(records)`, which another thread may have worked out."""
        bins, done = places - self._places.start >> self._bits, 0
        while (done := _fill(records, bins, done, self._open_blocks, self._filled)) < len(bins):
            full = bins[done]
            self._full_blocks[full].append(len(self._spool))
            self._spool.append(self._open_blocks[full].copy())
            self._filled[full] = 0

    @property
    def sizes(self) -> Array:
        """How many records each of `ranges` has."""
        return self._filled + _RECORDS_A_BLOCK * np.array(list(map(len, self._full_blocks)))

    def leaves(self, first: int = 0) -> Iterator[Leaf]:
        """From `ranges[first]` on: each range of 2^`leaf_bits` places."""
        for at, places in enumerate(self.ranges[first:], first):
            if self._bits == self._leaf_bits:
                yield Leaf(places, partial(self._records, at))
                continue
            inner = Bins(places, self._leaf_bits, self._fields, self.places_of, self._scratch)
            for records in self._records(at):
                inner.add(records, self.places_of(records))
            yield from inner.leaves()

    def _records(self, at: int) -> Iterator[Array]:
        starts, size = self._full_blocks[at], self._open_blocks.shape[1]
        for first in range(0, len(starts), _BLOCKS_A_READ):
            some = starts[first : first + _BLOCKS_A_READ]
            blocks = [self._spool[start : start + size] for start in some]
            yield np.concatenate(blocks).reshape(-1, self._fields)
        yield self._open_blocks[at].reshape(-1, self._fields)[: self._filled[at]]


@kernel
def _fill(records: Array, bins: Array, first: int, blocks: Array, filled: Array) -> int:
    """Append the records from `first` to their bins' blocks. Stops at one whose block is full."""
    fields = records.shape[1]
    for record in range(first, len(bins)):
        target = unsigned(bins[unsigned(record)])
        at = filled[target] * fields
        if at == blocks.shape[1]:
            return record
        for field in range(fields):
            blocks[target, unsigned(at + field)] = records[unsigned(record), field]
        filled[target] += 1
    return len(bins)
