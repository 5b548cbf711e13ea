"""How well a word fits after each common word, so that the cache offers nouns after "the".

The affinity of w to a previous word v is p(w | v) / p(w), under the model. Weighting the cached
words by it is unigram rescaling (Kneser, Peters and Klakow, 1997). Only the commonest words v have
a column of their own, so the cache can keep every normalising sum up to date as it reads.
"""

import numpy as np

from smoothgram.backoff.table import Table
from smoothgram.jit.kernel import kernel
from smoothgram.lm.logarithm import NATS_PER_LOG10, exponential, powers_of_ten
from smoothgram.lm.protocol import LanguageModel
from smoothgram.models.composite import Composite
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.threads import slices
from smoothgram.text.padding import CONTEXT_RESET
from smoothgram.text.word_index import BEGIN, END, UNKNOWN

COLUMNS = 256
ANY_WORD = 0  # the column for every other previous word, and for none

_WORDS_A_RUN = 256
_MOST_ROWS = 1 << 15


class CommonWords:
    """The words that have a column, and every word's unigram probability."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = _quickest(model)
        alone = np.arange(model.vocabulary.size, dtype=np.uint32) | np.uint32(CONTEXT_RESET)
        self.unigrams = powers_of_ten(self.model.scores(alone).log10s)
        self.unigrams *= model.vocabulary.predictable_mask()
        as_context = self.unigrams.copy()
        as_context[[BEGIN, END]] = as_context[END], 0
        self.words = np.argsort(-as_context, kind="stable")[: COLUMNS - 1].astype(np.uint32)
        self.shares = as_context[self.words]
        self.columns = np.full(len(alone), ANY_WORD, np.uint8)  # by word id
        self.columns[self.words] = np.arange(1, len(self.words) + 1)

    def fill(self, words: Array, affinities: Array) -> None:
        """A float32 row for each of `words`."""
        for run in slices(len(words), _WORDS_A_RUN):
            pairs = np.empty((len(self.words), len(words[run]), 2), np.uint32)
            pairs[..., 0], pairs[..., 1] = self.words[:, None] | CONTEXT_RESET, words[run]
            log10s = self.model.scores(pairs.reshape(-1)).log10s
            _divide(log10s, self.unigrams[words[run]], self.shares, affinities[run])


def _quickest(model: LanguageModel) -> LanguageModel:
    """Its own table of word n-grams, if it has one, knows enough about pairs."""
    tables: list[Table] = list(model.tables()) if isinstance(model, Composite) else []
    return next((table for table in tables if table.vocabulary is model.vocabulary), model)


class Affinities:
    """The rows of the words that one reader has met lately. Row 0 is `<unk>`'s."""

    def __init__(self, common: CommonWords) -> None:
        self._common, self._used = common, 1
        self._rows = np.zeros(len(common.columns), np.int32)  # by word id
        self.matrix = np.zeros((1, COLUMNS), np.float32)
        common.fill(np.array([UNKNOWN]), self.matrix)

    def rows_of(self, words: Array) -> Array:
        """Int32. They hold until the next call."""
        if self._used > _MOST_ROWS:
            self._rows[:], self._used = 0, 1
        missing = np.unique(words[(self._rows[words] == 0) & (words != UNKNOWN)])
        start, self._used = self._used, self._used + len(missing)
        if self._used > len(self.matrix):
            old, self.matrix = self.matrix, np.zeros((2 * self._used, COLUMNS), np.float32)
            self.matrix[:start] = old[:start]
        self._common.fill(missing, self.matrix[start : self._used])
        self._rows[missing] = np.arange(start, self._used)
        return self._rows[words]


@kernel
def _divide(log10s: Array, unigrams: Array, shares: Array, affinities: Array) -> None:
    """`log10s` go by common word, by word of `unigrams`, and by place in that pair.

    A Kneser-Ney unigram is not p(w), so that is taken as the mean of p(w | v), by the `shares` of
    the common words v. The other words count as having no context.
    """
    rest = 1.0
    for share in shares:
        rest -= share
    for word in range(len(unigrams)):
        row, mean = affinities[word], max(rest, 0.1) * unigrams[word] + 1e-30
        row[ANY_WORD] = unigrams[word]
        for common in range(len(shares)):
            log10 = np.float64(log10s[2 * (common * len(unigrams) + word) + 1])
            row[common + 1] = exponential(min(log10, 0.0) * NATS_PER_LOG10) if log10 > -30 else 0.0
            mean += shares[common] * row[common + 1]
        for column in range(len(shares) + 1):
            row[column] = row[column] / mean
