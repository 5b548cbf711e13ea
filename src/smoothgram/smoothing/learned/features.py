"""What the network knows of an n-gram, and what Kneser-Ney would do with it.

An n-gram's features are its own two packs of traits, and those of its suffix, its context, its
suffix's context, and its first and last two words.
All but the words' depend only on n-grams with the same next-to-last word, so a shard has them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smoothgram.counts.statistics import Totals, predicted
from smoothgram.counts.subtree import Bigrams, Inherited, Subtree
from smoothgram.counts.table import Counts, OrderCounts
from smoothgram.jit.intrinsics import prefetch
from smoothgram.jit.kernel import kernel
from smoothgram.rows.keys import WORD_MASK, context_runs
from smoothgram.runtime.arrays import Array, signed
from smoothgram.runtime.threads import run_all
from smoothgram.smoothing.base import ContextRows, Split
from smoothgram.smoothing.driver import combine
from smoothgram.smoothing.kneser_ney import KneserNey
from smoothgram.smoothing.learned.feature_bytes import FLAG, at_least_one, log, pack
from smoothgram.smoothing.learned.word_features import word_packs

PACKS = 10
FEATURES = 8 * PACKS
_AHEAD = 16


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
    words: Array  # two for each


@dataclass(frozen=True)
class OrderFeatures:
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


class Lower(NamedTuple):
    """What an order's traits need of the order below."""

    keys: Array
    own: Array
    contexts: Array
    probabilities: Array  # under Kneser-Ney


def _discounts_of(totals: Totals) -> Array:
    return np.array([0.0, *KneserNey().discounts_for(totals)[0]])


def unigram_features(
    unigrams: Counts, bigrams: Bigrams, totals: Totals
) -> tuple[OrderFeatures, Inherited]:
    words, nothing = word_packs(unigrams, bigrams), np.zeros(2, np.int64)
    lower = Lower(nothing, nothing, nothing, np.array([1 / unigrams.vocabulary.predictable]))
    rows, no_context = predicted(unigrams.orders[0], 1), np.zeros((1, 2), np.uint32)
    features, lower = _next_order(lower, 1, rows, _discounts_of(totals), no_context, words, 1)
    return features, Inherited(_as_columns(lower), {"features": words.reshape(-1, 2)})


def subtree_features(
    subtree: Subtree, totals: Sequence[Totals], threads: int
) -> Iterator[OrderFeatures]:
    """Each order in turn, holding on to no more than the one below."""
    columns, words = subtree.inherited.lower, subtree.inherited.by_word["features"].reshape(-1)
    lower = Lower(
        keys=np.zeros(len(columns["kneser_ney"]), np.int64),  # all have the same context
        own=columns["ngram_features"].reshape(-1),
        contexts=columns["context_features"][:1].copy(),
        probabilities=columns["kneser_ney"],
    )
    for (order, rows, _), ends in zip(subtree.orders, subtree.context_words, strict=True):
        discounts = _discounts_of(totals[order - 1])
        features, lower = _next_order(lower, order, rows, discounts, ends, words, threads)
        if subtree.for_children is not None:
            subtree.for_children.update(_as_columns(lower))
        yield features


def _as_columns(lower: Lower) -> dict[str, Array]:
    """Rows that share one context, as `Inherited.lower` holds them."""
    return {
        "kneser_ney": lower.probabilities,
        "ngram_features": lower.own.reshape(-1, 2),
        "context_features": np.broadcast_to(lower.contexts[0], len(lower.probabilities)),
    }


def _next_order(
    lower: Lower,
    order: int,
    rows: OrderCounts,
    discounts: Array,
    context_words: Array,
    words: Array,
    threads: int,
) -> tuple[OrderFeatures, Lower]:
    own, contexts = np.empty(2 * len(rows.keys), np.int64), np.zeros(len(context_words), np.int64)
    packs = Packs(
        keys=rows.keys,
        suffixes=rows.suffixes,
        own=own,
        contexts=contexts,
        context_words=context_words.reshape(-1),
        lower_keys=lower.keys,
        lower_own=lower.own,
        lower_contexts=lower.contexts,
        words=words,
    )
    traits = OrderFeatures(order, rows, discounts, packs)
    return traits, Lower(rows.keys, own, contexts, _fill(traits, lower.probabilities, threads))


