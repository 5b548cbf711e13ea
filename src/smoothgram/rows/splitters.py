"""Splitters that partition an order's n-grams into buckets of about one size, as in sample sort."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import choose
from smoothgram.jit.kernel import inline
from smoothgram.rows.keys import spell_out
from smoothgram.runtime.arrays import Array, signed, unsigned

_ROWS_PER_BUCKET = 1 << 16
_MAX_BUCKETS = 1 << 10
_SAMPLES_PER_BUCKET = 8


class Splitters(NamedTuple):
    """Maps an n-gram's first two words to its bucket. Buckets ascend with the n-grams.

    First words are grouped by `word >> shift`. A group has one bucket, unless its most frequent
    word is a heavy hitter such as `the`. That word's n-grams are spread over several buckets by
    their second word; the group's lower words join the first of these, and higher ones the last.
    """

    shift: int
    heavy_hitters: Array  # int64: the most frequent word of each group
    first_buckets: Array  # int64: each group's first bucket, and then the number of buckets
    word_scale: int  # 2^32 // vocabulary size, so `word * word_scale` is a 32-bit fraction

    @inline
    def bucket(self, first: int, second: int) -> int:
        group = unsigned(signed(first) >> self.shift)
        begin, end = self.first_buckets[group], self.first_buckets[group + unsigned(1)]
        by_second_word = begin + (signed(second) * self.word_scale * (end - begin) >> 32)
        first_or_last = choose(first < self.heavy_hitters[group], begin, end - 1)
        return choose(first == self.heavy_hitters[group], by_second_word, first_or_last)

    @property
    def buckets(self) -> int:
        return int(self.first_buckets[-1])

    def first_keys(self) -> Array:
        """The lowest bigram key that maps to each bucket, and then a key above all bigrams."""
        sizes = np.diff(self.first_buckets)
        groups = np.repeat(np.arange(len(sizes), dtype=np.int64), sizes)
        in_group = np.arange(self.buckets, dtype=np.int64) - self.first_buckets[groups]
        seconds = -(-(in_group << 32) // (self.word_scale * sizes[groups]))  # rounded up
        group_starts = groups << self.shift + 32
        keys = np.where(in_group, self.heavy_hitters[groups] << 32 | seconds, group_starts)
        return np.append(keys, len(sizes) << self.shift + 32)


def choose_splitters(lower_keys: Sequence[Array], expected_rows: int) -> Splitters:
    """Heavy hitters come from a sample of the order below. A poor choice costs only time."""
    words, lower = len(lower_keys[0]), lower_keys[-1]
    wanted = min(expected_rows // _ROWS_PER_BUCKET + 1, _MAX_BUCKETS)
    shift = ((words - 1) // wanted).bit_length()
    heavy_hitters, sizes = np.zeros((2, (words - 1 >> shift) + 1), np.int64)
    if len(lower_keys) > 1 and wanted > 1:
        step = len(lower) // (wanted * _SAMPLES_PER_BUCKET) + 1
        first_words = spell_out(lower_keys[:-1], lower[::step].copy())[0]
        for word, count in reversed(Counter(first_words.tolist()).most_common()):
            heavy_hitters[word >> shift], sizes[word >> shift] = word, count // _SAMPLES_PER_BUCKET
    first_buckets = np.cumsum([0, *sizes.clip(1, words)], dtype=np.int64)
    return Splitters(shift, heavy_hitters, first_buckets, ((1 << 32) - 1) // words)
