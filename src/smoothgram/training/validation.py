"""Held-out text as tokens: from `--valid`, or set aside from the training text."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from smoothgram.lm.encoder import Encoder
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.text.corpus import read_blocks
from smoothgram.text.padding import CONTEXT_RESET
from smoothgram.text.sources import Block, Corpus, checked
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.text.word_index import BEGIN

MOST_VALID_TOKENS = 1 << 20
MOST_HELD_OUT_TOKENS = 100_000
_MOST_VALID_BYTES = 16 * MOST_VALID_TOKENS
_MOST_RUNS, _SHORTEST_RUN = 20, 100


def valid_text(corpus: Corpus, encoding: str, field: str | None = None) -> list[Block]:
    """Enough of the text, read before training so that a fault in it shows at once."""
    blocks, size = [], 0
    for block in read_blocks(corpus, encoding, field=field):
        blocks.append(checked(block)[0])
        size += len(block.data)
        if size > _MOST_VALID_BYTES:
            break
    return blocks


def read_valid(encoder: Encoder, blocks: Iterable[Block]) -> Array:
    """The text's tokens, up to the limit, as `text/padding.py` makes them."""
    pieces, size = [np.zeros(0, np.uint32)], 0
    for text, _ in encoder.corpus(blocks, 1):
        pieces.append(text.tokens)
        size += len(text.tokens)
        if size >= MOST_VALID_TOKENS:
            break
    if not size:
        raise SmoothgramError("the --valid text holds no words")
    return np.concatenate(pieces)[:MOST_VALID_TOKENS]


def cut_points(tokens: Array, vocabulary: Vocabulary, wanted: Array) -> Array:
    """Each wanted place in a `TrainingText`, moved on to the start of a sentence if it has any."""
    if not vocabulary.has_markers:
        return wanted
    starts = np.append(np.flatnonzero(tokens == BEGIN), len(tokens))
    return starts[starts.searchsorted(wanted)]


def as_padded(tokens: Array, vocabulary: Vocabulary) -> Array:
    """A run of a `TrainingText`, as `text/padding.py` would make it."""
    is_gap = tokens == vocabulary.size
    fresh = np.concatenate([[True], is_gap])[:-1] | (tokens == BEGIN)
    return np.where(fresh, tokens | np.uint32(CONTEXT_RESET), tokens)[~is_gap]


def set_aside(tokens: Array, vocabulary: Vocabulary, runs: Array) -> tuple[Array, Array] | None:
    """The text with a gap for each (start, end) of `runs`, and those runs padded.

    None if either would be empty.
    """
    edges = [0, *cut_points(tokens, vocabulary, runs.ravel()).tolist(), len(tokens)]
    pieces = [tokens[start:end] for start, end in pairwise(edges)]
    gap = np.array([vocabulary.size], np.uint32)
    rest = np.concatenate([part for piece in pieces[::2] for part in (gap, piece)])
    held = np.concatenate([tokens[:0], *(as_padded(piece, vocabulary) for piece in pieces[1::2])])
    return (rest, held) if len(held) and (rest != vocabulary.size).any() else None


def tenth_of(tokens: int) -> Array:
    """The (start, end) of runs spread over a text, which make up a tenth of it or less."""
    size = min(tokens // 10, MOST_HELD_OUT_TOKENS)
    runs = max(1, min(_MOST_RUNS, size // _SHORTEST_RUN))
    ends = np.arange(1, runs + 1) * tokens // runs
    return np.column_stack([ends - size // runs, ends])
