"""Apply a smoothing method to counts, one order at a time, in runs that fit the cache."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.fallback import FIXED_PENALTY, Fallback
from smoothgram.backoff.listing import Level, Listing
from smoothgram.backoff.table import Table
from smoothgram.counts.statistics import predicted
from smoothgram.counts.table import Counts, OrderCounts
from smoothgram.jit.intrinsics import choose
from smoothgram.jit.kernel import kernel
from smoothgram.lm.logarithm import store_log10
from smoothgram.rows.keys import context_runs
from smoothgram.rows.sums import gather
from smoothgram.runtime.arrays import Array, unsigned
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.messages import notice, progress
from smoothgram.runtime.threads import run_all
from smoothgram.smoothing.base import ContextRows, Plan, Smoother, Split
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.text.word_index import UNKNOWN

# A mask of the rows that the model keeps, for each order; None keeps them all.
# Every prefix and suffix of a kept row must be kept.
Keep = Sequence[Array | None]

_NO_ROOM = 1e-10  # less than this left for unseen words means that there are none


class Estimate(NamedTuple):
    """Float64; or, as a model stores them, their float32 log10s."""

    probabilities: Array  # of each row
    backoffs: Array  # of each context


def report_warnings(plans: Sequence[Plan]) -> list[str]:
    """Tell the user what the plans could not do, once for all the orders that share a cause."""
    orders = defaultdict(list)
    for order, plan in enumerate(plans, 1):
        if plan.warning:
            orders[plan.warning].append(str(order))
    messages = [
        f"at order{'s' * (len(which) > 1)} {', '.join(which)}, {warning}"
        for warning, which in orders.items()
    ]
    for message in messages:
        notice(message)
    return messages


def estimate(
    counts: Counts, smoother: Smoother, plans: Iterable[Plan], keep: Keep | None, threads: int
) -> Table:
    """`plans` are drawn one order at a time, since a learned one holds that order's traits."""
    plans = iter(plans)
    keep = keep or [None] * counts.order
    base = base_distribution(smoother, counts.vocabulary, counts.orders[0].counts, keep[0])
    lower = estimate_unigrams(counts.orders[0], smoother, next(plans), base, keep[0])
    log10s, backoffs = [store_log10(lower)], []
    with progress("Smoothing", sum(len(rows.keys) for rows in counts.orders[1:])) as advance:
        for order, rows in enumerate(counts.orders[1:], 2):
            step = Step(order, rows, smoother, next(plans), keep[order - 1])
            below = base if smoother.fixed_fallback else lower
            lower, stored = step.run(below, len(log10s[-1]), order == counts.order, threads)
            log10s.append(stored.probabilities)
            backoffs.append(stored.backoffs)
            advance(len(rows.keys))
    keys = [rows.keys for rows in counts.orders]
    listing = Listing(list(map(Level, keys, log10s, [*backoffs, None]))).select(keep, threads)
    vocabulary, fallback = final_words(smoother, counts.vocabulary, base, keep[0])
    return Table(vocabulary, listing.with_padding(vocabulary.padding), fallback)


def final_words(
    smoother: Smoother, vocabulary: Vocabulary, base: Array, keep: Array | None
) -> tuple[Vocabulary, Fallback]:
    """The model's words, and its fallback over them."""
    base = base.copy() if keep is None else base[keep]
    vocabulary = vocabulary if keep is None else vocabulary.subset(keep)
    base[UNKNOWN] /= 1 + vocabulary.padding
    return vocabulary, smoother.fallback(base)


def base_distribution(
    smoother: Smoother, vocabulary: Vocabulary, counts: Array, keep: Array | None
) -> Array:
    """What lies below the unigrams. Until the end, `<unk>` stands for the padding too."""
    possible = vocabulary.predictable_mask()
    if keep is not None:
        possible &= keep
    weights = smoother.base_weights(np.where(possible, counts, 0)) * possible
    weights[UNKNOWN] *= 1 + max(0, vocabulary.padded_size - int(possible.sum()))
    total = weights.sum()
    if total == 0:
        raise SmoothgramError(f"{smoother} needs <unk>; drop --closed-vocab")
    return weights / total


def estimate_unigrams(
    rows: OrderCounts, smoother: Smoother, plan: Plan, base: Array, keep: Array | None
) -> Array:
    """The float64 probability of each word. Those never seen back off to `base`."""
    rows = predicted(rows, 1)
    seen = np.flatnonzero(rows.counts)
    rows = OrderCounts(seen, seen.astype(np.uint32), rows.counts[seen], rows.adjusted[seen])
    step = Step(1, rows, smoother, plan, None if keep is None else keep[seen])
    found = step.estimate(base, slice(0, 1), slice(0, len(seen)))
    probabilities = found.backoffs[0] * base
    probabilities[seen] = found.probabilities
    return probabilities


