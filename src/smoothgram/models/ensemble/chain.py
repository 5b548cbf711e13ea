"""Kneser-Ney over a chain of columns, which backs off by dropping the last of them.

A chain such as c1 w1 c2 predicts a *target*, which is a word or a class. Its contexts are not
n-grams of the text, so its trie holds them in the chain's own order, nearest first. A node's
successors are then of two kinds, side by side, so that one cache miss mostly serves both:

    id 2 x        the context that is one column deeper, where that column holds x;
                  its "log10" is log10(1 + its count), and it has a back-off weight
    id 2 t + 1    the target t, with its log10 probability after this context

At order 1 those are the contexts of one column, and the distribution that they back off to.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.backoff.layouts.trie import Trie
from smoothgram.jit.intrinsics import choose, stack_array
from smoothgram.jit.kernel import inline, kernel
from smoothgram.models.ensemble.columns import Column
from smoothgram.runtime.arrays import Array, signed, single, unsigned

FEATURES_A_DEPTH = 2  # a context's log count and back-off weight

_BATCH = 64  # tokens whose cache misses overlap
_SEARCH_ENTRIES = 4 * _BATCH


class Chain(NamedTuple):
    target: int  # the number of a clustering, or WORD
    context: tuple[Column, ...]

    @property
    def columns(self) -> tuple[Column, ...]:
        return Column(0, self.target), *self.context

    @property
    def is_within_class(self) -> bool:
        """Whether it is given the target's class, which must then be its first column."""
        return self.context[0].distance == 0

    @property
    def features(self) -> int:
        """How many it gives the gate, which must learn nothing of the token to predict."""
        return 0 if self.is_within_class else FEATURES_A_DEPTH * len(self.context)


@inline
def context_id(value: int) -> int:
    return 2 * signed(value)


@inline
def target_id(value: int) -> int:
    return 2 * signed(value) + 1


@inline
def _look_up_batch(trie: Trie, values: Array, start: int, log10s: Array, features: Array) -> None:
    # For each token whose context is still in the trie: its number, that context's node, and the
    # searches for its target and for its deeper context.
    tokens, nodes = stack_array(_BATCH, np.int64), stack_array(_BATCH, np.int64)
    searches = stack_array(_SEARCH_ENTRIES, np.int64)
    first, top, live = trie.at_order(1), len(values) - 1, 0
    stop = min(start + _BATCH, values.shape[1])
    for token in range(start, stop):
        log10s[0, token] = first.log10(first.unigram(target_id(values[0, token])))
        tokens[live], nodes[live] = token, first.unigram(context_id(values[1, token]))
        live += context_id(values[1, token]) < first.slots
    for depth in range(1, top + 1):
        contexts, successors = trie.at_order(depth), trie.at_order(depth + 1)
        targets, deeper, scores = values[0], values[min(depth + 1, top)], log10s[depth]
        for token in range(start, stop):
            scores[unsigned(token)] = log10s[depth - 1, unsigned(token)]
        for at in range(live):
            token, node, search = tokens[at], nodes[at], searches[4 * at :]
            _, search[0], search[1], search[2] = successors.locate(
                contexts, node, 0, 0, target_id(targets[token])
            )
            search[3] = successors.locate(contexts, node, 0, 0, context_id(deeper[token]))[3]
            scores[token] += contexts.backoff(node)
            if len(features):
                features[2 * depth - 2, token] = contexts.log10(node)
                features[2 * depth - 1, token] = contexts.backoff(node)
        searched, live = live, 0
        for at in range(searched):
            token, search = tokens[at], searches[4 * at :]
            begin, end = search[0], search[1]
            if begin < end:
                found = successors.find(target_id(targets[token]), begin, end, search[2])
                listed = single(successors.log10(max(found, 0)))
                scores[token] = choose(found >= 0, listed, scores[token])
                if depth < top:
                    node = successors.find(context_id(deeper[token]), begin, end, search[3])
                    tokens[live], nodes[live] = token, node
                    live += node >= 0


@kernel
def look_up(trie: Trie, values: Array, log10s: Array, features: Array) -> None:
    """Score each token at every depth. All three arrays have a column for each token.

    `values` are the `column_values` of the chain. Row d of the float32 `log10s` gets the score
    after the first d columns of the context. `features` has `Chain.features` rows of zeros, which
    stay where the trie lacks a context.
    """
    for start in range(0, values.shape[1], _BATCH):
        _look_up_batch(trie, values, start, log10s, features)
