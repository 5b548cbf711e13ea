"""Score one word from a decoder's state, under any layout and any back-off rule.

`step` gives the score and the matched length that `walk` gives for the same words. A state is
`state_width(order)` uint32 and holds no address, so states can be rows of one array, and be copied:

    layout, fallback = table.layout(), table.fallback
    states = np.empty((beam, state_width(table.order)), np.uint32)
    state_after(layout, fallback, np.array([BEGIN], np.uint32), states[0])
    ...
    log10, length = step(layout, fallback, states[parent], word, states[child])   # in a kernel

A state keeps the last words, as far back as they can change a score. With n = order - 1:

    state[0]                    how many words it keeps, from 0 to n; 0 is the empty context
    state[1 : 1 + n]            their ids, the most recent first
    state[1 + n : 1 + 2 * n]    for k from 1, the float32 back-off weight of the last k words
    state[1 + 2 * n :]          for k from 1, their int64 node, or -1 if the model lacks them

Entries past the words kept are arbitrary. Two hypotheses can be recombined when their
`state[: 1 + state[0]]` are equal, which is when KenLM's states are. Nodes are trusted, so a state
must come from the layout that it is used with.
"""

import numpy as np

from smoothgram.backoff.fallback import SHORTER_CONTEXT, Fallback, apply_fallback
from smoothgram.backoff.layouts.protocol import Layout
from smoothgram.jit.intrinsics import choose, load64, reinterpret, store64
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, single, unsigned

ENTRIES_PER_WORD = 4  # its id, a back-off weight, and the two halves of a node


def state_width(order: int) -> int:
    return 1 + ENTRIES_PER_WORD * (order - 1)


@inline
def context_of(state: Array, order: int, length: int) -> tuple[int, int, float]:
    """The first word, node and back-off weight of the last `length` words, for a model's order."""
    backoff = reinterpret(state[unsigned(order - 1 + length)], np.float32)
    return signed(state[unsigned(length)]), load64(state, 2 * (order + length) - 3), backoff


@inline
def _set_context(
    state: Array, order: int, length: int, first: int, node: int, backoff: float
) -> None:
    state[unsigned(length)] = first
    state[unsigned(order - 1 + length)] = reinterpret(backoff, np.uint32)
    store64(state, 2 * (order + length) - 3, node)


@inline
def _prefetch_ngrams(layout: Layout, state: Array, word: int, unigram: int) -> None:
    """Start the cache misses of all orders at once."""
    key = unigram
    for length in range(1, signed(state[0]) + 1):
        first, context, _ = context_of(state, layout.top_order(), length)
        if context < 0:
            break
        lower, upper = layout.at_order(length), layout.at_order(length + 1)
        key = upper.prefetch_ngram(lower, context, key, first, word)


@inline
def step(
    layout: Layout, fallback: Fallback, state: Array, word: int, next_state: Array
) -> tuple[float, int]:
    """The word's float32 log10 score after `state`, and the length of the n-gram that matched.

    It writes the state after the word to `next_state`, which may be `state` itself.
    """
    order, context_length = layout.top_order(), signed(state[0])
    node, first = layout.at_order(1).unigram(word), signed(word)
    _prefetch_ngrams(layout, state, word, node)
    log10, matched, backoff = layout.at_order(1).log10(node), 1, single(0)
    longest_extended, next_length = 0, min(context_length + 1, order - 1)
    # Each round starts with the n-gram of `length` words that ends in `word`, as `node` and
    # `first`. It stores that as a context of the next state, then extends it to the left.
    for length in range(1, next_length + 1):
        lower, upper = layout.at_order(length), layout.at_order(length + 1)
        earlier_word, context, context_backoff = context_of(state, order, length)
        next_backoff = single(0)
        if node >= 0:
            next_backoff = lower.backoff(node)
            longest_extended = choose(lower.has_extension(node, upper), length, longest_extended)
        _set_context(next_state, order, length, first, node, next_backoff)
        if length > context_length:
            break
        suffix, node, first, backoff = node, -1, earlier_word, context_backoff
        if suffix >= 0 and context >= 0:
            may_exist, one, two, three = upper.locate(lower, context, suffix, first, word)
            node = upper.find(word, one, two, three) if may_exist else -1
        if node >= 0:
            log10, matched = upper.log10(node), length + 1
        else:
            log10 += backoff
    # The other rules depend on how long the context is, even where the model lacks it.
    next_state[0] = longest_extended if fallback.rule == SHORTER_CONTEXT else next_length
    return apply_fallback(fallback, word, log10, matched, context_length, backoff)


@kernel
def state_after(layout: Layout, fallback: Fallback, words: Array, state: Array) -> None:
    """Write the state that follows `words`, which are uint32 ids, the oldest first."""
    state[0] = 0
    for word in words:
        step(layout, fallback, state, signed(word), state)
