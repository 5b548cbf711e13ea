"""Our default layout: a sorted trie in which a look-up costs about one cache miss.

Each order is an array of slots. The successors of a context fill a range of slots in order of word
id. Ids are spread evenly, so a word's place in the range can be computed, and a wide range has
spare slots that keep each word at or just after that place.

A slot is four uint32, or the first two at the top order:

    tag        2 * word + 1; or, in a spare slot, 2 * the next word, so tags stay sorted
    log10      float32
    back-off   float32
    successors  the low 32 bits of where its successors start; the next slot's tell where they end

Every order ends with one extra slot. Nothing read from a slot is trusted as an index.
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
_ANTICIPATED = 3  # longer contexts cost more to find than their prefetch saves
_WINDOW = 5  # slots that are compared at once


@inline
def capacity(successors: int) -> int:
    """How many slots a context with this many successors gets."""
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
    """One order of a `Trie`. A node is a slot's number. `walk.py` explains the methods."""

    cells: Array
    slots: int
    width: int
    wraps: Array  # the slots at which `successors` passes a multiple of 2^32
    spacing: int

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
        passed = 0
        while passed < len(self.wraps) and self.wraps[unsigned(passed)] <= node:
            begin, passed = begin + (1 << 32), passed + 1
        return min(begin, limit), min(begin + size, limit)

    @inline
    def has_extension(self, node: int, upper: "TrieOrder") -> bool:
        begin, end = self.successors(node, upper.slots)
        return begin < end or self.backoff(node) != 0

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
        tag, node = 2 * last + 1, start
        for step in range(_WINDOW - 1):
            node += self.cell(min(start + step, end - 1), TAG) < tag
        node = min(node, end - 1)
        while (self.cell(node, TAG) < tag) & (node + 1 < end):
            node += 1
        if (node == start) & (node > begin) & (self.cell(node, TAG) > tag):
            while node > begin and self.cell(node, TAG) > tag:
                node -= 1
        return choose(self.cell(node, TAG) == tag, node, -1)


class Trie(NamedTuple):
    cells: Array  # uint32: the slots of every order
    orders: Array  # int64: a row for each order
    wraps: Array  # int64

    @inline
    def top_order(self) -> int:
        return len(self.orders)

    @inline
    def at_order(self, order: int) -> TrieOrder:
        row = order - 1
        first_wrap = self.orders[row, FIRST_WRAP]
        return TrieOrder(
            self.cells[self.orders[row, FIRST_CELL] :],
            self.orders[row, SLOTS],
            SLOT_WIDTH if order < len(self.orders) else TOP_SLOT_WIDTH,
            self.wraps[first_wrap : first_wrap + self.orders[row, WRAPS]],
            LOW_BITS // self.orders[0, SLOTS],
        )

    @inline
    def node_of(self, words: Array) -> int:
        """The n-gram's node, or -1."""
        node = self.at_order(1).unigram(signed(words[0]))
        for at in range(1, len(words)):
            upper, word = self.at_order(at + 1), signed(words[at])
            may_exist, begin, end, start = upper.locate(self.at_order(at), node, 0, 0, word)
            node = upper.find(word, begin, end, start) if may_exist else -1
            if node < 0:
                break
        return node

    @inline
    def anticipate(self, tokens: Array) -> None:
        last = len(tokens) - 1
        word = self.at_order(1).unigram(signed(tokens[last]))
        for length in range(1, min(last, _ANTICIPATED) + 1):
            context = self.node_of(tokens[last - length : last])
            if context >= 0:
                self.at_order(length + 1).locate(self.at_order(length), context, 0, 0, word)

    def slots_of(self, order: int) -> Array:
        """An order's slots, a row each, with the extra one."""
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
