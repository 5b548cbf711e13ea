"""Find the fields of n-gram lines, in one pass that takes 64 bytes of a line at a time."""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import choose, trailing_zeros
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.text.splitting import KEEP_VT_AND_FF, Spans, _classify

_BACKSLASH = ord("\\")
_ROWS, _STOP = range(2)


class Fields(NamedTuple):
    """Field f of row r is `text[starts[f, r] : ends[f, r]]`: a log10, the words, and a back-off.

    Where a line has no back-off, that field is its log10 again. Columns from `rows` on are unused.
    """

    text: Array
    starts: Array  # uint32, (order + 2, lines)
    ends: Array
    rows: int
    stop: int  # the offset of the first line that is neither blank nor an n-gram, or -1

    def spans(self, field: int) -> Spans:
        return Spans(self.text, self.starts[field, : self.rows], self.ends[field, : self.rows])


def find_fields(data: bytes, lines: int, order: int) -> Fields:
    """`data` has so many whole `lines`."""
    text, found = np.frombuffer(data, np.uint8), np.zeros(2, np.int64)
    starts, ends = np.empty((2, order + 2, lines), np.uint32)
    _scan(text, starts, ends, found)
    return Fields(text, starts, ends, *found.tolist())


# A window is 64 bytes of a line, from the offset `base`. It is four integers: `base`, a bit for
# each edge (a field's start or end) that is not yet taken, the bit of each LF, and whether its last
# byte is in a field.
_Window = tuple[int, int, int, int]


@inline
def _window(text: Array, base: int, follows_field: int) -> _Window:
    # lmplz writes words that hold VT or FF, so those do not separate fields.
    in_field, line_ends = _classify(text, base, KEEP_VT_AND_FF)
    in_line = line_ends ^ signed(unsigned(line_ends) - unsigned(1))  # up to the first LF
    edges = (in_field ^ (in_field << 1 | follows_field)) & in_line
    return base, edges, line_ends, in_field >> 63 & 1


@inline
def _next_edge(text: Array, window: _Window) -> tuple[int, _Window]:
    """The offset of the line's next edge, or -1 if it has no more; and the window after that."""
    base, edges, line_ends, ends_in_field = window
    while edges | line_ends == 0:
        base, edges, line_ends, ends_in_field = _window(text, base + 64, ends_in_field)
    offset = choose(edges == 0, -1, base + trailing_zeros(edges))
    return offset, (base, edges & signed(unsigned(edges) - unsigned(1)), line_ends, ends_in_field)


@kernel
def _scan(text: Array, starts: Array, ends: Array, found: Array) -> None:
    """Fill the arrays of `Fields`. `found` gets its `rows` and `stop`."""
    line, row, backoff = 0, unsigned(0), unsigned(len(starts) - 1)
    found[_STOP] = -1
    while line < len(text):
        first, window = _next_edge(text, _window(text, line, 0))
        if first >= 0:
            first_end, window = _next_edge(text, window)
            starts[0, row], ends[0, row], end = first, first_end, -1
            for field in range(1, len(starts) - 1):
                start, window = _next_edge(text, window)
                end, window = _next_edge(text, window)
                starts[unsigned(field), row], ends[unsigned(field), row] = start, end
            start, window = _next_edge(text, window)
            last_end, window = _next_edge(text, window)
            starts[backoff, row] = choose(start < 0, first, start)
            ends[backoff, row] = choose(start < 0, first_end, last_end)
            extra, window = _next_edge(text, window)
            if (end < 0) | (extra >= 0) | (text[unsigned(first)] == _BACKSLASH):
                found[_STOP] = first
                break
            row += unsigned(1)
        line = window[0] + trailing_zeros(window[2]) + 1
    found[_ROWS] = row
