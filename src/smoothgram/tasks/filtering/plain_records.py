"""Put numbers before lines of plain text."""

from collections.abc import Sequence

import numpy as np

from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.tasks.filtering.shortest_numbers import MAX_BYTES, write_number
from smoothgram.text.splitting import Spans, line_spans

_TAB, _LF, _CR = b"\t\n\r"


def with_columns(lines: bytes, columns: Sequence[Array], keep: Array) -> Array:
    """The lines that `keep` marks, after a number and a tab for each column. CR LF becomes LF."""
    text, starts, ends = line_spans(np.frombuffer(lines, np.uint8))
    numbers = np.column_stack(columns)[keep].astype(np.float64, copy=False)
    out = np.empty(len(text) + MAX_BYTES * numbers.size, np.uint8)
    return out[: _write_lines(Spans(text, starts[keep], ends[keep]), numbers, out)]


@kernel
def _write_lines(lines: Spans, numbers: Array, out: Array) -> int:
    """`numbers` has a row for each line. Returns the length."""
    at = 0
    for line in range(len(numbers)):
        for number in numbers[line]:
            at = write_number(number, False, out, at) + 1
            out[at - 1] = _TAB
        start, end = signed(lines.starts[line]), signed(lines.ends[line])
        end -= end > start and lines.text[end - 1] == _CR
        for offset in range(end - start):
            out[unsigned(at + offset)] = lines.text[unsigned(start + offset)]
        at += end - start + 1
        out[at - 1] = _LF
    return at
