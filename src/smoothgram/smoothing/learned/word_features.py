"""Features of a word: its frequency, its burstiness, its spelling, and its neighbours'."""

from collections.abc import Iterable

import numpy as np

from smoothgram.counts.subtree import Bigrams
from smoothgram.counts.table import Counts
from smoothgram.rows.sums import add_into
from smoothgram.runtime.arrays import Array
from smoothgram.smoothing.learned.feature_bytes import (
    FLAG,
    at_least_one,
    log,
    log_finely,
    store_features,
)
from smoothgram.text.vocabulary import Vocabulary

_FIRST, _SECOND = 0, 1


def word_features(counts: Counts, bigrams: Bigrams) -> Array:
    """Int64, flat: two groups of eight features for each word."""
    groups = np.empty(2 * counts.vocabulary.size, np.int64)
    store_features(groups, _features(counts, bigrams))
    return groups


def _features(counts: Counts, bigrams: Bigrams) -> Iterable[Array]:
    unigrams = counts.orders[0]
    raw = at_least_one(unigrams.counts)
    near, middle = (
        [raw] * 2
        if unigrams.document_frequencies is None
        else at_least_one(unigrams.document_frequencies[:2])
    )

    def total(side: int, by_token: bool, values: Array | None = None) -> Array:
        """For each word on this side of bigrams, a sum over the words beside it. It is exact."""
        sums = np.zeros(len(raw))
        for *words, bigram_counts in bigrams():
            weights = (bigram_counts if by_token else bigram_counts > 0).astype(float)
            if values is not None:
                weights *= values[words[1 - side]]
            add_into(sums, words[side].astype(np.uint32), weights)
        return sums

    def mean(side: int, by_token: bool, values: Array) -> Array:
        return total(side, by_token, values) / np.maximum(total(side, by_token), 1)

    # Sameness is log(count / distinct neighbours): how predictable that side of the word is.
    frequency, left_sameness = log(raw), log(raw / at_least_one(unigrams.adjusted))
    right_sameness = log(raw / at_least_one(total(_FIRST, by_token=False)))
    yield from (frequency >> 1, log_finely(raw / near), log_finely(near / middle), left_sameness)
    yield from _shapes(counts.vocabulary)
    yield right_sameness
    for by_token in (True, False):
        for side in (_SECOND, _FIRST):
            yield mean(side, by_token, frequency) / 2
    yield mean(_SECOND, True, right_sameness) * 2
    yield mean(_FIRST, True, left_sameness) * 2
    yield mean(_SECOND, True, left_sameness) * 2


def _shapes(vocabulary: Vocabulary) -> list[Array]:
    """Each word's length, and whether it starts with an ASCII capital, digit or symbol."""
    spans = vocabulary.spans
    first = spans.text[spans.starts]
    capital = (first >= ord("A")) & (first <= ord("Z"))
    digit = (first >= ord("0")) & (first <= ord("9"))
    symbol = (first < ord("a")) & ~capital & ~digit
    return [log(spans.ends - spans.starts), FLAG * capital, FLAG * digit, FLAG * symbol]
