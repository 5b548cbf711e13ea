"""The cost of each document, with its OOVs charged at that document's own rate."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smoothgram.evaluation.line_sums import LINE_WORDS, OOVS, TOKENS, line_sums, spelled_log10s
from smoothgram.evaluation.oovs import OovCosts
from smoothgram.lm.logarithm import BITS_PER_LOG10
from smoothgram.lm.scorer import Scored, Scorer
from smoothgram.runtime.arrays import Array
from smoothgram.text.sources import Block


class DocumentScores(NamedTuple):
    """Float64, for each document. The two rates are NaN for one with no words."""

    bits: Array
    tokens: Array
    words: Array
    oovs: Array

    @property
    def entropy(self) -> Array:
        """Bits per token."""
        with np.errstate(invalid="ignore"):
            return self.bits / self.tokens

    @property
    def oov_rate(self) -> Array:
        with np.errstate(invalid="ignore"):
            return self.oovs / self.words


def scored_apart(scorer: Scorer, block: Block) -> Scored:
    """The block scored so that no document is another's context."""
    block = replace(block, is_plain_file=False)
    return next(scorer.each_document(lambda scored: scored, [block], keep_blank=False))


def document_scores(scored: Scored, costs: OovCosts) -> DocumentScores:
    sums = scored.by_document(line_sums(scored, costs))
    bits = 0.0 - BITS_PER_LOG10 * spelled_log10s(sums)
    return DocumentScores(bits, sums[TOKENS], sums[LINE_WORDS], sums[OOVS])
