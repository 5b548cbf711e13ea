"""The back-off walk: the score of each token of a text, under any layout.

Look-ups are bound by cache misses, so a batch of tokens goes through each order together. For
"a b c d" at order 3, where order 2 found "a b" and "b c" but not "c d":

    _add_backoffs   c pays the back-off weight of "a b", and d that of "b c"
    _locate         "a b c" is prefetched, as only it has both its prefix and its suffix
    _find           "a b c" is looked up
    _take_scores    if it is there, its score replaces all that c has so far

`step.py` gives the same scores one word at a time.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.backoff.fallback import SHORTER_CONTEXT, Fallback, apply_fallback
from smoothgram.backoff.layouts.protocol import Layout, LayoutOrder
from smoothgram.jit.intrinsics import choose, stack_array
from smoothgram.jit.kernel import inline, kernel
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array, signed, single, unsigned
from smoothgram.text.padding import CONTEXT_RESET, WORD_BITS
from smoothgram.text.word_index import UNKNOWN

_BATCH = 192
_POSITIONS = _BATCH + MAX_ORDER + 1  # the batch, the context before it, and a sentinel
_SEARCH_ENTRIES = 4 * _POSITIONS


class _Batch(NamedTuple):
    """Working arrays. The first five are indexed by position, and have a sentinel at the end."""

    tokens: Array  # uint32
    log10s: Array  # float32: the score so far
    lengths: Array  # int32: of the longest n-gram found that ends here
    context_lengths: Array  # int32: of the longest n-gram found that ends just before here
    context_backoffs: Array  # float32: that n-gram's back-off weight
    ends: Array  # uint32, ascending: the positions at which the current order's n-grams end
    nodes: Array  # int64: the nodes of those n-grams
    # uint32: indices i where the n-grams i and i + 1 end at neighbouring positions, so that they
    # are the prefix and the suffix of a possible (n + 1)-gram
    pairs: Array
    searches: Array  # int64, four for each look-up: its end position, and `locate`'s numbers


@inline
def _score_unigrams(unigrams: LayoutOrder, tokens: Array, batch: _Batch) -> None:
    for at in range(len(tokens)):  # `unigram` prefetches for the second loop
        batch.tokens[at], batch.ends[at] = tokens[at], at
        batch.nodes[at] = unigrams.unigram(signed(tokens[at]) & WORD_BITS)
    batch.tokens[len(tokens)], batch.log10s[len(tokens)] = CONTEXT_RESET, 0
    for at in range(len(tokens)):
        batch.log10s[at] = unigrams.log10(batch.nodes[at])
        batch.lengths[at], batch.context_lengths[at] = 1, 0


@inline
def _add_backoffs(lower: LayoutOrder, order: int, found: int, batch: _Batch) -> int:
    """Add each n-gram's back-off weight to the token after it. Fill `pairs`, and count them."""
    pairs, batch.ends[found] = 0, 0
    for at in range(found):
        after = unsigned(batch.ends[at]) + unsigned(1)
        has_context = batch.tokens[after] < CONTEXT_RESET
        backoff = choose(has_context, lower.backoff(batch.nodes[at]), np.float32(0))
        batch.log10s[after] += backoff
        batch.context_lengths[after], batch.context_backoffs[after] = order - 1, backoff
        batch.pairs[unsigned(pairs)] = at  # kept only if the count moves on, which needs no branch
        pairs += has_context & (unsigned(batch.ends[at + 1]) == after)
    return pairs


@inline
def _locate(lower: LayoutOrder, upper: LayoutOrder, order: int, pairs: int, batch: _Batch) -> int:
    """Start a look-up for the n-gram of each pair. Fill `searches` with those that may succeed."""
    searches = 0
    for pair in range(pairs):
        at = signed(batch.pairs[pair])
        end, prefix, suffix = signed(batch.ends[at + 1]), batch.nodes[at], batch.nodes[at + 1]
        first = signed(batch.tokens[unsigned(end + 1 - order)]) & WORD_BITS
        last = signed(batch.tokens[end])
        may_exist, one, two, three = upper.locate(lower, prefix, suffix, first, last)
        for offset, value in enumerate((end, one, two, three)):
            batch.searches[unsigned(4 * searches + offset)] = value
        searches += may_exist
    return searches


