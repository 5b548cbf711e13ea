"""Cut the n-grams of an order into buckets of about one size, by their first two words."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import choose
from smoothgram.jit.kernel import inline
from smoothgram.rows.keys import spell_out
from smoothgram.runtime.arrays import Array, signed, unsigned

_ROWS_A_BUCKET = 1 << 16
_MOST_BUCKETS = 1 << 10
_SAMPLES_A_BUCKET = 8


class Cuts(NamedTuple):
    """First words go in groups. The commonest of a group is cut further, by the second word."""

    shift: int  # from a word to its group
    commonest: Array  # int64, of each group
    first_buckets: Array  # int64, of each group, and then the number of buckets
    spacing: int  # 2^32 over the number of words

    @inline
    def bucket(self, first: int, second: int) -> int:
        group = unsigned(signed(first) >> self.shift)
        begin, end = self.first_buckets[group], self.first_buckets[group + unsigned(1)]
        part = signed(second) * self.spacing * (end - begin) >> 32
        other = choose(first < self.commonest[group], begin, end - 1)
        return choose(first == self.commonest[group], begin + part, other)

    @property
    def buckets(self) -> int:
        return int(self.first_buckets[-1])

    def first_keys(self) -> Array:
        """The key of the least bigram that each bucket could hold, and one past them all."""
        sizes = np.diff(self.first_buckets)
        groups = np.repeat(np.arange(len(sizes), dtype=np.int64), sizes)
        parts = np.arange(self.buckets, dtype=np.int64) - self.first_buckets[groups]
        seconds = -(-(parts << 32) // (self.spacing * sizes[groups]))
        keys = np.where(parts, self.commonest[groups] << 32 | seconds, groups << self.shift + 32)
        return np.append(keys, len(sizes) << self.shift + 32)


def cuts_for(lower_keys: Sequence[Array], expected_rows: int) -> Cuts:
    """The order below tells which words are common. Any cuts are right, so this is only speed."""
    words, lower = len(lower_keys[0]), lower_keys[-1]
    wanted = min(expected_rows // _ROWS_A_BUCKET + 1, _MOST_BUCKETS)
    shift = ((words - 1) // wanted).bit_length()
    commonest, sizes = np.zeros((2, (words - 1 >> shift) + 1), np.int64)
    if len(lower_keys) > 1 and wanted > 1:
        step = len(lower) // (wanted * _SAMPLES_A_BUCKET) + 1
        firsts = spell_out(lower_keys[:-1], lower[::step].copy())[0]
        for times, word in sorted(
            (times, word) for word, times in Counter(firsts.tolist()).items()
        ):
            commonest[word >> shift], sizes[word >> shift] = word, times // _SAMPLES_A_BUCKET
    first_buckets = np.cumsum([0, *sizes.clip(1, words)], dtype=np.int64)
    return Cuts(shift, commonest, first_buckets, ((1 << 32) - 1) // words)
