"""Pruning by count: a model keeps the n-grams that occur more often than their order's threshold.

`thresholds` start at order 1, and any that are missing are 0. A mask of None keeps every row.
"""

from collections.abc import Sequence

from smoothgram.counts.table import Counts
from smoothgram.runtime.arrays import Array
from smoothgram.text.word_index import SPECIAL_WORDS


def above_threshold(counts: Array, order: int, thresholds: Sequence[int]) -> Array | None:
    threshold = thresholds[order - 1] if order <= len(thresholds) else 0
    return counts > threshold if threshold else None


def kept_words(counts: Counts, thresholds: Sequence[int]) -> Array | None:
    """The markers and `<unk>` stay however rare, as do unseen words that the user listed."""
    unigrams = counts.orders[0].counts
    if (keep := above_threshold(unigrams, 1, thresholds)) is not None:
        keep[:SPECIAL_WORDS] = True
        keep |= unigrams == 0
    return keep
