"""Turn n-grams, given in any order, into one order's sorted rows.

An n-gram starts as its prefix does. So a bucket of n-grams finds its prefixes among a
few rows, and is sorted, without leaving the cache.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from smoothgram.jit.kernel import kernel
from smoothgram.rows.buckets import Buckets
from smoothgram.rows.index import ABSENT, RowIndex
from smoothgram.runtime.arrays import Array, signed, unsigned

Result = TypeVar("Result")


class Sorted(NamedTuple):
    first_row: int  # how many n-grams the buckets before this one had, orphans included
    keys: Array  # ascending, and repeated if an n-gram was
    values: Array  # uint32, a column for each key
    orphans: Array  # the words and values of each n-gram whose prefix is no row, as a column


def sort_buckets(
    buckets: Buckets, lower_keys: Sequence[Array], work: Callable[[Sorted], Result], threads: int
) -> list[Result]:
    """What `work` makes of each bucket, in order. `lower_keys` are of all the orders below."""
    first_keys = buckets.cuts.first_keys()
    edges = [first_keys >> 32]  # for each order, the row at which each bucket's prefixes start
    for keys in lower_keys[1:]:
        edges.append(keys.searchsorted(first_keys).astype(np.int64))
        first_keys = edges[-1] << 32

    def sort(bucket: int, first_row: int, columns: Array) -> Result:
        lower_rows = [slice(*own[bucket : bucket + 2].tolist()) for own in edges]
        return work(_sorted(first_row, columns, lower_keys, lower_rows))

    return buckets.drain(sort, threads)


def _sorted(
    first_row: int, columns: Array, lower_keys: Sequence[Array], lower_rows: list[slice]
) -> Sorted:
    last, words = len(lower_keys), len(lower_keys[0])
    prefixes, orphans = columns[0].view(np.int32), columns[:, :0].copy()
    for place in range(1, last):
        rows = lower_rows[place]
        index = RowIndex(lower_keys[place][rows], words, 1, rows.start)
        prefixes = index.find(prefixes, columns[place])
    if prefixes.min(initial=0) == ABSENT:
        is_lost = prefixes == ABSENT
        orphans, columns = columns.compress(is_lost, 1), columns.compress(~is_lost, 1)
        prefixes = prefixes[~is_lost]
    places = ascending(prefixes, columns[last], lower_rows[-1], words.bit_length())
    keys, values = np.empty(len(places), np.int64), np.empty_like(columns[last + 1 :])
    _rearrange(places, prefixes, columns[last:], keys, values)
    return Sorted(first_row, keys, values, orphans)


def ascending(prefixes: Array, words: Array, contexts: slice, word_bits: int) -> Array:
    """Where the n-grams stand, in order of key. Their prefixes are among `contexts`."""
    place_bits = len(words).bit_length()
    if (contexts.stop - contexts.start).bit_length() + word_bits + place_bits > 63:
        return np.lexsort((words, prefixes))
    # Sorting numbers that carry their place is several times as fast as an argsort.
    places = np.empty(len(words), np.int64)
    if not _number(prefixes, words, contexts.start, word_bits, place_bits, places):
        places.sort()
    places &= (1 << place_bits) - 1
    return places


@kernel
def _number(
    prefixes: Array, words: Array, first_prefix: int, word_bits: int, place_bits: int, out: Array
) -> bool:
    """Pack each key with its place. Returns whether they ascend already."""
    for place in range(len(out)):
        key = prefixes[place] - first_prefix << word_bits | words[place]
        out[place] = key << place_bits | place
    descents = 0
    for place in range(len(out) - 1):
        descents += out[place] > out[unsigned(place + 1)]
    return descents == 0


@kernel
def _rearrange(places: Array, prefixes: Array, columns: Array, keys: Array, values: Array) -> None:
    """`columns` has the last words, and then the values."""
    for row in range(len(places)):
        place = unsigned(places[row])
        keys[row] = signed(prefixes[place]) << 32 | columns[0, place]
    for field in range(len(values)):
        for row in range(len(places)):
            values[field, row] = columns[unsigned(field + 1), unsigned(places[row])]
