"""Find the words of a text, 64 bytes at a time."""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import count_ones, mask_between, stack_array, store_widened
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, unsigned

SPAN_SLACK = 8  # entries past the last span that `find_spans` may overwrite

# Words are split at ASCII white space and NUL, except for the bytes in a range `first << 8 | last`.
SPLIT_AT_ALL = 0xFFFF
KEEP_VT_AND_FF = 0x0B0C
KEEP_NUL = 0x0000

# For each value of a byte, the positions of its set bits, packed one to a byte in an int64.
_BIT_OFFSETS = (
    np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable")
    .astype(np.uint8)
    .view(np.int64)
    .reshape(-1)
)


class Spans(NamedTuple):
    """Word i is `text[starts[i]:ends[i]]`. Each LF is a word too. Offsets are uint32."""

    text: Array
    starts: Array
    ends: Array


def split(data: bytes | Array, separators: int = SPLIT_AT_ALL) -> Spans:
    text = np.frombuffer(data, np.uint8)
    count = _count_spans(text, separators)
    starts, ends = np.empty((2, count + SPAN_SLACK), np.uint32)
    find_spans(text, separators, starts, ends)
    return Spans(text, starts[:count], ends[:count])


def line_spans(text: Array) -> Spans:
    """Each line of a uint8 array, without its LF."""
    count = count_lines(text)
    starts, ends = np.zeros((2, count + SPAN_SLACK), np.uint32)
    _find_line_ends(text, ends)
    np.add(ends[:count], 1, out=starts[1 : count + 1])
    return Spans(text, starts[:count], ends[:count])


@inline
def classify(text: Array, at: int, separators: int) -> tuple[int, int]:
    """Bit masks of the word bytes and the LFs among 64 bytes. Past the end is white space."""
    if at + 64 > len(text):
        padded = stack_array(64, np.uint8)
        for offset in range(64):
            padded[offset] = 32
        for offset in range(len(text) - at):
            padded[offset] = text[unsigned(at + offset)]
        text, at = padded, 0
    blank = mask_between(text, at, 9, 13) | mask_between(text, at, 32, 32)
    blank |= mask_between(text, at, 0, 0)
    kept = mask_between(text, at, separators >> 8, separators & 0xFF)
    return ~blank | kept, mask_between(text, at, 10, 10)


@kernel
def count_lines(text: bytes | Array) -> int:
    count = 0
    for at in range(0, len(text), 64):
        count += count_ones(classify(text, at, SPLIT_AT_ALL)[1])  # type: ignore[arg-type]
    return count


@kernel
def _count_spans(text: Array, separators: int) -> int:
    count = word_before = 0
    for at in range(0, len(text), 64):
        word, newline = classify(text, at, separators)
        count += count_ones(word & ~(word << 1 | word_before) | newline)
        word_before = word >> 63 & 1
    return count


@inline
def _append_bit_offsets(mask: int, base: int, offsets: Array, count: int) -> int:
    """Write `base + i` for each set bit i of `mask` to `offsets[count:]`. Returns the end."""
    for bit in range(0, 64, 8):
        byte = mask >> bit & 0xFF
        store_widened(offsets, count, _BIT_OFFSETS[unsigned(byte)], base + bit)
        count += count_ones(byte)
    return count


@kernel
def _find_line_ends(text: Array, ends: Array) -> None:
    count = 0
    for at in range(0, len(text), 64):
        count = _append_bit_offsets(classify(text, at, SPLIT_AT_ALL)[1], at, ends, count)


@kernel
def find_spans(text: Array, separators: int, starts: Array, ends: Array) -> int:
    """Fill `starts` and `ends`, which have room for every span and SPAN_SLACK more.

    Bit i of each mask is about byte `at + i`. The `_before` bits carry over from the last 64 bytes.
    """
    started = ended = word_before = newline_before = 0
    for at in range(0, len(text) + 1, 64):
        word, newline = classify(text, at, separators)
        after_word = word << 1 | word_before
        started = _append_bit_offsets(word & ~after_word | newline, at, starts, started)
        past_end = ~word & after_word | newline << 1 | newline_before
        ended = _append_bit_offsets(past_end, at, ends, ended)
        word_before, newline_before = word >> 63 & 1, newline >> 63 & 1
    return started
