"""Find the words of n-gram lines, and skip the look-up of each that repeats the line above.

In a sorted file neighbouring lines share a prefix or a suffix, so about half of the words repeat.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.formats.arpa.fields import Fields
from smoothgram.jit.intrinsics import leading_zeros, mask_unequal, trailing_zeros
from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.text.splitting import Spans

_COMPARED = 32  # bytes, at each end of an n-gram


class NgramWords(NamedTuple):
    spans: Spans  # the first words of all lines, then the second, and so on, without the repeats
    which: Array  # uint32, (order, n-grams): each word's index in `spans`

    def spread(self, ids: Array) -> Array:
        """The word ids as (order, n-grams), given the id of each span."""
        words = np.empty_like(self.which)
        _spread(ids, self.which.reshape(-1), words.reshape(-1))
        return words


def ngram_words(fields: Fields) -> NgramWords:
    """This overwrites the words' offsets in `fields`, which then hold the result."""
    which = np.empty((len(fields.starts) - 2, fields.rows), np.uint32)
    new_from, new_to = np.empty((2, fields.rows), np.uint32)
    starts, ends = fields.starts[1:].reshape(-1), fields.ends[1:].reshape(-1)
    _compare_lines(fields, new_from, new_to)
    count = _keep_new(fields, new_from, new_to, starts, ends, which)
    return NgramWords(Spans(fields.text, starts[:count], ends[:count]), which)


@kernel
def _compare_lines(fields: Fields, new_from: Array, new_to: Array) -> None:
    """Outside `text[new_from[i] : new_to[i]]`, n-gram i has the same bytes as n-gram i - 1."""
    text, starts, ends = fields.text, fields.starts[1], fields.ends[len(fields.ends) - 2]
    start_before = end_before = 0
    for row in range(len(new_from)):
        start, end = signed(starts[row]), signed(ends[row])
        leading = trailing = 0
        if end_before >= _COMPARED and start + _COMPARED <= len(text):
            leading = trailing_zeros(mask_unequal(text, start, start_before) | 1 << _COMPARED)
            unequal = mask_unequal(text, end - _COMPARED, end_before - _COMPARED)
            trailing = leading_zeros(unequal) - (64 - _COMPARED)
        new_from[row], new_to[row] = start + leading, end - trailing
        start_before, end_before = start, end


@kernel
def _keep_new(
    fields: Fields, new_from: Array, new_to: Array, starts: Array, ends: Array, which: Array
) -> int:
    """Fill `which`, and `starts` and `ends` for the words that are new. Returns how many are.

    A word repeats if it and the blank beside it lie outside `new_from:new_to`. Its span is
    written all the same, to avoid a branch, and the next word overwrites it.
    """
    count = 0
    for position in range(len(which)):
        all_starts, all_ends = fields.starts[position + 1], fields.ends[position + 1]
        span_of_row = which[position]
        for row in range(len(span_of_row)):
            start, end = all_starts[row], all_ends[row]
            starts[unsigned(count)], ends[unsigned(count)] = start, end
            count += (end >= new_from[row]) & (start <= new_to[row])
            span_of_row[row] = count - 1
    return count


@kernel
def _spread(ids: Array, which: Array, words: Array) -> None:
    """`which` ascends, so unlike `gather` this need not prefetch."""
    for at in range(len(which)):
        words[at] = ids[which[at]]
