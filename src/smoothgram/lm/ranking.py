"""The order of next words: likeliest first, and by id among equals."""

import numpy as np

from smoothgram.jit.intrinsics import choose, reinterpret
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, single
from smoothgram.text.padding import WORD_BITS


@inline
def rank_of(log10: float, word: int) -> int:
    """An int64 that sorts in that order: the bits of the float32 cost, and then the word's id."""
    cost = choose(log10 < 0, -single(log10), single(0))
    return signed(reinterpret(cost, np.uint32)) << 32 | signed(word)


def best_first(log10s: Array, words: Array, k: int | None) -> Array:
    """The int64 ids `words` in that order, or the first `k`. `log10s` go by id."""
    ranks = np.empty(len(words), np.int64)
    _rank_all(np.ascontiguousarray(log10s, np.float32), words, ranks)
    if k is not None and k < len(ranks):
        ranks.partition(k)
        ranks = ranks[:k]
    ranks.sort()
    return ranks & WORD_BITS


@kernel
def _rank_all(log10s: Array, words: Array, ranks: Array) -> None:
    for at in range(len(words)):
        ranks[at] = rank_of(log10s[words[at]], words[at])
