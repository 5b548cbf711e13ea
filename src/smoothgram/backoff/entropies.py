"""The entropy of the next word under a back-off table, with no pass over the vocabulary.

It needs two sums over all words w after a context h: the mass M(h) of p(w | h), and the total T(h)
of p log p. The words that h does not list have b q(w), where b is the back-off weight and q the
distribution that h falls back on. So with sums over the successors of h alone,

    M(h) = sum p + b (M(q) - sum q)
    T(h) = sum p log p + b (T(q) - sum q log q) + b log b (M(q) - sum q)

and each distinct context of a text is summed once, from the shortest to the longest.
"""

import numpy as np

from smoothgram.backoff.fallback import FIXED_DISTRIBUTION, Fallback
from smoothgram.backoff.layouts.trie import LOG10, TAG, Trie
from smoothgram.backoff.step import context_of, state_width, step
from smoothgram.jit.kernel import inline, kernel
from smoothgram.lm.entropies import entropy_bits, multiplicities, sums_of
from smoothgram.lm.logarithm import NATS_PER_LOG10, exponential
from smoothgram.runtime.arrays import Array, signed
from smoothgram.text.padding import CONTEXT_RESET, WORD_BITS
from smoothgram.text.vocabulary import Vocabulary


class Entropies:
    def __init__(self, trie: Trie, fallback: Fallback, vocabulary: Vocabulary) -> None:
        self._trie, self._fallback, self._words = trie, fallback, multiplicities(vocabulary)
        self._is_fixed = fallback.rule == FIXED_DISTRIBUTION
        unigrams = trie.slots_of(1)[:-1, LOG10].copy().view(np.float32)
        self._unigram_sums = sums_of(unigrams, self._words)
        self._base_sums = sums_of(fallback.log10_base if self._is_fixed else unigrams, self._words)

    def before(self, tokens: Array, places: Array) -> Array:
        """As `LanguageModel.entropies`."""
        trie, order = self._trie, len(self._trie.orders)
        nodes, lengths = np.full((len(places), order), -1), np.empty(len(places), np.int64)
        state = np.zeros(state_width(order), np.uint32)
        _find_contexts(trie, self._fallback, tokens, places, state, nodes, lengths)
        sums = np.where(lengths[:, None] > 0, self._base_sums, self._unigram_sums)
        for length in range(1, order):
            counts = lengths == length if self._is_fixed else True  # that rule has no chain
            rows = np.flatnonzero((nodes[:, length] >= 0) & counts)
            _, firsts, inverse = np.unique(nodes[rows, length], True, True)
            contexts, distinct = nodes[rows[firsts]], sums[rows[firsts]]
            _extend_sums(trie, self._fallback, self._words, length, contexts, distinct)
            sums[rows] = distinct[inverse]
        return entropy_bits(sums)


@kernel
def _find_contexts(
    trie: Trie,
    fallback: Fallback,
    tokens: Array,
    places: Array,
    state: Array,
    nodes: Array,
    lengths: Array,
) -> None:
    """For the i-th of the ascending `places`, set `nodes[i, k]` to the node of the k words before.

    `lengths[i]` is how many words its state keeps. `state` is scratch, and starts as zeros.
    """
    row = 0
    for at in range(len(tokens)):
        if tokens[at] & CONTEXT_RESET:
            state[0] = 0
        if row < len(places) and places[row] == at:
            lengths[row] = state[0]
            for length in range(1, signed(state[0]) + 1):
                nodes[row, length] = context_of(state, trie.top_order(), length)[1]
            row += 1
        step(trie, fallback, state, signed(tokens[at]) & WORD_BITS, state)


@inline
def _terms(log10: float, multiplicity: float) -> tuple[float, float]:
    """p and p log10 p."""
    if not -300 < log10 < 300:
        return 0.0, 0.0
    mass = exponential(log10 * NATS_PER_LOG10) * multiplicity
    return mass, mass * log10


@inline
def _lower_log10(trie: Trie, fallback: Fallback, length: int, shorter: int, word: int) -> float:
    """log10 q(word). `shorter` is the node of the context less its first word.

    That lists every word that the context does, as each suffix of a row is a row.
    """
    if fallback.rule == FIXED_DISTRIBUTION:
        return fallback.log10_base[min(word, len(fallback.log10_base) - 1)]
    ngrams, node = trie.at_order(length), word
    if length > 1:
        may_exist, one, two, three = ngrams.locate(trie.at_order(length - 1), shorter, 0, 0, word)
        node = ngrams.find(word, one, two, three) if may_exist else -1
    return ngrams.log10(max(node, 0))


@kernel
def _extend_sums(
    trie: Trie, fallback: Fallback, words: Array, length: int, contexts: Array, sums: Array
) -> None:
    """Turn each row of `sums` from (M, T) of q into those of a context of `length` words.

    `contexts` are rows of `_find_contexts`' nodes, and `words` the `multiplicities`.
    """
    lower, upper = trie.at_order(length), trie.at_order(length + 1)
    for row in range(len(contexts)):
        node, shorter = contexts[row, length], max(contexts[row, length - 1], 0)
        mass, total, rest_mass, rest_total = 0.0, 0.0, sums[row, 0], sums[row, 1]
        begin, end = lower.successors(node, upper.slots)
        for slot in range(begin, end):
            tag = signed(upper.cell(slot, TAG))
            if tag & 1:  # not a spare slot
                word = min(tag >> 1, len(words) - 1)
                p, p_log_p = _terms(upper.log10(slot), words[word])
                q, q_log_q = _terms(
                    _lower_log10(trie, fallback, length, shorter, word), words[word]
                )
                mass, total = mass + p, total + p_log_p
                rest_mass, rest_total = rest_mass - q, rest_total - q_log_q
        b, b_log_b = _terms(lower.backoff(node), 1.0 if rest_mass > 0 else 0.0)
        sums[row, 0] = mass + b * rest_mass
        sums[row, 1] = total + b * rest_total + b_log_b * rest_mass
