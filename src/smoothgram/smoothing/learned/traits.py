"""What the network knows of an n-gram, and what Kneser-Ney would do with it.

Traits are small logarithms and flags, a byte each, in packs of eight. An n-gram's features are
its own two packs, and those of its suffix, its context, its suffix's context and three words.
All but the words' depend only on n-grams with the same next-to-last word, so a shard has them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smoothgram.counts.statistics import predicted
from smoothgram.counts.table import Counts, OrderCounts
from smoothgram.rows.keys import WORD_MASK, context_runs
from smoothgram.runtime.arrays import Array, signed
from smoothgram.runtime.intrinsics import prefetch
from smoothgram.runtime.jit import kernel
from smoothgram.runtime.threads import run_all
from smoothgram.smoothing.base import Rows, Split
from smoothgram.smoothing.driver import combine
from smoothgram.text.vocabulary import Vocabulary

PACKS = 8
FEATURES = 8 * PACKS
_FLAG = 16


class Packs(NamedTuple):
    """int64 packs. Those of the order below order 1 are a single zero."""

    keys: Array
    suffixes: Array
    own: Array  # two for each row
    contexts: Array
    context_words: Array  # uint32, two for each context: its first word and its last
    lower_keys: Array
    lower_own: Array
    lower_contexts: Array
    words: Array


@dataclass(frozen=True)
class OrderTraits:
    order: int
    counts: OrderCounts
    discounts: Array  # by adjusted count, from 0 to 3
    packs: Packs

    def kneser_ney(self, rows: Array | slice) -> tuple[Array, Array]:
        """What each row keeps and passes."""
        adjusted = self.counts.adjusted[rows]
        passed = self.discounts.take(adjusted, mode="clip")
        return adjusted - passed, passed

    def features(self, rows: Array) -> Array:
        """int8, FEATURES for each row."""
        packs = np.empty((len(rows), PACKS), np.int64)
        _gather(self.packs, rows, packs)
        return packs.view(np.int8)


def traits_by_order(
    counts: Counts, discounts: Sequence[Sequence[float]], threads: int
) -> Iterator[OrderTraits]:
    """Each order in turn, holding on to no more than the one below."""
    words, nothing = word_packs(counts), np.zeros(2, np.int64)
    lower = Packs(nothing, nothing, nothing, nothing, nothing, nothing, nothing, nothing, words)
    below = np.array([1 / counts.vocabulary.predictable])
    context_words = np.zeros((1, 2), np.uint32)
    for order, rows in enumerate(counts.orders, 1):
        rows, by_count = predicted(rows, order), np.array([0.0, *discounts[order - 1]])
        packs = Packs(
            rows.keys,
            rows.suffixes,
            np.empty(2 * len(rows.keys), np.int64),
            np.zeros(len(context_words), np.int64),
            context_words.reshape(-1),
            lower.keys,
            lower.own,
            lower.contexts,
            words,
        )
        traits = OrderTraits(order, rows, by_count, packs)
        below = _fill(traits, below, threads)
        yield traits
        if order < counts.order:
            last = rows.keys.astype(np.uint32)
            first = context_words[:, 0].take(rows.keys >> 32) if order > 1 else last
            lower, context_words = packs, np.column_stack([first, last])


def _fill(traits: OrderTraits, below: Array, threads: int) -> Array:
    """Fill the packs of rows and contexts. Gives Kneser-Ney's probabilities, as `below` is."""
    counts, packs = traits.counts, traits.packs
    probabilities = np.empty(len(counts.keys))

    def fill(run: tuple[slice, slice]) -> None:
        contexts, own = run
        rows = Rows(
            traits.order, counts.counts[own], counts.adjusted[own], counts.keys[own], contexts
        )
        kept, passed = traits.kneser_ney(own)
        lower = below.take(counts.suffixes[own])
        found = combine(rows, Split(kept, rows.total(passed)), lower, interpolated=True)
        probabilities[own] = found.probabilities
        seen = rows.counts > 0
        raw, adjusted = _at_least_one(rows.counts), _at_least_one(rows.adjusted)
        near, middle, far = (
            [raw] * 3 if counts.bursts is None else _at_least_one(counts.bursts[:, own])
        )
        total, followers = _at_least_one(rows.total(rows.adjusted)), _at_least_one(rows.total(seen))
        raw_total = _at_least_one(rows.total(rows.counts))
        _pack(
            packs.own[2 * own.start : 2 * own.stop],
            _log(adjusted) >> 1,
            _log(raw / adjusted),
            _log(raw / middle),
            _log(middle / far),
            _log(lower * 2**16) >> 1,
            _log(lower * rows.spread(total) / adjusted) >> 1,
            _FLAG * (adjusted == 1),
            _FLAG * (middle == 1),
            # The second pack, which longer n-grams do not see.
            _FLAG * (adjusted == 2),
            _FLAG * (adjusted == 3),
            _FLAG * (raw == 1),
            _FLAG * (near == 1),
            _log(raw / near),
            _log(adjusted / middle),
            _log(found.probabilities / lower) >> 1,
            _FLAG * (raw == 2),
        )
        _pack(
            packs.contexts[contexts],
            _log(total) >> 1,
            _log(total / followers),
            _FLAG * (followers == 1),
            _log(raw_total / total),
            _log(raw_total / _at_least_one(rows.total(middle * seen))),
            _log(found.backoffs),
            _log(rows.total(lower * seen) * 2**8) >> 1,
            _log(followers / (1 + rows.total(middle > 1))),
        )

    run_all(fill, context_runs(counts.keys, len(packs.contexts)), threads)
    return probabilities


