"""KenLM's trie: bit-packed rows, in which an n-gram is a child of its suffix.

A row is the n-gram's first word, its values, and a pointer to its first child. Rows are sorted by
parent, and then by KenLM's id of their word. With `build_binary -a` a row keeps only its pointer's
low bits, and a table gives the first row for each value of the high bits (Raj and Whittaker 2003).
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.layouts.bits import PackedRows, float_of
from smoothgram.backoff.listing import NgramRows
from smoothgram.formats.kenlm_binary.header import (
    COMPRESSED_POINTERS,
    QUANTISED,
    TRIE,
    Cursor,
    Header,
)
from smoothgram.formats.kenlm_binary.probing import NO_SUCCESSORS, SIGN
from smoothgram.formats.kenlm_binary.words import find_sorted, kenlm_id, read_vocabulary
from smoothgram.jit.intrinsics import choose, load64, reinterpret
from smoothgram.jit.kernel import inline
from smoothgram.rows.storage import Storage
from smoothgram.runtime.arrays import Array, frozen
from smoothgram.text.vocabulary import Vocabulary

_MOST_POINTER_BITS = 56
_LOG10_BITS = 31  # a float32 without its sign


class Shape(NamedTuple):
    """Of one order. Offsets of tables are in bytes, and those within a row in bits."""

    start: int
    rows: int
    row_bits: int
    word_bits: int
    log10_at: int
    log10_bits: int
    log10_table: int  # 0 if not quantised
    backoff_at: int
    backoff_bits: int
    backoff_table: int
    pointer_at: int
    pointer_bits: int
    step_table: int  # int64, ascending: the first row with each value of the high bits
    steps: int  # 0 if pointers are whole


class _Values(NamedTuple):
    """These fields of a `Shape`."""

    log10_bits: int
    log10_table: int
    backoff_bits: int
    backoff_table: int


class ReverseOrder(NamedTuple):
    packed: PackedRows
    shape: Shape
    kenlm_ids: Array

    @inline
    def unigram(self, word: int) -> int:
        node = kenlm_id(self.kenlm_ids, word)
        self.packed.prefetch_word(0, node, node + 1)
        return node

    @inline
    def log10(self, node: int) -> float:
        shape = self.shape
        return float_of(
            self.packed.value(node, shape.log10_at, shape.log10_bits, shape.log10_table) | SIGN
        )

    @inline
    def backoff(self, node: int) -> float:
        shape = self.shape
        return float_of(
            self.packed.value(node, shape.backoff_at, shape.backoff_bits, shape.backoff_table)
        )

    @inline
    def has_extension(self, node: int, upper: "ReverseOrder") -> bool:
        return reinterpret(self.backoff(node), np.uint32) != NO_SUCCESSORS

    @inline
    def children(self, node: int, limit: int) -> tuple[int, int]:
        """The range of a node's children in the next order, which has `limit` rows."""
        shape, data = self.shape, self.packed.data
        high, size = 0, shape.steps  # a binary search for the high bits of its pointer
        while size > 1:
            half = size >> 1
            high += choose(load64(data, shape.step_table + 8 * (high + half)) <= node, half, 0)
            size -= half
        next_high = high
        while (
            next_high + 1 < shape.steps
            and load64(data, shape.step_table + 8 * next_high + 8) == node + 1
        ):
            next_high += 1
        offset, bits = shape.pointer_at, shape.pointer_bits
        begin = high << bits | self.packed.field(node, offset, bits)
        end = next_high << bits | self.packed.field(node + 1, offset, bits)
        return min(begin, limit), min(end, limit)

    @inline
    def locate(
        self, lower: "ReverseOrder", prefix: int, suffix: int, first: int, last: int
    ) -> tuple[bool, int, int, int]:
        begin, end = lower.children(suffix, self.shape.rows)
        word = kenlm_id(self.kenlm_ids, first)
        may_exist = (begin < end) & lower.has_extension(prefix, self)
        self.packed.prefetch_word(word, choose(may_exist, begin, 0), choose(may_exist, end, 0))
        return may_exist, word, begin, end

    @inline
    def find(self, last: int, word: int, begin: int, end: int) -> int:
        return self.packed.row_of(word, begin, end)

    @inline
    def prefetch_ngram(
        self, lower: "ReverseOrder", prefix: int, key: int, first: int, last: int
    ) -> int:
        """Nothing can be fetched before the suffix's row is known."""
        return key


