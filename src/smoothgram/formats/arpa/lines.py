"""Parse the n-gram lines of one block of an ARPA file."""

from typing import NamedTuple

import numpy as np

from smoothgram.formats.arpa.words import NgramWords, ngram_words
from smoothgram.formats.decimals import read_decimals
from smoothgram.jit.intrinsics import choose
from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.text.sources import Block
from smoothgram.text.splitting import KEEP_VT_AND_FF, Spans, split

ROUNDING_NOISE = 1e-3  # a log-probability up to this is taken for 0

_BACKSLASH, _LF = b"\\\n"
_LARGEST = 1e9
_ROWS, _STOP = range(2)


class Lines(NamedTuple):
    block: Block
    words: NgramWords
    values: Array  # float32: log10s and log10 back-offs, (2, n-grams)
    section_end: int | None  # the offset of the line that ends the section
    clamped: int  # how many log-probabilities were slightly above 0

    @property
    def size(self) -> int:
        return self.values.shape[1]


def parse_lines(
    block: Block, order: int, log10_zero: float, most_clamped: float = ROUNDING_NOISE
) -> Lines:
    """Read up to the next line that starts with a backslash.

    `log10_zero` is read as -inf, and a positive log-probability up to `most_clamped` as 0.
    """
    # lmplz writes words that hold VT or FF, so those do not separate fields.
    fields = split(block.data, KEEP_VT_AND_FF)
    firsts, lasts = np.empty((2, len(fields.starts) + 1), np.uint32)
    found = np.zeros(2, np.int64)
    _find_lines(fields, order, firsts, lasts, found)
    rows, stop = found.tolist()
    firsts, lasts = firsts[:rows], lasts[:rows]
    values = np.empty((2, rows), np.float32)
    clamped = 0
    if not _read_values(fields, order, firsts, lasts, log10_zero, np.empty(rows), values):
        _refuse_values(block, fields.starts[firsts], values, most_clamped)
        is_positive = values[0] > 0
        values[0, is_positive], clamped = 0, int(is_positive.sum())
    if stop >= 0 and block.data[stop] != _BACKSLASH:
        words = f"{order} word{'s' * (order > 1)}"
        raise _fault(block, stop, f"is not a number, {words} and perhaps a back-off")
    section_end = stop if stop >= 0 else None
    return Lines(block, ngram_words(fields, firsts, order), values, section_end, clamped)


def _refuse_values(block: Block, offsets: Array, values: Array, most_clamped: float) -> None:
    is_number = (values[0] < _LARGEST) & (values[1] < _LARGEST)
    for row in np.flatnonzero(~is_number | (values[0] > most_clamped))[:1]:
        if is_number[row]:
            raise _fault(block, int(offsets[row]), "has a log-probability above 0")
        raise _fault(block, int(offsets[row]), "has something else where a number should be")


def _fault(block: Block, offset: int, cause: str) -> SmoothgramError:
    line = quoted(block.data[offset : offset + 300].partition(b"\n")[0].rstrip())
    place = block.place(block.data.count(b"\n", 0, offset))
    return SmoothgramError(f"{place}: {line} {cause}; the file is cut off, damaged or not ARPA")


@kernel
def _find_lines(fields: Spans, order: int, firsts: Array, lasts: Array, found: Array) -> None:
    """The first and last field of each n-gram's line, up to a line that is no n-gram.

    `found` gets how many there are, and the offset of that other line, or -1.
    """
    lines = 0  # first, `lasts` collects the field of each LF
    for field in range(len(fields.starts)):
        lasts[unsigned(lines)] = field
        lines += fields.text[fields.starts[field]] == _LF
    rows = first = 0
    found[_STOP] = -1
    for line in range(lines):
        end = signed(lasts[line])
        if end > first:
            offset = fields.starts[unsigned(first)]
            if fields.text[offset] == _BACKSLASH or not order < end - first <= order + 2:
                found[_STOP] = offset
                break
            firsts[unsigned(rows)], lasts[unsigned(rows)] = first, end - 1
            rows += 1
        first = end + 1
    found[_ROWS] = rows


@kernel
def _read_values(
    fields: Spans,
    order: int,
    firsts: Array,
    lasts: Array,
    log10_zero: float,
    numbers: Array,
    values: Array,
) -> bool:
    """Fill `values` from each line's first and last field. False if any is out of range or NaN.

    `numbers` is scratch. Where a line has no back-off, `lasts` is overwritten with `firsts`.
    """
    log10s, backoffs, faults, with_backoffs = values[0], values[1], 0, 0
    read_decimals(fields, firsts, numbers)
    for row in range(len(firsts)):
        log10s[row] = choose(numbers[row] == log10_zero, -np.inf, numbers[row])
        has_backoff = lasts[row] > firsts[row] + order
        lasts[row] = choose(has_backoff, lasts[row], firsts[row])
        faults, with_backoffs = faults + (not numbers[row] <= 0), with_backoffs + has_backoff
    if with_backoffs:
        read_decimals(fields, lasts, numbers)
    for row in range(len(firsts)):
        backoff = choose(lasts[row] == firsts[row], 0.0, numbers[row])
        backoffs[row] = choose(backoff == log10_zero, -np.inf, backoff)
        faults += not backoff < _LARGEST
    return faults == 0
