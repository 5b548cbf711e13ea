"""Spell n-grams inside kernels, for the formats that are text."""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import load64, prefetch, store64
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.threads import slices
from smoothgram.text.splitting import Spans
from smoothgram.text.vocabulary import Vocabulary

_CELL = 16
_LONG = 255
_SPACE = ord(" ")
_ROWS_PER_PIECE = 1 << 14
_BYTES_PER_PIECE = 1 << 24


class Speller(NamedTuple):
    """`cells` is uint8, 16 for each word: up to 15 of spelling, then the length, or _LONG."""

    cells: Array
    words: Spans

    @inline
    def prefetch_row(self, words: Array, row: int) -> None:
        row = min(row, words.shape[1] - 1)
        for place in range(max(len(words) - 3, 0), len(words)):
            prefetch(self.cells, _CELL * signed(words[unsigned(place), unsigned(row)]))

    @inline
    def spell(self, words: Array, row: int, out: Array, at: int) -> int:
        """Write a column of `words` with spaces between, and return where it ends."""
        for place in range(len(words)):
            word = words[place, unsigned(row)]
            cell = _CELL * signed(word)
            length = signed(self.cells[unsigned(cell + _CELL - 1)])
            store64(out, at, load64(self.cells, cell))
            store64(out, at + 8, load64(self.cells, cell + 8))
            if length == _LONG:
                length = _copy(
                    self.words.text[self.words.starts[word] : self.words.ends[word]], out[at:]
                )
            out[unsigned(at + length)] = _SPACE
            at += length + 1
        return at - 1


class NgramSpeller:
    """A `Speller`, and the sizes that its buffers need."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        spans = vocabulary.spans
        self.speller = Speller(np.zeros(_CELL * vocabulary.size, np.uint8), spans)
        _fill_cells(spans, self.speller.cells)
        self._lengths = spans.ends - spans.starts + np.uint32(1)
        self._longest = int(self._lengths.max())

    def pieces(self, order: int, rows: int) -> list[slice]:
        size = max(1, _ROWS_PER_PIECE * 4 // max(order, 4))
        return slices(rows, size)

    def buffer(self, words: Array, extra_per_row: int) -> Array:
        """Room for the n-grams of `words`, and `extra_per_row` bytes beside each."""
        size = words.size * self._longest
        if size > _BYTES_PER_PIECE:
            size = int(self._lengths.take(words).sum())
        return np.empty(size + words.shape[1] * extra_per_row + _CELL, np.uint8)


@kernel
def _copy(source: Array, target: Array) -> int:
    for at in range(len(source)):
        target[at] = source[at]
    return len(source)


@kernel
def _fill_cells(words: Spans, cells: Array) -> None:
    for word in range(len(words.starts)):
        spelling = words.text[words.starts[word] : words.ends[word]]
        fits = len(spelling) < _CELL
        cells[_CELL * word + _CELL - 1] = _copy(spelling, cells[_CELL * word :]) if fits else _LONG
