"""The back-off walk: the score of each token, under any layout.

Look-ups are bound by cache misses, so a few hundred tokens go through each order together: all
are located and prefetched, and then all are found.

A layout has `top_order()`, `at_order(k)` and `anticipate(tokens)`, which may prefetch for the last
of a few tokens, where no batch hides the misses. An order has nodes, which are integers, and:

    unigram(word)            the node of a word, at order 1
    log10(node), backoff(node)
    locate(lower, prefix, suffix, first, last)
                             start the search for an n-gram, given the order below, the nodes of
                             its prefix and suffix there, and its first and last words. Returns
                             whether it may exist, and three numbers for `find`
    find(last, *numbers)     its node, or -1
    has_extension(node, upper)     whether, as a context, it can change the next word's score

An n-gram is looked for only if its prefix and suffix were both found.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.backoff.fallback import FIXED_DISTRIBUTION, SHORTER_CONTEXT, Fallback
from smoothgram.backoff.layouts.trie import Trie, TrieOrder
from smoothgram.jit.intrinsics import choose, stack_array
from smoothgram.jit.kernel import inline, kernel
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.text.padding import CONTEXT_RESET, WORD_BITS
from smoothgram.text.word_index import UNKNOWN

_STEP = 192
_ROOM = _STEP + MAX_ORDER + 1
_SEARCH_ROOM = 4 * _ROOM


class _Work(NamedTuple):
    """Scratch for one step. The first five go by token, and have an entry past the last."""

    tokens: Array
    log10s: Array
    lengths: Array  # of the longest n-gram found so far
    context_lengths: Array  # of the longest context found so far
    context_backoffs: Array
    places: Array  # ascending: the tokens at which an n-gram of the current order ends
    nodes: Array  # of those n-grams
    pairs: Array  # which of them the next one overlaps, as a prefix does a suffix
    searches: Array  # for each search under way, its place and what `locate` returned
    last_nodes: Array  # by order: of the n-grams that end at the last token, as far as they go


@inline
def _start(unigrams: TrieOrder, tokens: Array, work: _Work) -> None:
    for at in range(len(tokens)):
        work.tokens[at], work.places[at] = tokens[at], at
        work.nodes[at] = unigrams.unigram(signed(tokens[at]) & WORD_BITS)
    work.tokens[len(tokens)], work.log10s[len(tokens)] = CONTEXT_RESET, 0
    for at in range(len(tokens)):
        work.log10s[at] = unigrams.log10(work.nodes[at])
        work.lengths[at], work.context_lengths[at] = 1, 0


@inline
def _back_off(lower: TrieOrder, order: int, found: int, work: _Work) -> int:
    """Charge the token after each n-gram found. Returns how many of those end one too."""
    pairs, work.places[found] = 0, 0
    for at in range(found):
        place = unsigned(work.places[at]) + unsigned(1)
        follows = work.tokens[place] < CONTEXT_RESET
        backoff = choose(follows, lower.backoff(work.nodes[at]), np.float32(0))
        work.log10s[place] += backoff
        work.context_lengths[place], work.context_backoffs[place] = order - 1, backoff
        work.pairs[unsigned(pairs)] = at
        pairs += follows & (unsigned(work.places[at + 1]) == place)
    return pairs


@inline
def _locate(lower: TrieOrder, upper: TrieOrder, order: int, pairs: int, work: _Work) -> int:
    """Start a search for the n-gram that each pair makes. Returns how many may exist."""
    searches = 0
    for pair in range(pairs):
        at = signed(work.pairs[pair])
        place, prefix, suffix = signed(work.places[at + 1]), work.nodes[at], work.nodes[at + 1]
        first = signed(work.tokens[unsigned(place + 1 - order)]) & WORD_BITS
        may_exist, one, two, three = upper.locate(
            lower, prefix, suffix, first, signed(work.tokens[place])
        )
        for offset, value in enumerate((place, one, two, three)):
            work.searches[unsigned(4 * searches + offset)] = value
        searches += may_exist
    return searches


@inline
def _find(upper: TrieOrder, order: int, searches: int, work: _Work) -> int:
    """Finish the searches, and return how many n-grams were found."""
    found = 0
    for at in range(searches):
        place, one, two, three = _four(work.searches, 4 * at)
        node = upper.find(signed(work.tokens[unsigned(place)]), one, two, three)
        work.places[unsigned(found)], work.nodes[unsigned(found)] = place, node
        found += node >= 0
    return found


@inline
def _take_scores(upper: TrieOrder, order: int, found: int, work: _Work) -> None:
    for at in range(found):
        work.log10s[work.places[at]] = upper.log10(work.nodes[at])
        work.lengths[work.places[at]] = order


@inline
def _four(values: Array, at: int) -> tuple[int, int, int, int]:
    return values[at], values[at + 1], values[at + 2], values[at + 3]


@inline
def _apply_fallback(fallback: Fallback, top: int, count: int, work: _Work) -> None:
    """Correct the tokens that matched less than their whole history, for the other two rules."""
    longest = 0
    for at in range(count):
        longest = 1 if work.tokens[at] >= CONTEXT_RESET else min(longest + 1, top)
        if work.lengths[at] == longest:
            continue
        if fallback.rule == FIXED_DISTRIBUTION:
            word = min(signed(work.tokens[at]), len(fallback.log10_base) - 1)
            work.log10s[at] = fallback.log10_base[word]
            if work.context_lengths[at] == longest - 1:
                work.log10s[at] += work.context_backoffs[at]
            work.lengths[at] = 0
        else:
            work.log10s[at] += fallback.log10_penalty * (longest - work.lengths[at])


@inline
def _start_as_unknown(unigrams: TrieOrder, count: int, work: _Work) -> None:
    for at in range(count):
        work.log10s[at] = unigrams.log10(unigrams.unigram(UNKNOWN))


@inline
def _finish_as_unknown(count: int, work: _Work) -> None:
    for at in range(count):
        work.tokens[at] = work.tokens[at] & CONTEXT_RESET | UNKNOWN


@kernel
def walk(layout: Trie, fallback: Fallback, tokens: Array, log10s: Array, lengths: Array) -> int:
    """Give each token its float32 score, and the uint8 length of the n-gram that matched.

    `tokens` are as `text/padding.py` makes them. The length is 0 for a fixed distribution.
    Returns how many of the last tokens can matter to a token after them.
    """
    return _walk(layout, fallback, tokens, False, log10s, lengths)


@kernel
def walk_unknown(
    layout: Trie, fallback: Fallback, tokens: Array, log10s: Array, lengths: Array
) -> None:
    """As `walk`, but give each token the score of the unigram `<unk>` in that token's context."""
    _walk(layout, fallback, tokens, True, log10s, lengths)


