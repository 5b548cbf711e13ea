"""The few totals of an order that smoothing methods need."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from smoothgram.counts.table import Counts, OrderCounts
from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed
from smoothgram.runtime.threads import run_all, slices
from smoothgram.text.word_index import BEGIN

_SMALL = 1 << 10
_LANES = 4  # separate tallies, since most counts are 1 and would wait for each other


@dataclass(frozen=True)
class Totals:
    """One order of a model. The counts of counts are worked out only when called."""

    order: int
    top_order: int
    words: int  # that can be predicted, padding included
    seen_words: int  # of those, how many occur
    counts_of_counts: Callable[[], Counter[int]]  # how many n-grams have each count above 0
    adjusted_counts_of_counts: Callable[[], Counter[int]]


def totals_of(counts: Counts, order: int, threads: int) -> Totals:
    rows = predicted(counts.orders[order - 1], order)
    return Totals(
        order,
        counts.order,
        counts.vocabulary.predictable + counts.vocabulary.padding,
        int(np.count_nonzero(predicted(counts.orders[0], 1).counts)),
        cache(lambda: counts_of_counts_in(rows.counts, threads)),
        cache(lambda: counts_of_counts_in(rows.adjusted, threads)),
    )


def predicted(rows: OrderCounts, order: int) -> OrderCounts:
    """The rows with no count for the unigram `<s>`, which is never predicted."""
    if order > 1:
        return rows
    counts, adjusted = rows.counts.copy(), rows.adjusted.copy()
    counts[BEGIN] = adjusted[BEGIN] = 0
    return replace(rows, counts=counts, adjusted=adjusted)


def counts_of_counts_in(counts: Array, threads: int) -> Counter[int]:
    """N_c for each c above 0: how many of `counts` equal c."""

    def tally(run: slice) -> Counter[int]:
        small = np.zeros((_SMALL + 1, _LANES), np.int64)
        _tally_small(counts[run], small)
        sizes = small.sum(axis=1)
        found = Counter({count: int(sizes[count]) for count in np.flatnonzero(sizes).tolist()})
        if found.pop(_SMALL, 0):
            found.update(counts[run][counts[run] >= _SMALL].tolist())
        del found[0]
        return found

    return sum(run_all(tally, slices(len(counts), 1 << 21), threads), Counter())


@kernel
def _tally_small(counts: Array, small: Array) -> None:
    """Add to `small[min(count, _SMALL), lane]`, taking the lanes in turn."""
    for at in range(len(counts)):
        small[min(signed(counts[at]), _SMALL), at & _LANES - 1] += 1
