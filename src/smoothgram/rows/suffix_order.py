"""See, with no search, that no suffix is missing among n-grams that are sorted from their ends.

`lmplz` and KenLM's tries list them so. Their suffixes then come in the order in which the order
below was listed, and one scan meets them all. N-grams are compared by a 64-bit hash.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import multiply_low, shift_right
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.memory import Slabs

_ODD = 0x2545F4914F6CDD1D


class Hashes(NamedTuple):
    ngrams: Array
    suffixes: Array  # one for each run of equal ones


def hash_ngrams(words: Array) -> Hashes:
    """Of the columns of `words`."""
    ngrams, suffixes = np.zeros((2, words.shape[1]), np.int64)
    return Hashes(ngrams, suffixes[: _hash(words, ngrams, suffixes)])


class SuffixScan:
    """Takes each order from the second on, piece by piece."""

    def __init__(self) -> None:
        self.met_all = True
        self._order, self._slabs = 2, Slabs()
        self._lower: deque[Array] = deque()
        self._own: deque[Array] = deque()

    def next_order(self) -> None:
        self._order, self._lower, self._own = self._order + 1, self._own, deque()
        self._slabs = Slabs()

    def add(self, hashes: Hashes, is_top: bool) -> None:
        own, suffixes = hashes
        while self._order > 2 and len(suffixes) and self._lower:
            met_and_passed = _scan(suffixes, self._lower[0])
            suffixes = suffixes[met_and_passed >> 32 :]
            self._lower[0] = self._lower[0][met_and_passed & 0xFFFFFFFF :]
            if not len(self._lower[0]):
                self._lower.popleft()
        if self._order > 2 and len(suffixes):
            self.met_all = False
            self._own.clear()
        if self.met_all and not is_top:
            self._own.append(self._slabs.copy(own))


@inline
def _with_word(rest: int, word: int) -> int:
    mixed = multiply_low(rest ^ signed(word) + 1, _ODD)
    return mixed ^ shift_right(mixed, 29)


@kernel
def _hash(words: Array, whole: Array, suffixes: Array) -> int:
    for place in range(len(words) - 1, 0, -1):
        own = words[place]
        for column in range(len(suffixes)):
            suffixes[column] = _with_word(suffixes[column], own[column])
    for column in range(len(suffixes)):
        whole[column] = _with_word(suffixes[column], words[0, column])
    runs, before = 0, 0
    for column in range(len(suffixes)):
        suffix = suffixes[column]
        suffixes[unsigned(runs)] = suffix
        runs, before = runs + ((suffix != before) | (column == 0)), suffix
    return runs


@kernel
def _scan(wanted: Array, listed: Array) -> int:
    """Go on until either runs out. Returns `how many were met << 32 | how many were passed`."""
    passed = 0
    for met in range(len(wanted)):
        passed += met > 0  # it differs from the one before
        while passed < len(listed) and listed[unsigned(passed)] != wanted[met]:
            passed += 1
        if passed == len(listed):
            return met << 32 | passed
    return len(wanted) << 32 | passed
