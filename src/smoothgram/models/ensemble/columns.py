"""What a component may see of a text: the words at some distances, or their classes."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.text.padding import CONTEXT_RESET, WORD_BITS
from smoothgram.text.word_index import BEGIN, SPECIAL_WORDS

WORD = -1  # in place of a clustering's number


class Column(NamedTuple):
    distance: int  # 0 is the token to predict, and 1 the token before it
    clustering: int = WORD


class Clustering:
    """Word classes. Each special word has the class of its own id to itself."""

    def __init__(self, classes: Array, size: int) -> None:
        """`classes` is uint16, by word id. There are no more classes than words."""
        self.classes, self.size = classes, size

    @cached_property
    def class_ids(self) -> Array:
        """By class, a uint32 in the range of word ids, evenly spread as a trie wants its ids."""
        words, ordinary = len(self.classes) - SPECIAL_WORDS, self.size - SPECIAL_WORDS
        spread = SPECIAL_WORDS + np.arange(ordinary) * words // ordinary
        return np.append(np.arange(SPECIAL_WORDS), spread).astype(np.uint32)

    @cached_property
    def ids(self) -> Array:
        """By word, the id of its class; and lastly the gap, which stays a gap."""
        gap = np.uint32(len(self.classes))
        return np.append(self.class_ids.take(self.classes, mode="clip"), gap)


def word_windows(tokens: Array, run: slice, order: int, words: int) -> Array:
    """Uint32, with a row for each distance below `order` and a column for each token of `run`.

    Whatever precedes `<s>` reads as `<s>`. Whatever precedes any other context reset is a gap,
    with the id `words`.
    """
    windows = np.empty((order, run.stop - run.start), np.uint32)
    _fill_windows(tokens, run.start, words, windows)
    return windows


def column_values(
    columns: Sequence[Column], windows: Array, clusterings: Sequence[Clustering]
) -> Array:
    """Uint32 ids, with a row for each of `columns`, and a column for each of the `word_windows`."""
    values = np.empty((len(columns), windows.shape[1]), np.uint32)
    for (distance, clustering), row in zip(columns, values, strict=True):
        if clustering == WORD:
            row[:] = windows[distance]
        else:
            clusterings[clustering].ids.take(windows[distance], out=row, mode="clip")
    return values


@kernel
def _fill_windows(tokens: Array, first: int, words: int, windows: Array) -> None:
    for at in range(windows.shape[1]):
        position, word, has_earlier = first + at, 0, True
        for distance in range(len(windows)):
            if has_earlier:
                token = signed(tokens[unsigned(position - distance)])
                word = min(token & WORD_BITS, words - 1)
                has_earlier = token < CONTEXT_RESET and distance < position
            elif word != BEGIN:
                word = words
            windows[distance, at] = word
