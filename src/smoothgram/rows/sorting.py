"""Sort a bucket of n-grams whose prefixes have been found."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import prefetch
from smoothgram.jit.kernel import kernel
from smoothgram.rows.joining import Matches
from smoothgram.rows.packed import Packing
from smoothgram.runtime.arrays import Array, signed, unsigned

# `combine(values, starts, example)` gives one column of values for each distinct n-gram, whose
# columns begin at `starts[i]`, in order of arrival. `example` is the word ids of one that repeats.
Combine = Callable[[Array, Array, Array], Array]

_AHEAD = 16


class SortedBucket(NamedTuple):
    """Distinct n-grams, in ascending order."""

    keys: Array  # int64, (n-grams, limbs)
    words: Array  # uint32: the last of each
    values: Array  # uint32, (fields, n-grams)
    successors: Array  # uint32: how many of the n-grams each context has


def sort_bucket(
    ngrams: Matches, contexts: int, packing: Packing, order: int, fields: int, combine: Combine
) -> SortedBucket:
    """Each record ends in a limb of values. Its prefix is among `contexts` rows."""
    records, prefixes = ngrams
    size, last_words = len(records), packing.unpack(records, order, order - 1)[0]
    permutation = sorting_permutation(prefixes, last_words, slice(0, contexts), packing.bits)
    keys, words = np.empty((size, records.shape[1] - 1), np.int64), np.empty(size, np.uint32)
    values, successors = np.empty((fields, size), np.uint32), np.zeros(contexts, np.uint32)
    bucket = SortedBucket(keys, words, values, successors)
    if not _permute(permutation, ngrams, last_words, bucket):
        return bucket
    repeats = (keys[1:] == keys[:-1]).all(axis=1)
    starts = np.flatnonzero(np.append(True, ~repeats))
    example = packing.unpack(keys[[repeats.argmax()]], order)[:, 0]
    return SortedBucket(keys[starts], words[starts], combine(values, starts, example), successors)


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
def _permute(permutation: Array, ngrams: Matches, last_words: Array, bucket: SortedBucket) -> int:
    """Fill row i from n-gram `permutation[i]`. Returns how many repeat the row before them.

    Those are not counted as successors.
    """
    records, limbs, repeats, before = ngrams.records, bucket.keys.shape[1], 0, -1
    for row in range(len(permutation)):
        prefix = ngrams.rows[unsigned(permutation[row])]
        bucket.words[row] = last_words[unsigned(permutation[row])]
        key = signed(prefix) << 32 | bucket.words[row]
        bucket.successors[unsigned(prefix)] += key != before
        repeats, before = repeats + (key == before), key
    firsts, lasts = bucket.values[0], bucket.values[len(bucket.values) - 1]
    for row in range(len(permutation)):
        ahead = permutation[unsigned(min(row + _AHEAD, len(permutation) - 1))]
        prefetch(records, ahead * (limbs + 1))
        values = records[unsigned(permutation[row]), unsigned(limbs)]
        lasts[row] = values  # overwritten at once if there is only one field
        firsts[row] = values >> 32
    for limb in range(limbs):
        for row in range(len(permutation)):
            bucket.keys[row, limb] = records[unsigned(permutation[row]), limb]
    return repeats