def word_packs(counts: Counts) -> Array:
    unigrams, vocabulary = counts.orders[0], counts.vocabulary
    raw = _at_least_one(unigrams.counts)
    near, middle, _ = [raw] * 3 if unigrams.bursts is None else _at_least_one(unigrams.bursts)
    packs = np.empty(vocabulary.size, np.int64)
    _pack(
        packs,
        _log(raw) >> 1,
        _log_finely(raw / near),
        _log_finely(near / middle),
        _log(raw / _at_least_one(unigrams.adjusted)),
        *_shapes(vocabulary),
    )
    return packs


def _shapes(vocabulary: Vocabulary) -> list[Array]:
    """Each word's length, and whether it starts with an ASCII capital, digit or symbol."""
    spans = vocabulary.spans
    first = spans.text[spans.starts]
    capital, digit = (
        (first >= ord("A")) & (first <= ord("Z")),
        (first >= ord("0")) & (first <= ord("9")),
    )
    symbol = (first < ord("a")) & ~capital & ~digit
    return [_log(spans.ends - spans.starts), _FLAG * capital, _FLAG * digit, _FLAG * symbol]


def _at_least_one(values: Array) -> Array:
    return np.maximum(values.astype(np.float32), 1)


def _log(values: Array) -> Array:
    """About 8 log2, from the bits of a float, so that every machine agrees."""
    return (values.astype(np.float32, copy=False).view(np.int32) >> 20) - (127 << 3)


def _log_finely(values: Array) -> Array:
    return (values.view(np.int32) >> 19) - (127 << 4)


def _pack(packs: Array, *traits: Array) -> None:
    columns = packs.view(np.int8).reshape(-1, len(traits))
    for at, trait in enumerate(traits):
        columns[:, at] = np.clip(trait, -127, 127)


@kernel
def _gather(packs: Packs, rows: Array, features: Array) -> None:
    for at in range(len(rows)):
        ahead = packs.suffixes[rows[min(at + 16, len(rows) - 1)]]
        prefetch(packs.lower_own, 2 * signed(ahead))
        prefetch(packs.lower_keys, ahead)
        row = signed(rows[at])
        context, suffix = packs.keys[row] >> 32, signed(packs.suffixes[row])
        features[at, 0], features[at, 1] = packs.own[2 * row], packs.own[2 * row + 1]
        features[at, 2] = packs.lower_own[2 * suffix]
        features[at, 3] = packs.contexts[context]
        features[at, 4] = packs.lower_contexts[packs.lower_keys[suffix] >> 32]
        features[at, 5] = packs.words[packs.keys[row] & WORD_MASK]
        features[at, 6] = packs.words[packs.context_words[2 * context]]
        features[at, 7] = packs.words[packs.context_words[2 * context + 1]]
