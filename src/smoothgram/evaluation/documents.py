"""The cost of each document, with its OOVs charged at that document's own rate."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from smoothgram.evaluation.line_sums import LINE_WORDS, OOVS, TOKENS, line_sums, spelled_log10s
from smoothgram.evaluation.oovs import OovCosts
from smoothgram.lm.logarithm import BITS_PER_LOG10
from smoothgram.lm.scorer import Scored, Scorer
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.result_table import ResultTable
from smoothgram.runtime.threads import ordered_map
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
    def perplexity(self) -> Array:
        with np.errstate(over="ignore"):
            return np.exp2(self.entropy)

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


def scores_of_block(costs: OovCosts, block: Block) -> DocumentScores:
    """The figures of `filter`, `score_documents` and `classify`."""
    if not block.data:
        return DocumentScores(*np.zeros((4, 0)))
    return document_scores(scored_apart(costs.scorer, block), costs)


def documents_table(costs: OovCosts, blocks: Iterable[Block], threads: int) -> ResultTable:
    costs.scorer.model.prepare(threads)
    parts = [_columns(costs, Block(b"")), *ordered_map(partial(_columns, costs), blocks, threads)]
    return ResultTable({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def _columns(costs: OovCosts, block: Block) -> dict[str, Array]:
    found = scores_of_block(costs, block)
    return {
        "perplexity": found.perplexity,
        "bits": found.bits,
        "tokens": found.tokens.astype(np.int64),
        "oovs": found.oovs.astype(np.int64),
        "oov_rate": found.oov_rate,
    }
