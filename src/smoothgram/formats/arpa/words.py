"""Pick out the words of n-gram lines, so that one which repeats the line above is looked up once.

A sorted file's lines start alike or end alike, and about half of their words are such repeats.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import leading_zeros, mask_unequal, trailing_zeros
from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.text.splitting import Spans

_COMPARED = 32  # bytes, at each end of an n-gram


class NgramWords(NamedTuple):
    spans: Spans  # the first words of all lines, then the second, and so on, without the repeats
    which: Array  # uint32: the span of each word, with an n-gram a column

    def spread(self, ids: Array) -> Array:
        """From an id for each span to one for each word."""
        words = np.empty_like(self.which)
        _spread(ids, self.which.reshape(-1), words.reshape(-1))
        return words


def ngram_words(fields: Spans, firsts: Array, order: int) -> NgramWords:
    """Each line's words follow its field in `firsts`."""
    which = np.empty((order, len(firsts)), np.uint32)
    starts, ends = np.empty((2, which.size), np.uint32)
    new_from, new_to = np.empty((2, len(firsts)), np.uint32)
    _compare_lines(fields, firsts, order, new_from, new_to)
    count = _copy_new(fields, firsts, new_from, new_to, starts, ends, which)
    return NgramWords(Spans(fields.text, starts[:count], ends[:count]), which)


@kernel
def _compare_lines(
    fields: Spans, firsts: Array, order: int, new_from: Array, new_to: Array
) -> None:
    """The offsets outside which each n-gram's bytes are those of the one before."""
    text, start_before, end_before = fields.text, 0, 0
    for row in range(len(firsts)):
        start = signed(fields.starts[unsigned(firsts[row] + 1)])
        end = signed(fields.ends[unsigned(firsts[row] + order)])
        leading = trailing = 0
        if end_before >= _COMPARED and start + _COMPARED <= len(text):
            leading = trailing_zeros(mask_unequal(text, start, start_before) | 1 << _COMPARED)
            unequal = mask_unequal(text, end - _COMPARED, end_before - _COMPARED)
            trailing = leading_zeros(unequal) - (64 - _COMPARED)
        new_from[row], new_to[row] = start + leading, end - trailing
        start_before, end_before = start, end


@kernel
def _copy_new(
    fields: Spans,
    firsts: Array,
    new_from: Array,
    new_to: Array,
    starts: Array,
    ends: Array,
    which: Array,
) -> int:
    """A word repeats if it lies outside those offsets, with the blank that bounds it."""
    count = 0
    for place in range(len(which)):
        all_starts, all_ends, own = (
            fields.starts[place + 1 :],
            fields.ends[place + 1 :],
            which[place],
        )
        for row in range(len(firsts)):
            start, end = all_starts[firsts[row]], all_ends[firsts[row]]
            starts[unsigned(count)], ends[unsigned(count)] = start, end
            count += (end >= new_from[row]) & (start <= new_to[row])
            own[row] = count - 1
    return count


@kernel
def _spread(ids: Array, which: Array, words: Array) -> None:
    for at in range(len(which)):
        words[at] = ids[which[at]]
