"""Sort the n-grams of KenLM's trie into our rows, a run at a time."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from smoothgram.backoff.columns import Columns, OrderColumns, damaged_table
from smoothgram.formats.building import ListingBuilder, Placed
from smoothgram.formats.kenlm_binary.trie import ReverseTrie
from smoothgram.jit.intrinsics import reinterpret
from smoothgram.jit.kernel import kernel
from smoothgram.rows.storage import Storage
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.memory import forget_pages
from smoothgram.runtime.scratch import Computed
from smoothgram.runtime.threads import ordered_map, slices
from smoothgram.text.vocabulary import Vocabulary

_WORD, _LOG10, _BACKOFF, _CHILDREN = range(4)
_ABSURD_LOG10 = 100  # a sign of damage, in a format that has no checksums
_ROWS_A_RUN = 1 << 15


def sorted_rows(
    trie: ReverseTrie, vocabulary: Vocabulary, sizes: Sequence[int], storage: Storage, threads: int
) -> Columns:
    vocabulary.require_words()
    is_listed, reverse = vocabulary.listed_mask(), _reversed_rows(trie, bool(storage.folder))
    ours = np.zeros(reverse.sizes[0], np.uint32)
    ours[trie.kenlm_ids[is_listed]] = np.flatnonzero(is_listed)
    words_of = reverse.word_reader(threads)

    def place(order: int, rows: slice) -> Placed:
        words = ours.take(words_of(order, rows)[::-1])
        return builder.place(words, np.stack(reverse.values(order, rows)))

    unigrams = np.stack(reverse.values(1, slice(0, len(ours)))).take(trie.kenlm_ids, axis=1)
    unigrams[0, ~is_listed], unigrams[1, ~is_listed] = -np.inf, 0
    builder = ListingBuilder(vocabulary, unigrams, "the trie", sizes, threads, storage)
    for order, size in enumerate(reverse.sizes[1:], 2):
        builder.add_order(ordered_map(partial(place, order), slices(size, _ROWS_A_RUN), threads))
    return builder.finish()


def _reversed_rows(trie: ReverseTrie, forgets_pages: bool) -> Columns:
    """The trie as it lies: the rows of the reversed n-grams, under KenLM's ids."""
    sizes = trie.orders[:, 1].tolist()

    def read(order: int, field: int, rows: slice) -> Array:
        values = np.zeros(rows.stop - rows.start, np.uint32)
        if not _read_field(trie, order, field, rows.start, values):
            raise damaged_table()
        if forgets_pages:
            forget_pages(trie.data)
        return values.view(np.float32) if field in (_LOG10, _BACKOFF) else values

    orders = [
        OrderColumns(*(Computed(size, partial(read, order, field)) for field in range(4)))
        for order, size in enumerate(sizes, 1)
    ]
    for order, expected in zip(orders, [*sizes[1:], 0], strict=True):
        if sum(int(order.successors[run].sum()) for run in slices(len(order.words))) != expected:
            raise damaged_table()
    return Columns(orders, None)


@kernel
def _read_field(trie: ReverseTrie, order: int, field: int, first: int, values: Array) -> bool:
    """Fill the uint32 zeros `values` from row `first`; a float gives its bits. False for damage."""
    rows, words, is_top = trie.at_order(order), trie.orders[0, 1], order == trie.top_order()
    for row in range(first, first + len(values)):
        if field == _WORD:
            word = rows.packed.field(row, 0, rows.shape.word_bits) if order > 1 else row
            if word >= words:
                return False
            values[row - first] = word
        elif field == _CHILDREN and not is_top:
            begin, end = rows.children(row, trie.orders[order, 1])
            if not 0 <= end - begin <= words:
                return False
            values[row - first] = end - begin
        elif field == _LOG10 or not is_top:
            value = rows.log10(row) if field == _LOG10 else rows.backoff(row) + np.float32(0)
            if not value < _ABSURD_LOG10:
                return False
            values[row - first] = reinterpret(value, np.uint32)
    return True