def _fill(traits: OrderFeatures, below: Array, threads: int) -> Array:
    """Fill the packs of rows and contexts. Gives Kneser-Ney's probabilities, as `below` is."""
    counts, packs = traits.counts, traits.packs
    probabilities = np.empty(len(counts.keys))

    def fill(run: tuple[slice, slice]) -> None:
        contexts, own = run
        rows = ContextRows(
            traits.order, counts.counts[own], counts.adjusted[own], counts.keys[own], contexts
        )
        kept, passed = traits.kneser_ney(own)
        lower = below.take(counts.suffixes[own])
        found = combine(rows, Split(kept, rows.total(passed)), lower, interpolated=True)
        probabilities[own] = found.probabilities
        seen = rows.counts > 0
        raw, adjusted = at_least_one(rows.counts), at_least_one(rows.adjusted)
        # How many stretches of each of DOCUMENT_WINDOWS cover the n-gram.
        near, middle, far = (
            [raw] * 3
            if counts.document_frequencies is None
            else at_least_one(counts.document_frequencies[:, own])
        )
        total, successors = at_least_one(rows.total(rows.adjusted)), at_least_one(rows.total(seen))
        raw_total = at_least_one(rows.total(rows.counts))
        pack(
            packs.own[2 * own.start : 2 * own.stop],
            (
                log(adjusted) >> 1,
                log(raw / adjusted),
                log(raw / middle),
                log(middle / far),
                log(lower * 2**16) >> 1,
                log(lower * rows.spread(total) / adjusted) >> 1,
                FLAG * (adjusted == 1),
                FLAG * (middle == 1),
                # The second pack, which longer n-grams do not see.
                FLAG * (adjusted == 2),
                FLAG * (adjusted == 3),
                FLAG * (raw == 1),
                FLAG * (near == 1),
                log(raw / near),
                log(adjusted / middle),
                log(found.probabilities / lower) >> 1,
                FLAG * (raw == 2),
            ),
        )
        pack(
            packs.contexts[contexts],
            (
                log(total) >> 1,
                log(total / successors),
                FLAG * (successors == 1),
                log(raw_total / total),
                log(raw_total / at_least_one(rows.total(middle * seen))),
                log(found.backoffs),
                log(rows.total(lower * seen) * 2**8) >> 1,
                log(successors / (1 + rows.total(middle > 1))),
            ),
        )

    run_all(fill, context_runs(counts.keys, len(packs.contexts)), threads)
    return probabilities


@kernel
def _gather(packs: Packs, rows: Array, features: Array) -> None:
    """PACKS int64 for each of `rows`, which may come in any order."""
    for at in range(len(rows)):
        ahead = packs.suffixes[rows[min(at + _AHEAD, len(rows) - 1)]]
        prefetch(packs.lower_own, 2 * signed(ahead))
        prefetch(packs.lower_keys, ahead)
        row = signed(rows[at])
        context, suffix = packs.keys[row] >> 32, signed(packs.suffixes[row])
        features[at, 0], features[at, 1] = packs.own[2 * row], packs.own[2 * row + 1]
        features[at, 2] = packs.lower_own[2 * suffix]
        features[at, 3] = packs.contexts[context]
        features[at, 4] = packs.lower_contexts[packs.lower_keys[suffix] >> 32]
        word, nearest = packs.keys[row] & WORD_MASK, signed(packs.context_words[2 * context + 1])
        features[at, 5] = packs.words[2 * signed(packs.context_words[2 * context])]
        features[at, 6], features[at, 7] = packs.words[2 * word], packs.words[2 * word + 1]
        features[at, 8], features[at, 9] = packs.words[2 * nearest], packs.words[2 * nearest + 1]
