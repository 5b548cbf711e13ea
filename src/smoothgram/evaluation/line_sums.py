"""A few sums for each line of a scored text. Every figure of an evaluation is derived from them."""

import numpy as np

from smoothgram.evaluation.oovs import OovCosts, rate_log10s
from smoothgram.jit.kernel import kernel
from smoothgram.lm.scorer import Scored
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array, unsigned
from smoothgram.text.padding import (
    BYTES,
    SENTENCE_START,
    TOKENS_END,
    UNKNOWN_BYTES,
    WORD_BITS,
    WORDS,
)
from smoothgram.text.word_index import SPECIAL_WORDS, UNKNOWN

# The rows of `line_sums`. Each can be added up over lines.
(
    KNOWN_LOG10,
    OOV_LOG10,  # of `<unk>`, where it stands for an OOV
    TOKENS,
    OOVS,
    ZEROS,
    SPELLED_LOG10,  # of all tokens as `oovs.py` charges them, but for the observed rate
    RATED_OOVS,  # those that are charged at the observed rate: all but a cache's, or none
    LINE_WORDS,
    TEXT_BYTES,
    OOV_BYTES,
) = range(10)
SUMS = OOV_BYTES + 1


def line_sums(scored: Scored, costs: OovCosts, hits: Array | None = None) -> Array:
    """Float64, a column for each line and a row for each sum. Adds to `hits` by n-gram length."""
    tokens, spellings = scored.text.tokens, costs.spelling_log10s(scored.text)
    sums = _sums_of(scored, costs, spellings, hits)
    if (reading := scored.reading) and costs.is_spelled:
        spellings = spellings[~reading.is_new_word[tokens & np.uint32(WORD_BITS) == UNKNOWN]]
        as_known = np.where(reading.is_new_word, np.uint32(SPECIAL_WORDS), tokens)
        grown = scored._replace(
            text=scored.text._replace(tokens=as_known), log10s=reading.open_log10s
        )
        spelled = [SPELLED_LOG10, RATED_OOVS]
        sums[spelled] = _sums_of(grown, costs, spellings, None)[spelled]
    return sums


def _sums_of(scored: Scored, costs: OovCosts, spellings: Array, hits: Array | None) -> Array:
    text = scored.text
    hits = np.zeros(MAX_ORDER + 1, np.int64) if hits is None else hits
    sums = np.empty((SUMS, len(text.lines)))
    known_masses = costs.known_mass_log10s(scored)
    masses = np.zeros(0) if known_masses is None else known_masses
    _sum_lines(
        text.tokens, scored.log10s, scored.lengths, spellings, masses, text.lines, sums, hits
    )
    sums[SPELLED_LOG10] += sums[KNOWN_LOG10]
    if known_masses is not None:
        sums[RATED_OOVS] = sums[OOVS]
    else:
        sums[SPELLED_LOG10] += sums[OOV_LOG10] + costs.padding_log10 * sums[OOVS]
        sums[RATED_OOVS] = 0
    sums[LINE_WORDS:] = text.lines[:, [WORDS, BYTES, UNKNOWN_BYTES]].T
    return sums


def spelled_log10s(sums: Array, whole: Array | None = None) -> Array:
    """The log10 probability of each column's text, with OOVs spelled.

    The rate of OOVs is each column's own, or that of the sums `whole`.
    """
    whole = sums if whole is None else whole
    rate = whole[RATED_OOVS] / np.maximum(whole[TOKENS], 1)
    return sums[SPELLED_LOG10] + rate_log10s(sums[RATED_OOVS], sums[TOKENS], rate)


@kernel
def _sum_lines(
    tokens: Array,
    log10s: Array,
    lengths: Array,
    spellings: Array,
    known_masses: Array,
    lines: Array,
    sums: Array,
    hits: Array,
) -> None:
    """Fill the rows of `sums` up to SPELLED_LOG10, which gets only what spelling changes.

    `spellings` go by OOV. `known_masses` are empty, or go by token like the first three arrays.
    `lines` are as in `text/padding.py`. The `<s>` that starts a line is not predicted.
    """
    start = all_oovs = 0
    for line in range(len(lines)):
        end = lines[line, TOKENS_END]
        start += start < end and tokens[start] == SENTENCE_START
        known = unknown = change = 0.0
        oovs = zeros = 0
        for at in range(start, end):
            log10 = log10s[unsigned(at)]
            if tokens[unsigned(at)] & WORD_BITS == UNKNOWN:
                change += spellings[all_oovs + oovs]
                unknown, oovs = unknown + log10, oovs + 1
            else:
                known += log10
                if len(known_masses):
                    change -= known_masses[unsigned(at)]
                hits[lengths[unsigned(at)]] += log10 > -np.inf
            zeros += log10 == -np.inf
        sums[KNOWN_LOG10, line], sums[OOV_LOG10, line] = known, unknown
        sums[TOKENS, line], sums[OOVS, line], sums[ZEROS, line] = end - start, oovs, zeros
        sums[SPELLED_LOG10, line] = change
        start, all_oovs = end, all_oovs + oovs
