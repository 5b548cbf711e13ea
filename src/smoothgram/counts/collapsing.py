"""Collapse repeated windows as the text streams in, so that the counter sorts each only once.

A window is a token and those before it, up to the order, or back to a `</s>` or a gap. A window
that is new is appended to a segment, where it overlaps its neighbour as it did in the text. One
that is there already only gains weight. At order 2:

    text       a b a b a c
    segment    a b a a c      (the third "a" is only the context of "c")
    weights    1 2 1 0 1

Threads share a segment and a hash table of hints about where in it a window lies. Each hint is
checked against the tokens, so a lost or stale one only means that a window is stored twice, and
the counter adds the two up. So the table needs no locks, and no count depends on timing.
"""

from collections.abc import Callable, Generator, Iterator
from queue import SimpleQueue
from threading import Lock
from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import (
    address_of,
    array_at,
    choose,
    mask_unequal,
    multiply_high,
    multiply_low,
    prefetch,
    stack_array,
)
from smoothgram.jit.kernel import inline, kernel
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.threads import run_all, slices
from smoothgram.text.padding import WORD_BITS
from smoothgram.text.training_text import Digest, WeightedTokens
from smoothgram.text.word_index import END

_PLACE_BITS, _TAG_BITS = 26, 6  # of a hint
_PLACE_MASK, _TAG_MASK = (1 << _PLACE_BITS) - 1, (1 << _TAG_BITS) - 1
_FEWEST_CELLS, _MOST_CELLS = 1 << 20, 1 << _PLACE_BITS  # in a segment
_MOST_BUCKETS = 1 << 22
_CELLS_A_CHUNK = 1 << 14
_BYTES_A_CELL = 10  # its token, weight and share of the hints; and one more for each lane
_MOST_WINDOWS = 1 << 31  # that one segment takes in, so that its weights fit 32 bits
_MOST_LANES = 64
_SEAMS_A_PIECE = 1 << 10

# Set in every stored token. A cell is written once, so even a thread that sees another's writes
# late or out of order finds either the token or a zero, which matches nothing.
_WRITTEN = 1 << 31
_BATCH, _PREFETCH = 2048, 16  # in windows
_MARGIN = MAX_ORDER + 8  # cells: a window, and what a comparison reads past it
_STAGE = _BATCH + _MARGIN
_NEXT_CELL, _CHUNK_END, _CARRIES = range(3)  # the fields of `_Lane.cursor`
_ODD = 0x2545F4914F6CDD1D


def collapsed_pieces(
    read: Callable[[Digest], Iterator[Array]], order: int, threads: int, room: Callable[[], int]
) -> Generator[WeightedTokens, None, None]:
    """The windows of a text that `read` gives as `TextReader.pieces` does, and of a gap after it.

    `room` tells how many bytes a new segment may take.
    """
    collapser, seams = _Collapser(order, threads, room), _Seams(order)
    for tokens in read(collapser.add):
        seams.add(tokens)
        yield from collapser.full_segments()
        if len(seams) >= _SEAMS_A_PIECE:
            yield seams.take()
    gap = np.array([WORD_BITS], np.uint32)
    collapser.add(gap)
    seams.add(gap)
    yield from collapser.last_segments()
    yield seams.take()


def collapse(tokens: Array, order: int) -> list[WeightedTokens]:
    """The windows of a run whose first `order - 1` tokens are only context."""
    collapser = _Collapser(order, 1, lambda: 2 * _BYTES_A_CELL * len(tokens))
    collapser.add(tokens)
    return list(collapser.last_segments())


class _Seams:
    """The first `order - 1` windows of each block, which reach back into the blocks before it."""

    def __init__(self, order: int) -> None:
        self._context = np.full(order - 1, WORD_BITS, np.uint32)
        self._seams: list[Array] = []

    def __len__(self) -> int:
        return len(self._seams)

    def add(self, block: Array) -> None:
        size = len(self._context)
        self._seams.append(np.concatenate([self._context, block[:size]]))
        latest = block if len(block) >= size else self._seams[-1]
        self._context = latest[len(latest) - size :].copy()

    def take(self) -> WeightedTokens:
        seams, self._seams = self._seams, []
        weights = [np.arange(len(seam)) >= len(self._context) for seam in seams]
        return WeightedTokens(np.concatenate(seams), np.concatenate(weights).astype(np.uint32))


class _Lane(NamedTuple):
    """One thread's view of a segment."""

    cells: Array  # uint32, shared: a stage for each lane's batch in hand, and then the chunks
    hints: Array  # int64, shared: buckets of two hints, the newer one low; see `_hint`
    tallies: Array  # uint8: by cell, the low byte of the weight that this lane has added
    cursor: Array  # int64: its place in the chunk that it fills, and how many carries it has listed
    stage: int  # the first cell of its stage


