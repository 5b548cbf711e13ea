"""Between a model's rows and levels of paged arrays, for editing a model that is too large."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from smoothgram.backoff.columns import Columns, OrderColumns
from smoothgram.backoff.listing import Level, Listing, NgramRows
from smoothgram.rows import paged
from smoothgram.rows.keys import MAX_ROWS, make_keys, prefixes_of, words_of
from smoothgram.rows.pager import Pager
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.scratch import Computed


def paged_levels(ngrams: NgramRows, pager: Pager) -> list[Level]:
    sizes = ngrams.sizes
    if max(sizes) > MAX_ROWS:
        raise SmoothgramError("this is past the limit of 2^31 n-grams an order")

    def column(read: Callable[[int, slice], Array], order: int) -> Array:
        return pager.page(Computed(sizes[order - 1], partial(read, order)))

    def values(side: int, order: int, rows: slice) -> Array:
        return ngrams.values(order, rows)[side]

    levels, successors = [], np.array(sizes[:1])
    for order in range(1, len(sizes) + 1):
        keys = paged.keys_of(column(ngrams.last_words, order), successors)
        log10s, backoffs = (column(partial(values, side), order) for side in (0, 1))
        levels.append(Level(keys, log10s, backoffs if order < len(sizes) else None))
        successors = column(ngrams.successor_counts, order)
    return levels


def rows_of(levels: Sequence[Level]) -> NgramRows:
    """The levels may be in memory or paged."""
    if (first := paged.first_paged(*(level.keys for level in levels))) is None:
        return Listing(list(levels))
    orders = []
    for (keys, log10s, backoffs), upper in zip(levels, [*levels[1:], None], strict=True):
        successors = np.zeros(0, np.uint32)
        if upper:
            ones = upper.keys >= 0
            successors = paged.sum_into(prefixes_of(upper.keys), ones, len(keys)).astype(np.uint32)
        backoffs = np.zeros(0, np.float32) if backoffs is None else backoffs
        columns = keys.astype(np.uint32), log10s, backoffs, successors
        orders.append(OrderColumns(*map(paged.stored, columns)))
    return Columns(orders, first.pager.folder)


def selected(levels: Sequence[Level], keep: Sequence[Array | None]) -> list[Level]:
    """As `Listing.select`."""
    moves = [None if mask is None else paged.new_positions(mask) for mask in keep]
    kept = []
    for level, mask, new_prefixes in zip(levels, keep, [None, *moves], strict=False):
        keys, log10s, backoffs = level
        if mask is not None:
            keys, log10s = paged.compressed(keys, mask), paged.compressed(log10s, mask)
            backoffs = None if backoffs is None else paged.compressed(backoffs, mask)
        prefixes, words = (
            ids if new_ids is None else paged.gather(new_ids, ids.astype(np.uint32))
            for ids, new_ids in ((prefixes_of(keys), new_prefixes), (words_of(keys), moves[0]))
        )
        kept.append(Level(make_keys(prefixes, words), log10s, backoffs))
    return kept
