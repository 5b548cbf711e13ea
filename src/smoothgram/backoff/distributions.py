"""The whole distribution of the next word, under a back-off table."""

from collections.abc import Sequence

import numpy as np

from smoothgram.backoff.columns import damaged_table
from smoothgram.backoff.fallback import FIXED_DISTRIBUTION, FIXED_PENALTY, Fallback
from smoothgram.backoff.layouts.trie import LOG10, TAG, Trie
from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed
from smoothgram.text.word_index import BEGIN


class Distributions:
    def __init__(self, trie: Trie, fallback: Fallback) -> None:
        self._trie, self._fallback = trie, fallback
        self._unigrams = trie.slots_of(1)[:-1, LOG10].copy().view(np.float32)

    def after(self, contexts: Sequence[Array]) -> Array:
        log10s = np.tile(self._unigrams, (len(contexts), 1))
        for context, row in zip(contexts, log10s, strict=True):
            recent = context[max(0, len(context) + 1 - len(self._trie.orders)) :]
            recent = recent[np.flatnonzero(recent == BEGIN).max(initial=0) :]
            _apply_contexts(self._trie, self._fallback, recent.astype(np.int64), row)
        if not (log10s < np.inf).all():  # NaN too
            raise damaged_table()
        return log10s


@kernel
def _apply_contexts(trie: Trie, fallback: Fallback, history: Array, log10s: Array) -> None:
    """Turn the unigrams' scores into those after `history`, from its shortest context up.

    `history` is word ids, oldest first, and `log10s` is float32 by word id.
    """
    is_fixed = fallback.rule == FIXED_DISTRIBUTION
    shortest = max(len(history), 1) if is_fixed else 1  # a fixed fallback skips the shorter ones
    for length in range(shortest, len(history) + 1):
        node, own = trie.node_of(history[len(history) - length :]), trie.at_order(length)
        paid = own.backoff(node) if node >= 0 else np.float32(0)
        if fallback.rule == FIXED_PENALTY:
            paid = np.float32(fallback.log10_penalty)
        below = fallback.log10_base if is_fixed else log10s
        for word in range(len(log10s)):
            log10s[word] = below[word] + paid
        if node >= 0:
            upper = trie.at_order(length + 1)
            begin, end = own.successors(node, upper.slots)
            for slot in range(begin, end):  # a spare slot repeats the next word's score
                log10s[min(signed(upper.cell(slot, TAG)) >> 1, len(log10s) - 1)] = upper.log10(slot)