class ReverseTrie(NamedTuple):
    data: Array  # uint8: the file
    orders: Array  # int64: a `Shape` for each
    kenlm_ids: Array  # uint32, for each of our ids

    @inline
    def top_order(self) -> int:
        return len(self.orders)

    @inline
    def at_order(self, order: int) -> ReverseOrder:
        s = self.orders[order - 1]
        shape = Shape(
            s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8], s[9], s[10], s[11], s[12], s[13]
        )
        packed = PackedRows(
            self.data, shape.start, shape.row_bits, shape.word_bits, len(self.kenlm_ids)
        )
        return ReverseOrder(packed, shape, self.kenlm_ids)

    def listing(self, vocabulary: Vocabulary, rows: Sequence[int], threads: int) -> NgramRows:
        from smoothgram.formats.kenlm_binary.trie_listing import sorted_rows

        return sorted_rows(self, vocabulary, rows, Storage(), threads)


def read_trie(file: Cursor, header: Header) -> tuple[Vocabulary, ReverseTrie]:
    counts, options = header.counts, header.kind - TRIE
    stored = np.frombuffer(file.take(8 + 8 * counts[0]), "<i8")
    if not 0 <= stored[0] < counts[0]:
        raise file.damaged("its vocabulary makes no sense")
    hashes = stored[: stored[0] + 1]  # the count stands where <unk> would
    tables = _quantiser(file, len(counts)) if options & QUANTISED else None
    shapes = [_unigram_shape(file.skip(16 * (counts[0] + 2)), len(hashes))]
    for at in range(1, len(counts)):
        has_backoffs = at + 1 < len(counts)
        values = tables[at - 1] if tables else _Values(_LOG10_BITS, 0, 32 * has_backoffs, 0)
        shapes.append(_shape(file, counts, at, values, bool(options & COMPRESSED_POINTERS)))
    vocabulary, kenlm_ids = read_vocabulary(file, header, hashes, partial(find_sorted, hashes))
    return vocabulary, ReverseTrie(file.data, frozen(np.array(shapes, np.int64)), kenlm_ids)


def _quantiser(file: Cursor, top: int) -> list[_Values]:
    """For each order from 2."""
    version, log10_bits, backoff_bits = file.take(8)[:3].tolist()
    if version != 2 or not (0 < log10_bits <= 25 and 0 < backoff_bits <= 25):
        raise file.damaged("its quantiser makes no sense")
    tables = [
        _Values(log10_bits, file.skip(4 << log10_bits), backoff_bits, file.skip(4 << backoff_bits))
        for _ in range(top - 2)
    ]
    return [*tables, _Values(log10_bits, file.skip(4 << log10_bits), 0, 0)]


def _unigram_shape(start: int, rows: int) -> Shape:
    """A row's number is its word, and it holds two float32 and a 64-bit pointer."""
    return Shape(
        start, rows, row_bits=128, word_bits=0,
        log10_at=0, log10_bits=_LOG10_BITS, log10_table=0,
        backoff_at=32, backoff_bits=32, backoff_table=0,
        pointer_at=64, pointer_bits=_MOST_POINTER_BITS, step_table=0, steps=0,
    )  # fmt: skip


def _shape(file: Cursor, counts: list[int], at: int, values: _Values, compressed: bool) -> Shape:
    """Of the order that has `counts[at]` rows."""
    log10_bits, log10_table, backoff_bits, backoff_table = values
    word_bits, pointer_bits, step_table, steps = counts[0].bit_length(), 0, 0, 0
    if at + 1 < len(counts):
        pointer_bits = counts[at + 1].bit_length()
        if compressed:
            pointer_bits, step_table, steps = _step_table(file, counts[at], counts[at + 1])
    pointer_at = word_bits + log10_bits + backoff_bits
    row_bits = pointer_at + pointer_bits
    start = file.skip(((counts[at] + 1) * row_bits + 7) // 8 + 8)
    log10_at, backoff_at = word_bits, word_bits + log10_bits
    if log10_table:  # quantised rows have the back-off first
        log10_at, backoff_at = word_bits + backoff_bits, word_bits
    return Shape(
        start, counts[at], row_bits, word_bits,
        log10_at, log10_bits, log10_table, backoff_at, backoff_bits, backoff_table,
        pointer_at, pointer_bits, step_table, steps,
    )  # fmt: skip


def _step_table(file: Cursor, rows: int, next_rows: int) -> tuple[int, int, int]:
    """The bits of a pointer that stay in its row, where the table starts, and its length."""
    start, whole = file.at, next_rows.bit_length()
    version, most_moved = file.take(2).tolist()
    if version:
        raise file.damaged("its pointers make no sense")

    def added_bits(moved: int) -> int:
        return 64 * (next_rows >> whole - moved) - (rows + 1) * moved

    # KenLM moves as many high bits to the table as saves the most space.
    bits = whole - min(range(min(whole, most_moved) + 1), key=added_bits)
    steps = (next_rows >> bits) + 1
    # It leaves 7 bytes to align by, and 8 for a header, of which we have read 2.
    file.skip(7 + 8 - 2 + 8 * steps)
    return bits, start + -start % 8 + 8, steps
