"""Our small layout: the sorted trie with no spare slots, bit-packed.

A row is its word, its log10, its back-off, and where its successors start. A value is a float32,
or a code into a table. The pointer counts from the base of its block of 32 rows; a block whose
pointers lie too far apart has them in a table of its own. Every order ends with a sentinel row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.columns import Columns, OrderColumns, damaged_table
from smoothgram.backoff.layouts.bits import PackedRows, float_of
from smoothgram.jit.intrinsics import load64, prefetch, reinterpret
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, frozen
from smoothgram.runtime.memory import forget_pages
from smoothgram.runtime.threads import slices
from smoothgram.text.vocabulary import Vocabulary

BLOCK = 32
RAW = 32  # the bits of a value that has no table
FEWEST_CODE_BITS, MOST_CODE_BITS = 2, 20
_WORD, _LOG10, _BACKOFF, _SUCCESSORS = range(4)


class Widths(NamedTuple):
    """All that a file stores of an order's shape. The last three are 0 at the top order."""

    rows: int
    word_bits: int
    log10_bits: int
    backoff_bits: int
    pointer_bits: int
    wide_blocks: int

    @property
    def row_bits(self) -> int:
        return self.word_bits + self.log10_bits + self.backoff_bits + self.pointer_bits

    def part_bytes(self) -> list[int]:
        """Of the rows, the two value tables, the blocks' bases and the wide blocks' pointers."""
        blocks = self.rows // BLOCK + 1
        tables = [
            4 << bits if 0 < bits < RAW else 0 for bits in (self.log10_bits, self.backoff_bits)
        ]
        pointers = [8 * blocks * (self.pointer_bits > 0), 8 * BLOCK * self.wide_blocks]
        return [(blocks + 1 >> 1) * 8 * self.row_bits, *tables, *pointers]