@inline
def _find(upper: LayoutOrder, searches: int, batch: _Batch) -> int:
    """Finish the look-ups. Fill `ends` and `nodes` with the n-grams found, and count them."""
    found, entries = 0, batch.searches
    for at in range(0, 4 * searches, 4):
        end, one, two, three = entries[at], entries[at + 1], entries[at + 2], entries[at + 3]
        node = upper.find(signed(batch.tokens[unsigned(end)]), one, two, three)
        batch.ends[unsigned(found)], batch.nodes[unsigned(found)] = end, node
        found += node >= 0
    return found


@inline
def _take_scores(upper: LayoutOrder, order: int, found: int, batch: _Batch) -> None:
    for at in range(found):
        batch.log10s[batch.ends[at]] = upper.log10(batch.nodes[at])
        batch.lengths[batch.ends[at]] = order


@inline
def _apply_fallbacks(
    fallback: Fallback, top_order: int, count: int, as_unknown: bool, batch: _Batch
) -> None:
    context_length = -1
    for at in range(count):
        has_context = batch.tokens[at] < CONTEXT_RESET
        context_length = min(context_length + 1, top_order - 1) if has_context else 0
        word = UNKNOWN if as_unknown else signed(batch.tokens[at])
        is_listed = context_length > 0 and batch.context_lengths[at] == context_length
        backoff = batch.context_backoffs[at] if is_listed else single(0)
        batch.log10s[at], batch.lengths[at] = apply_fallback(
            fallback, word, batch.log10s[at], batch.lengths[at], context_length, backoff
        )


@inline
def _walk(
    layout: Layout,
    fallback: Fallback,
    tokens: Array,
    as_unknown: bool,
    log10s: Array,
    lengths: Array,
) -> None:
    batch = _Batch(
        stack_array(_POSITIONS, np.uint32),
        stack_array(_POSITIONS, np.float32),
        stack_array(_POSITIONS, np.int32),
        stack_array(_POSITIONS, np.int32),
        stack_array(_POSITIONS, np.float32),
        stack_array(_POSITIONS, np.uint32),
        stack_array(_POSITIONS, np.int64),
        stack_array(_POSITIONS, np.uint32),
        stack_array(_SEARCH_ENTRIES, np.int64),
    )
    top_order, unigrams = layout.top_order(), layout.at_order(1)
    for start in range(0, len(tokens), _BATCH):
        overlap = min(start, top_order - 1)  # tokens of the last batch, here only as context
        window = tokens[start - overlap : start + _BATCH]
        _score_unigrams(unigrams, window, batch)
        if as_unknown:
            for at in range(len(window)):
                batch.log10s[at] = unigrams.log10(unigrams.unigram(UNKNOWN))
        found, order = len(window), 2
        while found and order <= top_order:
            lower, upper = layout.at_order(order - 1), layout.at_order(order)
            pairs = _add_backoffs(lower, order, found, batch)
            found = _find(upper, _locate(lower, upper, order, pairs, batch), batch)
            if not as_unknown:
                _take_scores(upper, order, found, batch)
            order += 1
        if fallback.rule != SHORTER_CONTEXT:
            _apply_fallbacks(fallback, top_order, len(window), as_unknown, batch)
        for at in range(len(window) - overlap):
            log10s[unsigned(start + at)] = batch.log10s[unsigned(overlap + at)]
            lengths[unsigned(start + at)] = batch.lengths[unsigned(overlap + at)]


@kernel
def walk(layout: Layout, fallback: Fallback, tokens: Array, log10s: Array, lengths: Array) -> None:
    """Give each token its float32 score, and the uint8 length of the n-gram that matched.

    `tokens` are as `text/padding.py` makes them. The length is 0 for a fixed distribution.
    """
    _walk(layout, fallback, tokens, False, log10s, lengths)


@kernel
def walk_unknown(
    layout: Layout, fallback: Fallback, tokens: Array, log10s: Array, lengths: Array
) -> None:
    """As `walk`, but give each token the score of backing off to the unigram `<unk>` there."""
    _walk(layout, fallback, tokens, True, log10s, lengths)
