"""Scores token by token, with each token's spelling."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from smoothgram.evaluation.oovs import OovCosts
from smoothgram.lm.logarithm import BITS_PER_LOG10
from smoothgram.lm.scorer import Scored
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.threads import slices
from smoothgram.text.padding import SENTENCE_START, TOKENS_END, WORD_BITS, WORDS
from smoothgram.text.word_index import UNKNOWN

_RUN = 1 << 16
_WHOLE_WORDS = re.compile(rb"(?s).{1,%d}\S*" % _RUN)


class TokenScore(NamedTuple):
    token: str
    log10_probability: float
    ngram_length: int  # of the n-gram that matched; 0 where a fixed distribution answered
    oov: bool
    bits: float  # the surprisal, in which an OOV pays for its spelling too


def token_scores(scored: Scored, costs: OovCosts) -> Iterator[list[TokenScore]]:
    """A list for each line."""
    return (list(starmap(TokenScore, line)) for line in lazy_token_scores(scored, costs))


def lazy_token_scores(
    scored: Scored, costs: OovCosts
) -> Iterator[Iterator[tuple[str, float, int, bool, float]]]:
    """The fields of each `TokenScore`, few at a time. Exhaust a line before taking the next."""
    text = scored.text
    predicted = text.tokens != SENTENCE_START
    is_oov = text.tokens & np.uint32(WORD_BITS) == UNKNOWN
    with np.errstate(invalid="ignore"):  # a damaged file may hold NaN
        spelled = scored.log10s.astype(float)
    if is_oov.any():
        spelled[is_oov] += costs.spelling_log10s(text) + costs.padding_log10
    columns = (scored.log10s, scored.lengths, is_oov, 0.0 - spelled * BITS_PER_LOG10)
    items = [_items(column[predicted]) for column in columns]
    ends = np.concatenate([[0], np.cumsum(predicted)])[text.lines[:, TOKENS_END]].tolist()
    lines = text.spans.text.tobytes().replace(b"\0", b" ").split(b"\n")
    for line, count, (start, end) in zip(
        lines, text.lines[:, WORDS].tolist(), pairwise([0, *ends]), strict=False
    ):
        first = int(line.split(None, 1)[:1] == [b"<s>"])
        words = map(bytes.decode, islice(_fields(line), first, first + count))
        tokens = islice(chain(words, ["</s>"]), end - start)
        yield zip(tokens, *items, strict=False)


def _items(column: Array) -> Iterator[Any]:
    return chain.from_iterable(column[run].tolist() for run in slices(len(column), _RUN))


def _fields(line: bytes) -> Iterable[bytes]:
    """`line.split()`, but a huge line a piece at a time."""
    if len(line) <= _RUN:
        return line.split()
    return chain.from_iterable(piece[0].split() for piece in _WHOLE_WORDS.finditer(line))
