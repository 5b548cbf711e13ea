"""Check in one pass that no suffix is missing, among n-grams that are sorted by last word first.

`lmplz` and KenLM's tries list n-grams that way. The suffixes of one order are then a subsequence of
the order below, so a merge finds them all. N-grams are compared by a 64-bit hash. If the check
fails, the n-grams may just be sorted another way, and the caller looks the suffixes up.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import multiply_low, shift_right
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.memory import Slabs

_ODD = 0x2545F4914F6CDD1D


class NgramHashes(NamedTuple):
    ngrams: Array  # int64, one for each n-gram
    suffixes: Array  # int64, of the n-grams without their first words; adjacent repeats are dropped


def hash_ngrams(words: Array) -> NgramHashes:
    """`words` is uint32, (order, n-grams)."""
    ngrams, suffixes = np.zeros((2, words.shape[1]), np.int64)
    return NgramHashes(ngrams, suffixes[: _hash(words, ngrams, suffixes)])


class SuffixScan:
    """Takes the batches of each order from 2 up, in the order in which the file lists them."""

    def __init__(self) -> None:
        self.found_all = True
        self._order, self._slabs = 2, Slabs()
        self._lower: deque[Array] = deque()  # hashes of the order below, from the last match on
        self._current: deque[Array] = deque()

    def next_order(self) -> None:
        self._order, self._lower, self._current = self._order + 1, self._current, deque()
        self._slabs = Slabs()

    def add(self, hashes: NgramHashes, is_top: bool) -> None:
        if self._order > 2 and not self._find(hashes.suffixes):  # every unigram has a row
            self.found_all = False
            self._current.clear()
        if self.found_all and not is_top:
            self._current.append(self._slabs.copy(hashes.ngrams))

    def _find(self, suffixes: Array) -> bool:
        while len(suffixes) and self._lower:
            found, skipped = divmod(_match(suffixes, self._lower[0]), 1 << 32)
            suffixes, self._lower[0] = suffixes[found:], self._lower[0][skipped:]
            if not len(self._lower[0]):
                self._lower.popleft()
        return not len(suffixes)


@inline
def _prepend(suffix_hash: int, word: int) -> int:
    mixed = multiply_low(suffix_hash ^ (signed(word) + 1), _ODD)
    return mixed ^ shift_right(mixed, 29)


@kernel
def _hash(words: Array, ngrams: Array, suffixes: Array) -> int:
    """Fill the arrays of `NgramHashes`, which start as zeros. Returns the number of suffixes."""
    for position in range(len(words) - 1, 0, -1):
        ids = words[position]
        for at in range(len(suffixes)):
            suffixes[at] = _prepend(suffixes[at], ids[at])
    for at in range(len(suffixes)):
        ngrams[at] = _prepend(suffixes[at], words[0, at])
    count, previous = 0, 0
    for at in range(len(suffixes)):
        suffix = suffixes[at]
        suffixes[unsigned(count)] = suffix
        count += (suffix != previous) | (at == 0)
        previous = suffix
    return count


@kernel
def _match(wanted: Array, listed: Array) -> int:
    """Find the hashes of `wanted` in turn along `listed`, until either array runs out.

    Returns `number found << 32 | position in listed`. The position stays on the last match, since
    the next batch may start with the same suffix.
    """
    position = 0
    for found in range(len(wanted)):
        position += found > 0  # neighbours in `wanted` differ, so step off the last match
        while position < len(listed) and listed[unsigned(position)] != wanted[found]:
            position += 1
        if position == len(listed):
            return found << 32 | position
    return len(wanted) << 32 | position
