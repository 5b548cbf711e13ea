"""The whole distribution of the next word, under a back-off table."""

from collections.abc import Sequence

import numpy as np

from smoothgram.backoff.columns import damaged_table
from smoothgram.backoff.fallback import SHORTER_CONTEXT, Fallback, apply_fallback
from smoothgram.backoff.layouts.trie import LOG10, TAG, Trie
from smoothgram.backoff.step import context_of, state_after, state_width
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, single
from smoothgram.text.word_index import BEGIN


class Distributions:
    def __init__(self, trie: Trie, fallback: Fallback) -> None:
        self._trie, self._fallback = trie, fallback
        self._unigrams = trie.slots_of(1)[:-1, LOG10].copy().view(np.float32)

    def after(self, contexts: Sequence[Array]) -> Array:
        """Float32 log10 scores: a row for each context of word ids, and a column for each word."""
        order, log10s = len(self._trie.orders), np.tile(self._unigrams, (len(contexts), 1))
        state = np.empty(state_width(order), np.uint32)
        for context, row in zip(contexts, log10s, strict=True):
            words, lengths = np.ascontiguousarray(context, np.uint32), np.ones(len(row), np.uint8)
            _score_all(self._trie, self._fallback, words, state, row, lengths)
        if not (log10s < np.inf).all():  # NaN too
            raise damaged_table()
        return log10s


@inline
def context_start(context: Array, order: int) -> int:
    """Where the words that count begin: the last `order` - 1 words, but none before an `<s>`."""
    start = len(context)
    while start > max(0, len(context) + 1 - order):
        start -= 1
        if context[start] == BEGIN:
            break
    return start


@kernel
def _score_all(
    trie: Trie, fallback: Fallback, context: Array, state: Array, log10s: Array, lengths: Array
) -> None:
    """Turn the unigrams' scores and matched lengths, by word id, into those after `context`.

    For each suffix of the context, shortest first, every word pays its back-off weight, and then
    its successors get their listed scores. `state` is scratch.
    """
    context = context[context_start(context, trie.top_order()) :]
    state_after(trie, fallback, context, state)
    backoff = single(0)
    for length in range(1, signed(state[0]) + 1):
        _, node, backoff = context_of(state, trie.top_order(), length)
        if node < 0:
            continue
        for word in range(len(log10s)):
            log10s[word] += backoff
        upper = trie.at_order(length + 1)
        begin, end = trie.at_order(length).successors(node, upper.slots)
        for slot in range(begin, end):  # a spare slot repeats the next word and its score
            word = min(signed(upper.cell(slot, TAG)) >> 1, len(log10s) - 1)
            log10s[word], lengths[word] = upper.log10(slot), length + 1
    if fallback.rule != SHORTER_CONTEXT:
        for word in range(len(log10s)):
            log10s[word], _ = apply_fallback(
                fallback, word, log10s[word], lengths[word], len(context), backoff
            )
