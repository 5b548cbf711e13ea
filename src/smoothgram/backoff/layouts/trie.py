"""Our default layout: a sorted trie in which a look-up costs about one cache miss.

Each order is an array of slots. The successors of a context fill a range of slots in order of word
id. Ids are spread evenly, so a word's place in the range can be computed, and a wide range has
spare slots that keep each word at or just after that place.

A slot is four uint32, or the first two at the top order:

    tag        2 * word + 1; or, in a spare slot, 2 * the next word, so tags stay sorted
    log10      float32
    back-off   float32
    successors  the low 32 bits of where its successors start; the next slot's tell where they end

Every order ends with a sentinel slot. The file may be damaged, so indices read from it are clamped.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import choose, multiply_low, prefetch, reinterpret
from smoothgram.jit.kernel import inline
from smoothgram.runtime.arrays import Array, signed, unsigned

TAG, LOG10, BACKOFF, SUCCESSORS = range(4)
SLOT_WIDTH, TOP_SLOT_WIDTH = 4, 2
# The columns of `Trie.orders`.
FIRST_CELL, SLOTS, FIRST_WRAP, WRAPS = range(4)

LOW_BITS = (1 << 32) - 1
_WINDOW = 5  # slots that are compared at once


@inline
def capacity(successors: int) -> int:
    """A context's slots: one for each successor, and a spare for every two after the fourth."""
    return successors + (max(successors - _WINDOW + 1, 0) >> 1)


@inline
def successors_in(slots: int) -> int:
    """The inverse of `capacity`."""
    return slots - max(slots - _WINDOW + 1, 0) // 3


@inline
def home(word: int, slots: int, spacing: int) -> int:
    """Where in a range of `slots` the word belongs. `spacing` is 2^32 over the vocabulary size."""
    return multiply_low(multiply_low(word, spacing), slots) >> 32


class TrieOrder(NamedTuple):
    """A `LayoutOrder` in which a node is a slot's number."""

    cells: Array  # uint32, from this order's first slot
    slots: int
    width: int  # of a slot, in cells
    # int64, ascending from `first_wrap`: the slots at which `successors` passes a multiple of 2^32
    wraps: Array
    first_wrap: int
    wrap_count: int
    spacing: int  # as `home` takes it

    @inline
    def cell(self, node: int, field: int) -> int:
        return self.cells[unsigned(node * self.width + field)]

    @inline
    def unigram(self, word: int) -> int:
        node = min(word, self.slots - 1)
        prefetch(self.cells, node * self.width)
        return node

    @inline
    def log10(self, node: int) -> float:
        return reinterpret(self.cell(node, LOG10), np.float32)

    @inline
    def backoff(self, node: int) -> float:
        return reinterpret(self.cell(node, BACKOFF), np.float32)

    @inline
    def successors(self, node: int, limit: int) -> tuple[int, int]:
        """The node's range of slots in the next order, which has `limit` of them."""
        low = signed(self.cell(node, SUCCESSORS))
        begin, size = low, signed(self.cell(node + 1, SUCCESSORS)) - low & LOW_BITS
        wrap = 0
        while wrap < self.wrap_count and self.wraps[unsigned(self.first_wrap + wrap)] <= node:
            begin, wrap = begin + (1 << 32), wrap + 1
        return min(begin, limit), min(begin + size, limit)

    @inline
    def has_extension(self, node: int, upper: "TrieOrder") -> bool:
        """It also prefetches the first successor, which a decoder's next step is likely to read."""
        prefetch(upper.cells, signed(self.cell(node, SUCCESSORS)) * upper.width)
        if self.backoff(node) != 0:
            return True
        begin, end = self.successors(node, upper.slots)
        return begin < end

    @inline
    def locate(
        self, lower: "TrieOrder", prefix: int, suffix: int, first: int, last: int
    ) -> tuple[bool, int, int, int]:
        begin, end = lower.successors(prefix, self.slots)
        place = begin + home(last, end - begin, self.spacing)
        start = max(begin, min(place - 1, end - _WINDOW))
        prefetch(self.cells, start * self.width)
        prefetch(self.cells, min(start + _WINDOW - 1, end) * self.width + 3)
        return begin < end, begin, end, start

    @inline
    def find(self, last: int, begin: int, end: int, start: int) -> int:
        """Tags ascend from `begin` to `end`, and the word is usually in the window at `start`."""
        tag = 2 * last + 1
        # Count the window's smaller tags, which needs no branch.
        node = start + (self.cell(start, TAG) < tag)
        for step in range(1, _WINDOW - 1):
            node += self.cell(min(start + step, end - 1), TAG) < tag
        node = min(node, end - 1)
        # The word may lie after the window, or before it. One test covers both, and is seldom true
        # even of absent words, so that the processor can predict it.
        met = signed(self.cell(node, TAG))
        slots_after = end - 1 - node & met - tag >> 63
        slots_before = node - begin & (tag - met & node - start - 1) >> 63
        if slots_after + slots_before:
            while self.cell(node, TAG) < tag and node + 1 < end:
                node += 1
            while self.cell(node, TAG) > tag and node > begin:
                node -= 1
            met = signed(self.cell(node, TAG))
        return choose(met == tag, node, -1)

    @inline
    def prefetch_ngram(
        self, lower: "TrieOrder", prefix: int, key: int, first: int, last: int
    ) -> int:
        self.locate(lower, prefix, 0, first, last)
        return key


class Trie(NamedTuple):
    cells: Array  # uint32: the slots of every order
    orders: Array  # int64: a row for each order, with the columns named above
    wraps: Array  # int64: those of every order: see `TrieOrder`

    @inline
    def top_order(self) -> int:
        return len(self.orders)

    @inline
    def at_order(self, order: int) -> TrieOrder:
        row = unsigned(order - 1)
        return TrieOrder(
            self.cells[unsigned(self.orders[row, FIRST_CELL]) :],
            self.orders[row, SLOTS],
            SLOT_WIDTH if order < len(self.orders) else TOP_SLOT_WIDTH,
            self.wraps,
            self.orders[row, FIRST_WRAP],
            self.orders[row, WRAPS],
            signed(unsigned(LOW_BITS) // unsigned(self.orders[0, SLOTS])),
        )

    def slots_of(self, order: int) -> Array:
        """An order's slots, a row each, with the sentinel."""
        first, slots = self.orders[order - 1, [FIRST_CELL, SLOTS]].tolist()
        width = slot_width(order, len(self.orders))
        return self.cells[first : first + (slots + 1) * width].reshape(-1, width)

    def is_sound(self, words: int) -> bool:
        """Whether the sizes agree, which is all that safe look-ups need."""
        if self.orders.ndim != 2 or self.orders.shape[1] != 4 or not len(self.orders):
            return False
        cell = wrap = 0
        for order, (first_cell, slots, first_wrap, wraps) in enumerate(self.orders.tolist(), 1):
            if (first_cell, first_wrap) != (cell, wrap) or slots < 0 or not 0 <= wraps < 1 << 16:
                return False
            cell += (slots + 1) * slot_width(order, len(self.orders))
            wrap += wraps
        return (cell, wrap, words) == (len(self.cells), len(self.wraps), self.orders[0, SLOTS])


def slot_width(order: int, top_order: int) -> int:
    return SLOT_WIDTH if order < top_order else TOP_SLOT_WIDTH
