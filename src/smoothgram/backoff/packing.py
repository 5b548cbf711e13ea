"""Lay a listing out as a trie, in parts that do not depend on each other; and list a trie again."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.listing import Level, Listing
from smoothgram.backoff.trie import (
    BACKOFF,
    FOLLOWERS,
    LOG10,
    LOW_BITS,
    SLOT_WIDTH,
    TAG,
    Trie,
    capacity,
    home,
    slot_width,
)
from smoothgram.rows.keys import MAX_ROWS, WORD_MASK, context_runs, count_followers, first_follower
from smoothgram.runtime.arrays import Array, frozen, signed, unsigned
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.intrinsics import choose
from smoothgram.runtime.jit import kernel
from smoothgram.runtime.threads import ordered_map, run_all

_NONE = np.zeros(0, np.uint32)


class Part(NamedTuple):
    """Whole contexts of one order, and the rows of the next order that follow those rows."""

    order: int
    rows: slice
    next_rows: slice
    slots: int
    next_slots: int


class Packer:
    """Measures a listing's parts, so that each can be laid out alone, in memory or into a file."""

    def __init__(self, listing: Listing, threads: int, words: int | None = None) -> None:
        self._levels, self._threads = listing.levels, threads
        self._words = words or len(listing.levels[0].keys)
        runs = [(1, slice(0, len(self._levels[0].keys)))]
        for order, (lower, level) in enumerate(
            zip(listing.levels, listing.levels[1:], strict=False), 2
        ):
            runs += [(order, rows) for _, rows in context_runs(level.keys, len(lower.keys))]
        self.parts = run_all(lambda run: self._measure(*run), runs, threads)
        self.slots = [0] * len(self._levels)
        for part in self.parts:
            self.slots[part.order - 1] += part.slots

    def _measure(self, order: int, rows: slice) -> Part:
        keys = self._levels[order - 1].keys[rows]
        slots = _slots_needed(keys) if order > 1 else len(keys)
        if order == len(self._levels):
            return Part(order, rows, slice(0, 0), slots, 0)
        next_keys = self._levels[order].keys
        after = slice(first_follower(next_keys, rows.start), first_follower(next_keys, rows.stop))
        return Part(order, rows, after, slots, _slots_needed(next_keys[after]))

    def placed_parts(self, order: int, next_slot: int = 0) -> Iterator[tuple[Part, int]]:
        """Each part of an order, and the slot at which its rows' followers start."""
        for part in self.parts:
            if part.order == order:
                yield part, next_slot
                next_slot += part.next_slots

    def lay_out(self, part: Part, next_slot: int) -> Array:
        """The part's slots, a row each."""
        keys, log10s, backoffs = self._levels[part.order - 1]
        slots = np.empty((part.slots, slot_width(part.order, len(self._levels))), np.uint32)
        followers = backoff_bits = _NONE
        if backoffs is not None:
            followers = count_followers(self._levels[part.order].keys[part.next_rows], part.rows)
            backoff_bits = backoffs[part.rows].view(np.uint32)
        keys = keys[part.rows]
        remaining = np.ones(len(keys), np.uint32)
        if part.order > 1:  # unigrams get a slot each, as if each had a context to itself
            _count_remaining(keys, remaining)
        columns = _Columns(keys, log10s[part.rows].view(np.uint32), backoff_bits, followers)
        _fill(columns, remaining, LOW_BITS // self._words, next_slot, slots.reshape(-1))
        return slots

    def pieces(self) -> Iterator[tuple[int, Array]]:
        """All slots front to back, without each order's extra one, and the order of each piece."""
        placed = (
            pair for order in range(len(self._levels)) for pair in self.placed_parts(order + 1)
        )
        return ordered_map(lambda pair: (pair[0].order, self.lay_out(*pair)), placed, self._threads)


class Assembly:
    """Turns the pieces of every order into a trie's cells, and notes its wraps on the way."""

    def __init__(self, slots: Sequence[int]) -> None:
        top = len(slots)
        self._slots = slots
        cells = [(size + 1) * slot_width(order, top) for order, size in enumerate(slots, 1)]
        wraps = [size >> 32 for size in [*slots[1:], 0]]
        firsts = [np.cumsum([0, *sizes[:-1]]) for sizes in (cells, wraps)]
        self.orders = frozen(np.column_stack([firsts[0], slots, firsts[1], wraps]).astype(np.int64))
        self.cell_count = sum(cells)
        self.wrap_count = sum(wraps)
        self.wraps: list[int] = []

    def cells(self, pieces: Iterator[tuple[int, Array]]) -> Iterator[Array]:
        order, piece = next(pieces)
        for current, next_slots in enumerate([*self._slots[1:], 0], 1):
            done = last_low = 0
            while order == current:
                if next_slots > LOW_BITS and len(piece):
                    lows = np.concatenate([[last_low], piece[:, FOLLOWERS]])
                    self.wraps += (done + np.flatnonzero(lows[1:] < lows[:-1])).tolist()
                    last_low = lows[-1]
                done += len(piece)
                yield piece.reshape(-1)
                order, piece = next(pieces, (0, piece))
            if next_slots & LOW_BITS < last_low:
                self.wraps.append(done)
            extra = np.array([0, 0, 0, next_slots & LOW_BITS], np.uint32)
            yield extra[: slot_width(current, len(self._slots))]


def pack(listing: Listing, threads: int) -> Trie:
    packer = Packer(listing, threads)
    assembly = Assembly(packer.slots)
    cells, done = np.empty(assembly.cell_count, np.uint32), 0
    for piece in assembly.cells(packer.pieces()):
        cells[done : done + len(piece)] = piece
        done += len(piece)
    return Trie(frozen(cells), assembly.orders, frozen(np.array(assembly.wraps, np.int64)))


def unpack(trie: Trie, sizes: Sequence[int], threads: int) -> Listing:
    """The trie's rows, of which it should have `sizes`."""
    if max(sizes) > MAX_ROWS or len(trie.wraps):
        raise SmoothgramError(
            "this needs the model in memory, past the limit of 2^31 n-grams an order"
        )

    def unpack_order(order: int) -> Level:
        slots, size = trie.slots_of(order), sizes[order - 1]
        if not 0 <= size < len(slots):
            raise damaged_table()
        keys = np.empty(size + 1, np.int64)
        log10s, backoffs = np.empty((2, size + 1), np.uint32)
        parents = trie.slots_of(order - 1) if order > 1 else _root(size)
        columns = _Columns(keys, log10s, backoffs, _NONE)
        if _list_rows(parents, slots, sizes[0], columns) != size:
            raise damaged_table()
        if size and keys[size - 1] >> 32 >= (sizes[order - 2] if order > 1 else 1):
            raise damaged_table()
        has_backoffs = order < len(sizes)
        floats = log10s[:size].view(np.float32), backoffs[:size].view(np.float32)
        return Level(keys[:size], floats[0], floats[1] if has_backoffs else None)

    return Listing(run_all(unpack_order, range(len(sizes), 0, -1), threads)[::-1])


def damaged_table() -> SmoothgramError:
    return SmoothgramError("the model's n-grams are damaged; copy or train it again")


def _root(words: int) -> Array:
    return np.array([[1, 0, 0, 0], [0, 0, 0, words]], np.uint32)


class _Columns(NamedTuple):
    """Rows, with their floats as uint32 bits. The last two are empty where they do not apply."""

    keys: Array
    log10s: Array
    backoffs: Array
    followers: Array


@kernel
def _slots_needed(keys: Array) -> int:
    total, context, run = 0, -1, 0
    for key in keys:
        run = choose(key >> 32 == context, run, 0) + 1
        total += capacity(run) - capacity(run - 1)
        context = key >> 32
    return total


@kernel
def _count_remaining(keys: Array, remaining: Array) -> None:
    """For each row, how many of its context's rows are left, itself included."""
    context, run = -1, 0
    for back in range(len(keys)):
        row = unsigned(len(keys) - 1 - back)
        run = choose(keys[row] >> 32 == context, run, 0) + 1
        remaining[row], context = run, keys[row] >> 32


@kernel
def _fill(rows: _Columns, remaining: Array, spacing: int, next_slot: int, cells: Array) -> None:
    width = SLOT_WIDTH if len(rows.backoffs) else 2
    slot = begin = end = 0
    for row in range(len(rows.keys)):
        word, left = rows.keys[row] & WORD_MASK, signed(remaining[row])
        begin = choose(slot == end, slot, begin)
        end = choose(slot == end, slot + capacity(left), end)
        place = min(begin + home(word, end - begin, spacing), end - left)
        place = choose(left == 1, end - 1, place)  # spare slots never end a range
        while True:
            is_real = slot >= place
            cell = slot * width
            cells[unsigned(cell + TAG)] = 2 * word + is_real
            cells[unsigned(cell + LOG10)] = rows.log10s[row]
            if width == SLOT_WIDTH:
                cells[unsigned(cell + BACKOFF)] = rows.backoffs[row]
                cells[unsigned(cell + FOLLOWERS)] = next_slot & LOW_BITS
            slot += 1
            if is_real:
                break
        if width == SLOT_WIDTH:
            next_slot += capacity(signed(rows.followers[row]))


@kernel
def _list_rows(parents: Array, slots: Array, words: int, rows: _Columns) -> int:
    """Copy out the real slots, and return how many there are; -1 if they are not well formed.

    `rows` has one spare row.
    """
    count = slot = context = 0
    previous = -1
    for parent in range(len(parents) - 1):
        end = min(signed(parents[parent + 1, FOLLOWERS]), len(slots) - 1)
        while slot < end:
            tag = signed(slots[slot, TAG])
            key = context << 32 | tag >> 1
            if (key <= previous) | (tag >> 1 >= words) | (count >= len(rows.keys)):
                return -1
            rows.keys[count], rows.log10s[count] = key, slots[slot, LOG10]
            if slots.shape[1] == SLOT_WIDTH:
                rows.backoffs[count] = slots[slot, BACKOFF]
            previous = choose(tag & 1, key, previous)
            count += tag & 1
            slot += 1
        context += parents[parent, TAG] & 1
    return count