class _Segment:
    """Its arrays take memory only as they fill, but for the hints."""

    def __init__(self, cells: int, lanes: int) -> None:
        self._cells, self._weights = np.zeros(cells, np.uint32), np.zeros(cells, np.uint32)
        self._tallies = np.zeros((lanes, cells), np.uint8)
        hints = np.zeros(min(cells // 4, _MOST_BUCKETS), np.int64)
        self.lanes = [
            _Lane(self._cells, hints, tallies, np.zeros(3, np.int64), _MARGIN + _STAGE * number)
            for number, tallies in enumerate(self._tallies)
        ]
        self._first = _MARGIN + _STAGE * lanes
        self._end = self._first + _MARGIN
        self.users = self.windows = 0

    def make_room(self, lane: int) -> bool:
        """See that the lane has room for a window, unless the segment is full."""
        cursor = self.lanes[lane].cursor
        if cursor[_CHUNK_END] - cursor[_NEXT_CELL] < MAX_ORDER:
            if self._end + _CELLS_A_CHUNK + _MARGIN > len(self._cells):
                return False
            cursor[_NEXT_CELL], cursor[_CHUNK_END] = self._end, self._end + _CELLS_A_CHUNK
            self._end += _CELLS_A_CHUNK
        return True

    def carry(self, cells: Array) -> None:
        """The tallies of these cells have wrapped around."""
        _carry(cells, self._weights)

    def finish(self, threads: int) -> WeightedTokens:
        first = self._first
        end = max(first, *(int(lane.cursor[_NEXT_CELL]) for lane in self.lanes))
        self.lanes.clear()
        run_all(
            lambda run: _add_up(
                self._cells, self._tallies, self._weights, first + run.start, first + run.stop
            ),
            slices(end - first),
            threads,
        )
        return WeightedTokens(self._cells[first:end], self._weights[first:end])


class _Collapser:
    """Any thread may `add`. The first segment is small, so that a small text costs little."""

    def __init__(self, order: int, threads: int, room: Callable[[], int]) -> None:
        self._order, self._threads, self._room = order, min(threads, _MOST_LANES), room
        self._lock = Lock()
        self._segments = [_Segment(_FEWEST_CELLS, self._threads)]  # only the last takes more
        self._idle_lanes: SimpleQueue[int] = SimpleQueue()
        for lane in range(self._threads):
            self._idle_lanes.put(lane)

    def add(self, tokens: Array) -> None:
        """Take in the windows that lie wholly within `tokens`."""
        done, carries = self._order - 1, np.empty(len(tokens), np.uint32)
        number = self._idle_lanes.get()
        try:
            while done < len(tokens):
                segment = self._enter(number)
                lane, first = segment.lanes[number], done
                done = _collapse(lane, tokens, first, self._order, carries)
                with self._lock:
                    segment.carry(carries[: lane.cursor[_CARRIES]])
                    segment.windows += done - first
                    segment.users -= 1
        finally:
            self._idle_lanes.put(number)

    def _enter(self, lane: int) -> _Segment:
        with self._lock:
            while self._segments[-1].windows >= _MOST_WINDOWS or not (
                self._segments[-1].make_room(lane)
            ):
                cells = self._room() // (_BYTES_A_CELL + self._threads)
                cells = min(max(cells, _FEWEST_CELLS), _MOST_CELLS)
                self._segments.append(_Segment(cells, self._threads))
            self._segments[-1].users += 1
            return self._segments[-1]

    def full_segments(self) -> Iterator[WeightedTokens]:
        while len(self._segments) > 1 and not self._segments[0].users:
            with self._lock:
                segment = self._segments.pop(0)
            yield segment.finish(self._threads)

    def last_segments(self) -> Iterator[WeightedTokens]:
        """Once nothing more is being added."""
        while self._segments:
            yield self._segments.pop(0).finish(self._threads)


@kernel
def _collapse(lane: _Lane, tokens: Array, first: int, order: int, carries: Array) -> int:
    """Take in the windows that end at `tokens[first:]`. Returns where the lane's chunk ran out.

    `carries` lists the cells whose tally passed 255. A hint is fetched two steps ahead of its
    use and the cells that it names one step ahead, so that the cache misses overlap.
    """
    cells, hints, tallies = lane.cells, lane.hints, lane.tallies
    hashes, lengths = stack_array(_STAGE, np.int64), stack_array(_STAGE, np.int64)
    cell, carried = lane.cursor[_NEXT_CELL], 0
    copied = 0  # the chunk ends with the tokens just before this one
    for start in range(first - order + 1, len(tokens) - order + 1, _BATCH):
        batch = tokens[start : start + _BATCH + order - 1]
        staged, last = cells[lane.stage : lane.stage + len(batch)], len(batch) - 1
        for at in range(len(batch)):
            staged[at] = batch[at] | _WRITTEN
        _hash_windows(staged, order, hashes, lengths)
        for at in range(order - 1, len(batch)):
            prefetch(hints, _bucket(hints, hashes[unsigned(min(at + 2 * _PREFETCH, last))]))
            upcoming = _hinted_place(hints, hashes[unsigned(min(at + _PREFETCH, last))])
            prefetch(cells, upcoming + 3)
            prefetch(tallies, upcoming + order - 1)
            hashed, length = hashes[unsigned(at)], lengths[unsigned(at)]
            place, begin = _hinted_place(hints, hashed), at + 1 - length
            if not _are_equal(cells, place, lane.stage + begin, length):
                if cell + length > lane.cursor[_CHUNK_END]:
                    lane.cursor[_NEXT_CELL], lane.cursor[_CARRIES] = cell, carried
                    return start + at
                for earlier in range(max(begin, copied - start), at):
                    cells[unsigned(cell)] = staged[unsigned(earlier)]
                    cell += 1
                cells[unsigned(cell)] = staged[unsigned(at)]
                cell, copied = cell + 1, start + at + 1
                place, bucket = cell - length, unsigned(_bucket(hints, hashed))
                hints[bucket] = hints[bucket] << 32 | _hint(hashed, place)
            end = unsigned(place + length - 1)
            tallies[end] += 1
            if tallies[end] == 0:
                carries[unsigned(carried)] = end
                carried += 1
    lane.cursor[_NEXT_CELL], lane.cursor[_CARRIES] = cell, carried
    return len(tokens)


@inline
def _hash_windows(tokens: Array, order: int, hashes: Array, lengths: Array) -> None:
    """The length and the polynomial hash of the window that ends at each token."""
    powers, sums = stack_array(_MARGIN, np.int64), stack_array(_STAGE, np.int64)
    powers[0], sums[0] = 1, 0
    for length in range(order):
        powers[length + 1] = multiply_low(powers[length], _ODD)
    total = length = 0
    for at in range(len(tokens)):
        token = signed(tokens[at]) & WORD_BITS
        sums[at + 1] = total = multiply_low(signed(unsigned(total) + unsigned(token + 1)), _ODD)
        lengths[at] = length = min(length + 1, order)
        before = multiply_low(sums[unsigned(at + 1 - length)], powers[unsigned(length)])
        hashes[at] = signed(unsigned(total) - unsigned(before))  # unsigned, so that it may wrap
        length = choose((token == END) | (token == WORD_BITS), 1, length)


@inline
def _bucket(hints: Array, hashed: int) -> int:
    return multiply_high(hashed, len(hints))


@inline
def _hint(hashed: int, place: int) -> int:
    """32 bits: a tag from the window's hash, and the cell at which it starts."""
    return hashed & _TAG_MASK << _PLACE_BITS | place


@inline
def _hinted_place(hints: Array, hashed: int) -> int:
    """Where a window with this hash may start; or 0, where the cells are empty."""
    both, tag = hints[unsigned(_bucket(hints, hashed))], _hint(hashed, 0)
    newer, older = (both ^ tag) & 0xFFFFFFFF, (both >> 32 ^ tag) & 0xFFFFFFFF
    return choose(newer <= _PLACE_MASK, newer, choose(older <= _PLACE_MASK, older, 0))


@inline
def _are_equal(cells: Array, one: int, other: int, length: int) -> bool:
    """Whether the same `length` tokens start at both cells. It compares eight at a time."""
    as_bytes = array_at(address_of(cells), 4 * len(cells), np.uint8)
    while length > 8:
        if mask_unequal(as_bytes, 4 * one, 4 * other):
            return False
        one, other, length = one + 8, other + 8, length - 8
    return mask_unequal(as_bytes, 4 * one, 4 * other) & (1 << 4 * length) - 1 == 0


@kernel
def _carry(cells: Array, weights: Array) -> None:
    for cell in cells:
        weights[cell] += 256


@kernel
def _add_up(cells: Array, tallies: Array, weights: Array, first: int, end: int) -> None:
    """For a run of cells, add each lane's tallies to the weights, and clear _WRITTEN."""
    tokens, totals = cells[first:end], weights[first:end]
    for at in range(len(tokens)):
        tokens[at] &= WORD_BITS
    for lane in range(len(tallies)):
        added = tallies[lane, first:end]
        for at in range(len(totals)):
            totals[at] += added[at]
