"""Sort a bucket of n-grams whose prefixes have been found."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import prefetch
from smoothgram.jit.kernel import kernel
from smoothgram.rows.joining import Matches
from smoothgram.rows.keys import WORD_MASK, count_successors
from smoothgram.rows.packed import Packing
from smoothgram.runtime.arrays import Array, signed, unsigned

# `combine(values, starts, example)` gives one column of values for each distinct n-gram, whose
# columns begin at `starts[i]`, in order of arrival. `example` is the word ids of one that repeats.
Combine = Callable[[Array, Array, Array], Array]

_AHEAD = 16
_MOVES_A_ROW = 16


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
    row_keys, permutation, successors = sort_rows(prefixes, last_words, contexts, packing.words)
    keys, words = np.empty((size, records.shape[1] - 1), np.int64), np.empty(size, np.uint32)
    values = np.empty((fields, size), np.uint32)
    bucket = SortedBucket(keys, words, values, successors)
    if not _permute(permutation, row_keys, records, bucket):
        return bucket
    repeats = row_keys[1:] == row_keys[:-1]
    starts = np.flatnonzero(np.append(True, ~repeats))
    example = packing.unpack(keys[[repeats.argmax()]], order)[:, 0]
    successors = count_successors(row_keys[starts], slice(0, contexts))
    return SortedBucket(keys[starts], words[starts], combine(values, starts, example), successors)


def sort_rows(
    prefixes: Array, words: Array, contexts: int, size: int
) -> tuple[Array, Array, Array]:
    """A stable sort: the keys of `keys.py`, each one's uint32 origin, and each context's count.

    Word ids are spread evenly over the vocabulary's `size`, so a row's place among its context's
    can be computed nearly. A counting sort by that place leaves an insertion sort little to do.
    """
    keys, origins = np.empty(len(words), np.int64), np.empty(len(words), np.uint32)
    counts = np.zeros(contexts, np.uint32)
    if not _count_rows(prefixes, words, keys, origins, counts):
        firsts, cursors = np.empty_like(counts), np.zeros(len(words) + 1, np.uint32)
        places = np.empty_like(origins)
        _estimate_places(prefixes, words, WORD_MASK // size, counts, firsts, places)
        _sort_by_place(prefixes, words, places, cursors, keys, origins)
        if not _insertion_sort(keys, origins):
            ascending = keys.argsort(kind="stable")
            keys, origins = keys[ascending], origins[ascending]
    return keys, origins, counts


@kernel
def _count_rows(prefixes: Array, words: Array, keys: Array, origins: Array, counts: Array) -> bool:
    """Fill the arrays as if the rows were sorted already, and return whether they are."""
    for at in range(len(keys)):
        keys[at], origins[at] = signed(prefixes[at]) << 32 | words[at], at
    for at in range(len(keys)):
        counts[unsigned(prefixes[at])] += 1
    descents = 0
    for at in range(len(keys) - 1):
        descents += keys[at] > keys[unsigned(at + 1)]
    return descents == 0


@kernel
def _estimate_places(
    prefixes: Array, words: Array, spacing: int, counts: Array, firsts: Array, places: Array
) -> None:
    """`word * spacing` is a 32-bit fraction of the vocabulary. `firsts` is scratch."""
    row = 0
    for context in range(len(counts)):
        firsts[context], row = row, row + counts[context]
    for at in range(len(places)):
        context = unsigned(prefixes[at])
        places[at] = firsts[context] + (signed(words[at]) * spacing * signed(counts[context]) >> 32)


@kernel
def _sort_by_place(
    prefixes: Array, words: Array, places: Array, cursors: Array, keys: Array, origins: Array
) -> None:
    """A stable counting sort into `keys` and `origins`. `cursors` is zeros at first."""
    for at in range(len(places)):
        cursors[unsigned(places[at] + 1)] += 1
    row = 0
    for place in range(len(cursors)):
        cursors[place] = row = row + cursors[place]
    for at in range(len(places)):
        target = cursors[places[at]]
        keys[target], origins[target] = signed(prefixes[at]) << 32 | words[at], at
        cursors[places[at]] = target + 1


@kernel
def _insertion_sort(keys: Array, origins: Array) -> bool:
    """Stable. It gives up, and returns False, once it has moved too many rows."""
    moves_left = _MOVES_A_ROW * len(keys)
    for at in range(1, len(keys)):
        key, origin, place = keys[unsigned(at)], origins[unsigned(at)], at
        if key < keys[unsigned(at - 1)]:
            while place and key < keys[unsigned(place - 1)]:
                keys[unsigned(place)] = keys[unsigned(place - 1)]
                origins[unsigned(place)] = origins[unsigned(place - 1)]
                place -= 1
            keys[unsigned(place)], origins[unsigned(place)] = key, origin
            moves_left -= at - place
            if moves_left < 0:
                return False
    return True


@kernel
def _permute(origins: Array, row_keys: Array, records: Array, bucket: SortedBucket) -> int:
    """Fill row i from `records[origins[i]]`. Returns how many rows repeat the one before."""
    limbs, repeats = bucket.keys.shape[1], 0
    for row in range(len(origins)):
        bucket.words[row] = row_keys[row] & WORD_MASK
    for row in range(len(origins) - 1):
        repeats += row_keys[row] == row_keys[unsigned(row + 1)]
    firsts, lasts = bucket.values[0], bucket.values[len(bucket.values) - 1]
    for row in range(len(origins)):
        prefetch(records, origins[unsigned(min(row + _AHEAD, len(origins) - 1))] * (limbs + 1))
        values = records[origins[row], unsigned(limbs)]
        lasts[row] = values  # overwritten at once if there is only one field
        firsts[row] = values >> 32
    for limb in range(limbs):
        for row in range(len(origins)):
            bucket.keys[row, limb] = records[origins[row], limb]
    return repeats
