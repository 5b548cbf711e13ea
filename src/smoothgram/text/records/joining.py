"""Lay documents that are held as bytes end to end, as a block has them."""

import numpy as np

from smoothgram.jit.intrinsics import load64, store64
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.text.splitting import count_lines, line_spans

COPY_SLACK = 8  # bytes past its end that `copy_bytes` may write


def document_starts(data: bytes, ends: Array) -> Array | None:
    """A block's `document_starts`, where document i and its last LF end at byte `ends[i]`."""
    if count_lines(data) == len(ends):
        return None
    line_starts = line_spans(np.frombuffer(data, np.uint8)).starts
    return line_starts.searchsorted(np.append(0, ends[:-1]))


def joined(text: Array, offsets: Array) -> tuple[bytes, Array]:
    """Each `text[offsets[i]:offsets[i + 1]]` and an LF, and where each of those ends."""
    ends = offsets[1:] - offsets[0] + np.arange(1, len(offsets))
    out = np.empty(ends[-1] + COPY_SLACK, np.uint8)
    _join(text, offsets, out)
    return out[: ends[-1]].tobytes(), ends


@kernel
def _join(text: Array, offsets: Array, out: Array) -> None:
    at = 0
    for row in range(len(offsets) - 1):
        at = copy_bytes(text, signed(offsets[row]), signed(offsets[row + 1]), out, at)
        out[unsigned(at)] = 10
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
