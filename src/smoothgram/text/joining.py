"""Join words or documents into lines: the inverse of `splitting.line_spans`."""

import numpy as np

from smoothgram.jit.intrinsics import load64, prefetch, store64
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.text.splitting import Spans, count_lines, line_spans

COPY_SLACK = 8  # bytes past its end that `copy_bytes` may write


def document_starts(data: bytes, ends: Array) -> Array | None:
    """A block's `document_starts`, where document i and its last LF end at byte `ends[i]`."""
    if count_lines(data) == len(ends):
        return None
    line_starts = line_spans(np.frombuffer(data, np.uint8)).starts
    return line_starts.searchsorted(np.append(0, ends[:-1]))


def join_lines(spans: Spans) -> Array:
    """The uint8 text of each span, with an LF after it."""
    size = int((spans.ends - spans.starts).sum()) + len(spans.starts)
    lines = np.empty(size + COPY_SLACK, np.uint8)
    _join(spans, lines)
    return lines[:size]


@kernel
def _join(spans: Spans, lines: Array) -> None:
    at, count = 0, len(spans.starts)
    for span in range(count):
        prefetch(spans.text, spans.starts[min(span + 8, count - 1)])
        at = copy_bytes(spans.text, signed(spans.starts[span]), signed(spans.ends[span]), lines, at)
        lines[unsigned(at)] = 10
        at += 1


@inline
def copy_bytes(text: Array, start: int, end: int, out: Array, at: int) -> int:
    """Copy `text[start:end]` to `out[at:]`, and return where it ends there."""
    if end + 8 <= len(text):
        for offset in range(0, end - start, 8):
            store64(out, at + offset, load64(text, start + offset))
    else:
        for offset in range(end - start):
            out[at + offset] = text[start + offset]
    return at + end - start