class CompactOrder(NamedTuple):
    """A `LayoutOrder` in which a node is a row's number. The integers are tables' offsets."""

    packed: PackedRows
    widths: Widths
    log10_table: int  # float32 by code; 0 if values are stored whole
    backoff_table: int
    bases: int  # int64 by block: its first pointer, or ~i if it is the i-th wide block
    wide_pointers: int  # int64: all 32 pointers of each wide block

    @inline
    def unigram(self, word: int) -> int:
        node = min(word, self.widths.rows - 1)
        self.packed.prefetch_word(0, node, node + 1)
        return node

    @inline
    def log10(self, node: int) -> float:
        widths = self.widths
        prefetch(self.packed.data, self.bases + 8 * (node // BLOCK))
        return float_of(
            self.packed.value(node, widths.word_bits, widths.log10_bits, self.log10_table)
        )

    @inline
    def backoff(self, node: int) -> float:
        offset, bits = self.widths.word_bits + self.widths.log10_bits, self.widths.backoff_bits
        return float_of(self.packed.value(node, offset, bits, self.backoff_table))

    @inline
    def pointer(self, node: int, limit: int) -> int:
        """Where the node's successors start in the next order, which has `limit` rows."""
        data, bits = self.packed.data, self.widths.pointer_bits
        pointer = load64(data, self.bases + 8 * (node // BLOCK))
        if pointer >= 0:
            pointer = min(pointer, limit) + self.packed.field(
                node, self.packed.row_bits - bits, bits
            )
        elif ~pointer < self.widths.wide_blocks:
            pointer = load64(data, self.wide_pointers + 8 * (BLOCK * ~pointer + node % BLOCK))
        return max(0, min(pointer, limit))

    @inline
    def has_extension(self, node: int, upper: "CompactOrder") -> bool:
        limit = upper.widths.rows
        return self.pointer(node, limit) < self.pointer(node + 1, limit) or self.backoff(node) != 0

    @inline
    def locate(
        self, lower: "CompactOrder", prefix: int, suffix: int, first: int, last: int
    ) -> tuple[bool, int, int, int]:
        limit = self.widths.rows
        begin, end = lower.pointer(prefix, limit), lower.pointer(prefix + 1, limit)
        self.packed.prefetch_word(last, begin, end)
        return begin < end, begin, end, begin

    @inline
    def find(self, last: int, begin: int, end: int, unused: int) -> int:
        return self.packed.row_of(last, begin, end)

    @inline
    def prefetch_ngram(
        self, lower: "CompactOrder", prefix: int, key: int, first: int, last: int
    ) -> int:
        self.locate(lower, prefix, 0, first, last)
        return key


class Compact(NamedTuple):
    data: Array  # uint8: eight spare bytes, each order's parts, and eight more
    orders: Array  # int64: for each, its `Widths` and where its five parts start

    @classmethod
    def of(cls, data: Array, widths: Array) -> "Compact":
        """Raises ValueError unless the sizes agree, which is all that safe look-ups need."""
        orders, at = [], 8
        for order, shape in enumerate(map(Widths._make, widths.tolist()), 1):
            is_top, values = order == len(widths), (shape.log10_bits, shape.backoff_bits)
            if not (
                min(shape) >= 0
                and max(shape.word_bits, shape.pointer_bits) <= RAW
                and all(bits <= MOST_CODE_BITS or bits == RAW for bits in values)
                and shape.log10_bits
                and (shape.pointer_bits == 0) == is_top
            ):
                raise ValueError
            starts = [at + sum(shape.part_bytes()[:part]) for part in range(5)]
            for table in (1, 2):
                starts[table] *= shape.part_bytes()[table] > 0
            orders.append([*shape, *starts])
            at += sum(shape.part_bytes())
        if at + 8 != len(data):
            raise ValueError
        return cls(data, frozen(np.array(orders, np.int64)))

    @inline
    def top_order(self) -> int:
        return len(self.orders)

    @inline
    def at_order(self, order: int) -> CompactOrder:
        fields = self.orders[order - 1]
        widths = Widths(fields[0], fields[1], fields[2], fields[3], fields[4], fields[5])
        row_bits = widths.word_bits + widths.log10_bits + widths.backoff_bits + widths.pointer_bits
        packed = PackedRows(self.data, fields[6], row_bits, widths.word_bits, self.orders[0, 0])
        return CompactOrder(packed, widths, fields[7], fields[8], fields[9], fields[10])

    def listing(self, vocabulary: Vocabulary, rows: Sequence[int], threads: int) -> Columns:
        kinds = (np.uint32, np.float32, np.float32, np.uint32)
        orders = [
            OrderColumns(*(_PackedColumn(self, order, *kind) for kind in enumerate(kinds)))
            for order in range(1, len(rows) + 1)
        ]
        for order, expected in zip(orders, rows[1:], strict=False):
            runs = slices(len(order.successors))
            if sum(int(order.successors[run].sum()) for run in runs) != expected:
                raise damaged_table()
        return Columns(orders, None)


@dataclass(frozen=True)
class _PackedColumn:
    layout: Compact
    order: int
    field: int
    dtype: type

    def __len__(self) -> int:
        is_absent = self.field >= _BACKOFF and self.order == len(self.layout.orders)
        return 0 if is_absent else int(self.layout.orders[self.order - 1, 0])

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        values = np.empty(max(stop - start, 0), np.uint32)
        _read_field(self.layout, self.order, self.field, start, values)
        self._forget_pages(start, stop)
        if self.field == _WORD and values.max(initial=0) >= self.layout.orders[0, 0]:
            raise damaged_table()
        if self.dtype is np.float32 and not (values.view(np.float32) < np.inf).all():  # NaN too
            raise damaged_table()
        return values.view(self.dtype)

    def _forget_pages(self, start: int, stop: int) -> None:
        """Those of these rows, and of their order's tables and pointers."""
        fields = self.layout.orders[self.order - 1].tolist()
        widths, data = Widths(*fields[: len(Widths._fields)]), self.layout.data
        packed, parts = data[fields[len(widths)] :], widths.part_bytes()
        forget_pages(packed[start * widths.row_bits // 8 : stop * widths.row_bits // 8])
        forget_pages(packed[parts[0] : sum(parts)])


@kernel
def _read_field(layout: Compact, order: int, field: int, first: int, values: Array) -> None:
    """Fill the uint32 `values` with one field of the rows from `first`. A float gives its bits."""
    rows = layout.at_order(order)
    for row in range(first, first + len(values)):
        if field == _WORD:
            values[row - first] = (
                rows.packed.field(row, 0, rows.widths.word_bits) if order > 1 else row
            )
        elif field == _SUCCESSORS:
            limit = layout.orders[order, 0]
            values[row - first] = rows.pointer(row + 1, limit) - rows.pointer(row, limit)
        else:
            value = rows.log10(row) if field == _LOG10 else rows.backoff(row)
            values[row - first] = reinterpret(value, np.uint32)
