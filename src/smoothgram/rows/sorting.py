"""Turn n-grams, given in any order, into one order's sorted rows.

A bucket holds the n-grams of a narrow range of first words. Their prefixes lie in a narrow range of
rows at each lower order, so finding the prefixes and sorting the bucket both stay in the cache.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from smoothgram.jit.kernel import kernel
from smoothgram.rows.buckets import Buckets
from smoothgram.rows.index import ABSENT, RowIndex
from smoothgram.runtime.arrays import Array, signed, unsigned

Result = TypeVar("Result")


class SortedBucket(NamedTuple):
    first_row: int  # how many n-grams the buckets before this one had, orphans included
    keys: Array  # int64, ascending; copies of an n-gram stand in order of arrival
    values: Array  # uint32, (fields, keys)
    orphans: Array  # uint32, (words and fields, n-grams): those whose prefix is not a row


def sort_buckets(
    buckets: Buckets,
    lower_keys: Sequence[Array],
    work: Callable[[SortedBucket], Result],
    threads: int,
) -> list[Result]:
    """What `work` makes of each bucket, in order. `lower_keys` are of all the orders below."""
    first_keys = buckets.splitters.first_keys()
    offsets = [first_keys >> 32]  # for each order, the row at which each bucket's prefixes start
    for keys in lower_keys[1:]:
        offsets.append(keys.searchsorted(first_keys).astype(np.int64))
        first_keys = offsets[-1] << 32

    def sort(bucket: int, first_row: int, columns: Array) -> Result:
        lower_rows = [slice(*starts[bucket : bucket + 2].tolist()) for starts in offsets]
        return work(_sorted(first_row, columns, lower_keys, lower_rows))

    return buckets.drain(sort, threads)


def _sorted(
    first_row: int, columns: Array, lower_keys: Sequence[Array], lower_rows: list[slice]
) -> SortedBucket:
    """`columns` is (words and fields, n-grams). The prefixes are within `lower_rows`."""
    last, words = len(lower_keys), len(lower_keys[0])
    prefixes, orphans = columns[0].view(np.int32), columns[:, :0].copy()
    for position in range(1, last):
        rows = lower_rows[position]
        index = RowIndex(lower_keys[position][rows], words, 1, rows.start)
        prefixes = index.find(prefixes, columns[position])
    if prefixes.min(initial=0) == ABSENT:
        is_orphan = prefixes == ABSENT
        orphans, columns = columns.compress(is_orphan, 1), columns.compress(~is_orphan, 1)
        prefixes = prefixes[~is_orphan]
    permutation = sorting_permutation(prefixes, columns[last], lower_rows[-1], words.bit_length())
    keys, values = np.empty(len(permutation), np.int64), np.empty_like(columns[last + 1 :])
    _permute(permutation, prefixes, columns[last:], keys, values)
    return SortedBucket(first_row, keys, values, orphans)


def sorting_permutation(prefixes: Array, words: Array, contexts: slice, word_bits: int) -> Array:
    """A stable argsort by (prefix, word). Every prefix lies within `contexts`."""
    index_bits = len(words).bit_length()
    if (contexts.stop - contexts.start).bit_length() + word_bits + index_bits > 63:
        return np.lexsort((words, prefixes))
    # Sorting keys that carry their index in the low bits is several times as fast as an argsort.
    packed = np.empty(len(words), np.int64)
    if not _pack(prefixes, words, contexts.start, word_bits, index_bits, packed):
        packed.sort()
    packed &= (1 << index_bits) - 1
    return packed


@kernel
def _pack(
    prefixes: Array, words: Array, first_prefix: int, word_bits: int, index_bits: int, packed: Array
) -> bool:
    """`packed[i]` gets the bit fields (prefix, word, i). Returns whether it is sorted already."""
    for at in range(len(packed)):
        key = (prefixes[at] - first_prefix) << word_bits | words[at]
        packed[at] = key << index_bits | at
    descents = 0
    for at in range(len(packed) - 1):
        descents += packed[at] > packed[unsigned(at + 1)]
    return descents == 0


@kernel
def _permute(
    permutation: Array, prefixes: Array, columns: Array, keys: Array, values: Array
) -> None:
    """Fill row i from n-gram `permutation[i]`. `columns` has the last words, then the values."""
    for row in range(len(permutation)):
        ngram = unsigned(permutation[row])
        keys[row] = signed(prefixes[ngram]) << 32 | columns[0, ngram]
    for field in range(len(values)):
        for row in range(len(permutation)):
            values[field, row] = columns[unsigned(field + 1), unsigned(permutation[row])]
