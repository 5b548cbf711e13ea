"""Scores token by token, with each token's spelling."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.logarithm import BITS_PER_LOG10
from smoothgram.backoff.scorer import Scored
from smoothgram.text.framing import SENTENCE_START, TOKENS_END, WORD_BITS, WORDS
from smoothgram.text.word_index import UNKNOWN


class TokenScore(NamedTuple):
    token: str
    log10_probability: float
    ngram_length: int  # of the n-gram that matched; 0 where a fixed distribution answered
    oov: bool

    @property
    def bits(self) -> float:
        """The surprisal."""
        return 0.0 - self.log10_probability * BITS_PER_LOG10


def token_scores(scored: Scored) -> Iterator[list[TokenScore]]:
    """A list for each line."""
    text = scored.text
    predicted = text.tokens != SENTENCE_START
    columns = (scored.log10s, scored.lengths, text.tokens & np.uint32(WORD_BITS) == UNKNOWN)
    log10s, lengths, oovs = (column[predicted].tolist() for column in columns)
    ends = np.concatenate([[0], np.cumsum(predicted)])[text.lines[:, TOKENS_END]].tolist()
    lines = text.spans.text.tobytes().replace(b"\0", b" ").split(b"\n")
    for line, count, (start, end) in zip(
        lines, text.lines[:, WORDS].tolist(), pairwise([0, *ends]), strict=False
    ):
        fields = line.split()
        first = fields[:1] == [b"<s>"]
        words = [*map(bytes.decode, fields[first : first + count]), "</s>"]
        yield list(map(TokenScore, words, log10s[start:end], lengths[start:end], oovs[start:end]))