@kernel
def is_context(layout: Trie, word: int) -> bool:
    """Whether a longer n-gram starts with the word."""
    if layout.top_order() == 1:
        return False
    unigrams = layout.at_order(1)
    return unigrams.has_extension(unigrams.unigram(word), layout.at_order(2))


@inline
def _walk(
    layout: Trie, fallback: Fallback, tokens: Array, as_unknown: bool, log10s: Array, lengths: Array
) -> int:
    work = _Work(
        stack_array(_ROOM, np.uint32),
        stack_array(_ROOM, np.float32),
        stack_array(_ROOM, np.int32),
        stack_array(_ROOM, np.int32),
        stack_array(_ROOM, np.float32),
        stack_array(_ROOM, np.uint32),
        stack_array(_ROOM, np.int64),
        stack_array(_ROOM, np.uint32),
        stack_array(_SEARCH_ROOM, np.int64),
        stack_array(_ROOM, np.int64),
    )
    top = layout.top_order()
    for start in range(0, len(tokens), _STEP):
        history = min(start, top - 1)
        step = tokens[start - history : start + _STEP]
        _start(layout.at_order(1), step, work)
        if as_unknown:
            _start_as_unknown(layout.at_order(1), len(step), work)
        found, order = len(step), 2
        while found and order <= top:
            work.last_nodes[order - 1] = work.nodes[found - 1]
            lower, upper = layout.at_order(order - 1), layout.at_order(order)
            pairs = _back_off(lower, order, found, work)
            found = _find(upper, order, _locate(lower, upper, order, pairs, work), work)
            if not as_unknown:
                _take_scores(upper, order, found, work)
            order += 1
        if as_unknown:
            _finish_as_unknown(len(step), work)
        if fallback.rule != SHORTER_CONTEXT:
            _apply_fallback(fallback, top, len(step), work)
        for at in range(len(step) - history):
            log10s[unsigned(start + at)] = work.log10s[unsigned(history + at)]
            lengths[unsigned(start + at)] = work.lengths[unsigned(history + at)]
    if fallback.rule != SHORTER_CONTEXT or not len(tokens):
        return min(len(tokens), top - 1)
    length = min(signed(lengths[len(tokens) - 1]), top - 1)
    while length and not layout.at_order(length).has_extension(
        work.last_nodes[length], layout.at_order(length + 1)
    ):
        length -= 1
    return length
