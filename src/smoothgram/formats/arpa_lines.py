"""Parse the n-gram lines of one block of an ARPA file."""

from typing import NamedTuple

import numpy as np

from smoothgram.formats.decimals import read_decimal
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.jit import kernel
from smoothgram.text.sources import Block
from smoothgram.text.splitting import KEEP_VT_AND_FF, Spans, split

ROUNDING_NOISE = 1e-3  # a log-probability up to this is taken for 0

_BACKSLASH, _LF = b"\\\n"
_LARGEST = 1e9
_FINISHED, _SECTION_ENDS, _FIELD_COUNT, _NOT_A_NUMBER, _POSITIVE = range(5)
_ROWS, _STOP, _CLAMPED = range(3)


class Lines(NamedTuple):
    block: Block
    words: list[Spans]  # one for each place in the n-gram
    values: Array  # float32: a row of log-probability and back-off for each n-gram
    section_end: int | None  # the offset of the line that ends the section
    clamped: int  # how many log-probabilities were slightly above 0

    def place_of(self, row: int) -> str:
        return self.block.place(self.block.data.count(b"\n", 0, self.words[0].starts[row]))


def parse_lines(block: Block, order: int, log10_zero: float) -> Lines:
    """Read up to the next line that starts with a backslash. `log10_zero` is read as -inf."""
    # lmplz writes words that hold VT or FF, so those do not separate fields.
    fields = split(block.data, KEEP_VT_AND_FF)
    room = len(fields.starts) // (order + 2)
    starts, ends = np.empty((2, order, room), np.uint32)
    values, found = np.empty((room, 2), np.float32), np.zeros(3, np.int64)
    outcome = _parse(fields, log10_zero, starts, ends, values, found)
    rows, stop, clamped = found.tolist()
    if outcome > _SECTION_ENDS:
        raise _fault(outcome, block, stop, order)
    words = [Spans(fields.text, starts[at, :rows], ends[at, :rows]) for at in range(order)]
    return Lines(block, words, values[:rows], stop if outcome == _SECTION_ENDS else None, clamped)


def _fault(outcome: int, block: Block, offset: int, order: int) -> SmoothgramError:
    line = quoted(block.data[offset : offset + 300].partition(b"\n")[0].rstrip())
    cause = {
        _FIELD_COUNT: f"is not a number, {order} word{'s' * (order > 1)} and perhaps a back-off",
        _NOT_A_NUMBER: "has something else where a number should be",
        _POSITIVE: "has a log-probability above 0",
    }[outcome]
    place = block.place(block.data.count(b"\n", 0, offset))
    return SmoothgramError(f"{place}: {line} {cause}; the file is cut off, damaged or not ARPA")


@kernel
def _parse(
    fields: Spans, log10_zero: float, starts: Array, ends: Array, values: Array, found: Array
) -> int:
    """`starts` and `ends` get an n-gram a column. The last field is an LF."""
    text, order = fields.text, len(starts)
    row = first = 0
    while first < len(fields.starts):
        last = first
        while text[fields.starts[unsigned(last)]] != _LF:
            last += 1
        if last > first:
            found[_ROWS], found[_STOP] = row, fields.starts[unsigned(first)]
            if text[found[_STOP]] == _BACKSLASH:
                return _SECTION_ENDS
            if not order < last - first <= order + 2:
                return _FIELD_COUNT
            for column in range(last - first - order):
                field = unsigned(first + column * (order + 1))
                value = read_decimal(text, signed(fields.starts[field]), signed(fields.ends[field]))
                if not value < _LARGEST:
                    return _NOT_A_NUMBER
                values[unsigned(row), column] = -np.inf if value == log10_zero else value
            if last - first == order + 1:
                values[unsigned(row), 1] = 0
            if values[unsigned(row), 0] > 0:
                if values[row, 0] > ROUNDING_NOISE:
                    return _POSITIVE
                values[row, 0] = 0
                found[_CLAMPED] += 1
            for place in range(order):
                field = unsigned(first + 1 + place)
                starts[place, unsigned(row)] = fields.starts[field]
                ends[place, unsigned(row)] = fields.ends[field]
            row += 1
        first = last + 1
    found[_ROWS] = row
    return _FINISHED
