"""The cross-entropy of held-out text under an interpolated method, without building a model.

Only the contexts that the text meets matter, and their followers with equal counts are merged.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.counts.statistics import Totals, totals_of
from smoothgram.counts.table import Counts, OrderCounts
from smoothgram.rows.keys import make_keys
from smoothgram.rows.search import follower_rows, history_lengths, rows_ending_at
from smoothgram.runtime.arrays import Array
from smoothgram.smoothing import driver
from smoothgram.smoothing.base import Plan, Rows, Smoother
from smoothgram.text.framing import SENTENCE_START, WORD_BITS
from smoothgram.text.word_index import UNKNOWN

_BITS = 10  # counts that fit in this many are merged


class ReducedOrder(NamedTuple):
    """Of one order, or of a shard's part of it."""

    rows: Rows  # its first rows, of weight 0, are the n-grams of the tokens `hits`
    keep: Array | None
    tokens: Array  # those whose context was seen
    contexts: Array  # of each of `tokens`
    hits: Array  # those whose n-gram was seen


class HeldOut:
    def __init__(
        self,
        counts: Counts,
        keep: driver.Keep,
        tokens: Array,
        threads: int,
        totals: Sequence[Totals] = (),
        parts: Sequence[ReducedOrder] | None = None,
    ) -> None:
        """`tokens` are as `text/framing.py` makes them.

        For counts in shards, `counts` are the unigrams, and the last two arguments are the rest.
        """
        self._counts, self._keep = counts, keep
        self._totals = totals or [totals_of(counts, at + 1, threads) for at in range(counts.order)]
        self._words = tokens & np.uint32(WORD_BITS)
        self._scored = (tokens != SENTENCE_START) & counts.vocabulary.listed_mask()[self._words]
        self._sharers = np.where(self._words == UNKNOWN, 1 + counts.vocabulary.padding, 1)
        self._longest = np.minimum(history_lengths(tokens) + 1, len(self._totals))
        if parts is None:
            found, numbers = (
                rows_ending_at([rows.keys for rows in counts.orders], tokens),
                np.arange(len(tokens)),
            )
            parts = [
                reduce_order(at + 1, counts.orders[at], keep[at], numbers, *found[at])
                for at in range(1, counts.order)
            ]
        self._parts = parts
        self._cache: dict[tuple[int, str], tuple[Array, Array]] = {}

    def nats_per_token(self, smoother: Smoother) -> float:
        counts, keep = self._counts, self._keep
        base = driver.base_distribution(
            smoother, counts.vocabulary, counts.orders[0].counts, keep[0]
        )
        probabilities = fixed = base[self._words]
        for totals in self._totals:
            own, passed = self._terms(smoother, smoother.plan(totals), totals.order, base)
            if smoother.fixed_fallback:
                applies = self._longest == totals.order
                probabilities = np.where(applies, own + passed * fixed, probabilities)
            else:
                probabilities = own + passed * probabilities
        probabilities = probabilities / self._sharers
        scored = probabilities[self._scored & (probabilities > 0)]
        return -float(np.log(scored).sum()) / max(len(scored), 1)

    def _terms(
        self, smoother: Smoother, plan: Plan, order: int, base: Array
    ) -> tuple[Array, Array]:
        """For each token, p at this order is the first plus the second times the p below."""
        # The optimiser moves one order's parameters at a time, so the other orders are cached.
        key = (order, repr(plan.parameters or smoother))
        if key not in self._cache:
            if len(self._cache) > 2 * len(self._totals):
                del self._cache[next(iter(self._cache))]
            self._cache[key] = self._work_out(smoother, plan, order, base)
        self._cache[key] = self._cache.pop(key)  # the least recently used stands first
        return self._cache[key]

    def _work_out(
        self, smoother: Smoother, plan: Plan, order: int, base: Array
    ) -> tuple[Array, Array]:
        own, passed = np.zeros(len(self._words)), np.ones(len(self._words))
        if order == 1:
            unigrams, keep = self._counts.orders[0], self._keep[0]
            return driver.estimate_unigrams(unigrams, smoother, plan, base, keep)[self._words], own
        for rows, keep, tokens, contexts, hits in self._parts:
            if rows.order == order:
                found = driver.combine(rows, plan.split(rows), np.zeros(len(rows.keys)), True, keep)
                own[hits], passed[tokens] = (
                    found.probabilities[: len(hits)],
                    found.backoffs[contexts],
                )
        return own, passed


def reduce_order(
    order: int,
    counts: OrderCounts,
    keep: Array | None,
    numbers: Array,
    context_rows: Array,
    ngram_rows: Array,
) -> ReducedOrder:
    """`numbers` tell which of all the tokens these are."""
    tokens, hits = np.flatnonzero(context_rows >= 0), np.flatnonzero(ngram_rows >= 0)
    met, contexts = np.unique(context_rows[tokens], return_inverse=True)
    rows, owners = follower_rows(counts.keys, met)

    def columns(owners: Array, rows: Array) -> Array:
        kept = np.ones(len(rows), bool) if keep is None else keep[rows]
        return np.array([owners, counts.counts[rows], counts.adjusted[rows], kept], np.int64)

    followers = columns(owners, rows)
    small = followers[1] < 1 << _BITS
    shifts = np.array([[3], [2], [1], [0]]) * _BITS
    packed, weights = np.unique((followers << shifts).sum(axis=0)[small], return_counts=True)
    merged = packed >> shifts
    merged[1:] &= (1 << _BITS) - 1
    targets = columns(met.searchsorted(context_rows[hits]), ngram_rows[hits])
    owners, raw, adjusted, kept = np.ascontiguousarray(
        np.hstack([targets, merged, followers[:, ~small]])
    )
    weights = np.concatenate([np.zeros(len(hits)), weights, np.ones((~small).sum())])
    keys = make_keys(owners, np.zeros_like(owners))
    reduced = Rows(order, raw, adjusted, keys, slice(0, len(met)), weights=weights)
    return ReducedOrder(
        reduced, None if keep is None else kept > 0, numbers[tokens], contexts, numbers[hits]
    )
