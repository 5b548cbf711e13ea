"""N-grams packed into a few int64, the *limbs*, which compare as the n-grams' word ids do.

With 21 bits a word, `a b c d` is `[a << 42 | b << 21 | c, d << 42]`. So an n-gram starts with the
bits of its prefix, and lies between that prefix and the next.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed, unsigned


class Packing(NamedTuple):
    words: int  # the vocabulary's size
    bits: int  # of a word
    words_a_limb: int

    @classmethod
    def of(cls, vocabulary_size: int) -> "Packing":
        """Every limb is then at least 0, and below the largest int64."""
        bits = vocabulary_size.bit_length()
        return cls(vocabulary_size, bits, 63 // bits)

    def limbs(self, order: int) -> int:
        return -(-order // self.words_a_limb)

    def last_limb_mask(self, order: int) -> int:
        """The bits that an n-gram uses in its last limb. A longer one has further words below."""
        return -1 << self.bits * (-order % self.words_a_limb)

    def pack(self, words: Array, spare_rows: int = 0) -> Array:
        """From uint32 (order, n-grams) to int64 (limbs + `spare_rows`, n-grams)."""
        columns = np.empty((self.limbs(len(words)) + spare_rows, words.shape[1]), np.int64)
        self.pack_into(words, columns)
        return columns

    def pack_into(self, words: Array, columns: Array) -> None:
        _pack(self, np.ascontiguousarray(words), columns)

    def unpack(self, records: Array, order: int, first: int = 0) -> Array:
        """From int64 (n-grams, limbs or more) to uint32 (positions from `first` on, n-grams)."""
        words = np.empty((order - first, len(records)), np.uint32)
        _unpack(self, records, first, words)
        return words


VALUE_PACKING = Packing(1 << 32, 32, 2)  # one or two uint32 values share a limb


@kernel
def _pack(packing: Packing, words: Array, columns: Array) -> None:
    for position in range(len(words)):
        ids, limbs = words[position], columns[position // packing.words_a_limb]
        place = position % packing.words_a_limb
        shift, earlier_words = packing.bits * (packing.words_a_limb - 1 - place), -min(place, 1)
        for at in range(len(ids)):
            limbs[at] = limbs[at] & earlier_words | signed(ids[at]) << shift


@kernel
def _unpack(packing: Packing, records: Array, first: int, words: Array) -> None:
    for position in range(first, first + len(words)):
        ids, limb = words[position - first], unsigned(position // packing.words_a_limb)
        shift = packing.bits * (packing.words_a_limb - 1 - position % packing.words_a_limb)
        for at in range(len(ids)):
            ids[at] = records[at, limb] >> shift & (1 << packing.bits) - 1