@dataclass(frozen=True)
class Step:
    """The estimation of one order."""

    order: int
    rows: OrderCounts
    smoother: Smoother
    plan: Plan
    keep: Array | None

    def run(
        self, below: Array, contexts: int, is_top: bool, threads: int
    ) -> tuple[Array, Estimate]:
        """Float64 probabilities for the next order, if there is one, and the log10s to store."""
        size = len(self.rows.keys)
        probabilities = np.empty(0 if is_top else size)
        stored = Estimate(np.empty(size, np.float32), np.empty(contexts, np.float32))

        def work(run: tuple[slice, slice]) -> None:
            own_contexts, own_rows = run
            found = self.estimate(below, own_contexts, own_rows)
            store_log10(found.backoffs, stored.backoffs[own_contexts])
            store_log10(found.probabilities, stored.probabilities[own_rows])
            if not is_top:
                probabilities[own_rows] = found.probabilities

        run_all(work, context_runs(self.rows.keys, contexts), threads)
        if self.smoother.fallback(np.ones(0)).rule == FIXED_PENALTY:
            stored.backoffs.fill(0)  # the penalty stands in for them
        return probabilities, stored

    def estimate(self, below: Array, contexts: slice, run: slice) -> Estimate:
        """`below` is the lower order's probabilities by row, or a fixed distribution by word."""
        keys = self.rows.keys[run]
        counts, adjusted = self.rows.counts[run], self.rows.adjusted[run]
        unlisted = None if self.rows.unlisted is None else self.rows.unlisted[contexts]
        rows = ContextRows(
            self.order, counts, adjusted, keys, contexts, run.start, unlisted=unlisted
        )
        links = keys.astype(np.uint32) if self.smoother.fixed_fallback else self.rows.suffixes[run]
        lower = gather(below, links)
        keep = None if self.keep is None else self.keep[run]
        return combine(rows, self.plan.split(rows), lower, self.plan.interpolated, keep)


def combine(
    rows: ContextRows, split: Split, lower: Array, interpolated: bool, keep: Array | None = None
) -> Estimate:
    """The formulas of `base.py`. A row outside `keep` passes down all that it would have kept."""
    kept = split.kept.astype(float, copy=False)
    passed = np.empty(rows.contexts.stop - rows.contexts.start)
    passed[:] = split.passed
    if keep is not None:
        passed += rows.total(kept * ~keep)
        kept = kept * keep
    unlisted = rows.unlisted
    if not interpolated or unlisted is not None:
        # What the order below gives to the words that have no row here.
        room = 1 - rows.total(lower if keep is None else lower * keep)
    if not interpolated:
        passed[room < _NO_ROOM] = 0
    scales = rows.total(kept)
    if unlisted is not None:
        unlisted = unlisted * (room >= _NO_ROOM)
        scales += unlisted
    _normalise(scales, passed)
    if not interpolated:
        passed /= np.maximum(room, _NO_ROOM)
        lower = np.zeros(len(lower)) if keep is None else lower * ~keep
    probabilities = np.empty(len(lower))
    _interpolate(rows.keys, rows.contexts.start, kept, scales, passed, lower, probabilities)
    if unlisted is not None:  # in back-off form, since none of it belongs to a listed word
        passed += unlisted * scales / np.maximum(room, _NO_ROOM)
    return Estimate(probabilities, passed)


@kernel
def _normalise(kept: Array, passed: Array) -> None:
    """Turn each context's `kept` into 1 / total, and `passed` into its share of that total."""
    for context in range(len(kept)):
        total = kept[context] + passed[context]
        kept[context] = choose(total > 0, 1 / total, 0.0)
        passed[context] = choose(total > 0, passed[context] / total, 1.0)


@kernel
def _interpolate(
    keys: Array,
    first_context: int,
    kept: Array,
    scales: Array,
    backoffs: Array,
    lower: Array,
    probabilities: Array,
) -> None:
    """`scales` and `backoffs` are by context, from `first_context`, and the others by row."""
    for row in range(len(keys)):
        context = unsigned((keys[row] >> 32) - first_context)
        probabilities[row] = kept[row] * scales[context] + backoffs[context] * lower[row]
