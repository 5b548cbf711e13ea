"""Logits in any form become frames: the few labels that are likely at each moment.

Each row is judged alone, so chunks give the same frames as the whole. One with no negative number
and a sum of 1 is probabilities. Any other goes through a softmax, which log-probabilities survive.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import choose, reinterpret, trailing_zeros
from smoothgram.jit.kernel import inline, kernel
from smoothgram.lm.logarithm import exponential
from smoothgram.runtime.arrays import Array, signed, single, unsigned
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.text.labels import Labels

Logits = Any  # an array, a tensor or nested lists, with a row for each frame

_BLOCK_CELLS = 1 << 17  # logits are converted in blocks that stay in the processor's cache
_MOST_NATS = 100.0  # so that products of a few probabilities cannot underflow
_SUM_TOLERANCE = 0.02  # bfloat16 keeps under three digits
_FIXED_BITS = 30  # after the point, in `_tail`'s sum
_BITS_PER_NAT = math.log2(math.e)


class Frames(NamedTuple):
    """Frame t offers `labels[starts[t]:starts[t + 1]]`, the likeliest first, and the blank."""

    starts: Array  # int64
    labels: Array  # int32
    probabilities: Array  # float64, beside `labels`
    blanks: Array  # float64, by frame

    def trimmed(self) -> "Frames":
        """Without the spare room, for frames that are kept."""
        end = self.starts[-1]
        labels, probabilities = self.labels[:end].copy(), self.probabilities[:end].copy()
        return self._replace(labels=labels, probabilities=probabilities)


class Selection(NamedTuple):
    """Which labels a frame offers."""

    is_silent: Array  # uint8, by column: it writes nothing, and so counts as the blank
    silent: Array  # int64: those columns
    threshold: float  # nats below the frame's best
    most: int


def as_array(logits: Logits, subject: str) -> Array:
    if hasattr(logits, "detach"):  # PyTorch's: maybe on a GPU, or of a type that NumPy lacks
        logits = logits.detach().cpu().float().numpy()
    try:
        array = np.asarray(logits)
        if not np.can_cast(array.dtype, np.longdouble):
            raise TypeError
    except (TypeError, ValueError):
        raise SmoothgramError(f"{subject} are not an array of numbers") from None
    return array


def as_matrix(logits: Logits, labels: Labels, subject: str) -> Array:
    """One recording's logits, with the shape checked. A batch of one will do."""
    array = as_array(logits, subject)
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.shape in ((0,), (0, 0)):
        return array.reshape(0, len(labels))
    if array.ndim != 2:
        raise SmoothgramError(
            f"{subject} have the shape {array.shape}; one recording has a row for each frame and "
            "a column for each label" + ", and decode_batch takes many" * (array.ndim == 3)
        )
    labels.check_columns(array.shape[1], subject)
    return array


def frame_blocks(
    matrix: Array, selection: Selection, subject: str, closing: int | None = None
) -> Iterator[Frames]:
    """The frames of `as_matrix`'s result. If given, the label `closing` has a last frame alone."""
    size = max(_BLOCK_CELLS // matrix.shape[1], 1)
    for first in range(0, max(len(matrix), 1), size):
        rows = _as_float32(matrix[first : first + size])
        closes = closing is not None and first + size >= len(matrix)
        count, room = len(rows) + closes, len(rows) * selection.most + 2
        frames = Frames(
            np.empty(count + 1, np.int64), np.empty(room, np.int32), np.empty(room), np.empty(count)
        )
        if (done := _select(rows, selection, frames)) < len(rows):
            raise SmoothgramError(f"{subject} have {_flaw(rows[done])} at frame {first + done:,}")
        if closes:
            end = frames.starts[-2]
            frames.labels[end], frames.probabilities[end] = closing, 1
            frames.starts[-1], frames.blanks[-1] = end + 1, 0
        yield frames


def _as_float32(rows: Array) -> Array:
    if rows.dtype == np.float16:  # NumPy may take longer over this than the search does
        widened = np.empty(rows.shape, np.float32)
        _widen(np.ascontiguousarray(rows).view(np.int16).reshape(-1), widened.reshape(-1))
        return widened
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(rows, np.float32)


@kernel
def _widen(halves: Array, singles: Array) -> None:
    """`halves` are the bits of float16s, whose exponents have a bias of 15 in place of 127."""
    for at in range(len(halves)):
        size = halves[at] & 0x7FFF
        normal = np.int32((size << 13) + choose(size < 0x7C00, 112 << 23, 224 << 23))
        value = choose(
            size < 0x400, single(size) * single(2.0**-24), reinterpret(normal, np.float32)
        )
        singles[at] = choose(halves[at] < 0, -value, value)


def _flaw(row: Array) -> str:
    if np.isnan(row).any():
        return "NaN"
    return "infinity" if row.max() > 0 else "minus infinity for every label"


@inline
def _in_order(bits: int) -> int:
    """A float32's bits as an integer that compares as the float does, and back again."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))  # type: ignore[return-value]


@inline
def _extremes(row: Array) -> tuple[float, float]:
    """The least and the greatest, either of which may be NaN. Integers let the loop vectorise."""
    least = greatest = _in_order(reinterpret(row[0], np.int32))
    for column in range(len(row)):
        rank = _in_order(reinterpret(row[column], np.int32))
        least, greatest = min(least, rank), max(greatest, rank)
    return reinterpret(_in_order(least), np.float32), reinterpret(_in_order(greatest), np.float32)


@inline
def _sum(row: Array) -> float:
    total = 0.0
    for value in row:
        total += value
    return total


@inline
def _tail(row: Array, top: float, floor: float) -> float:
    """The sum of exp(value - top) over the values below `floor`, to 0.3%.

    Those are nearly all labels and little of the softmax's sum, so speed counts for more than
    digits. A sum of integers vectorises, and is the same on every machine.
    """
    total = 0
    for column in range(len(row)):
        value = row[column]
        twos = max((value - top) * single(_BITS_PER_NAT) + single(_FIXED_BITS), single(-1))
        whole = np.floor(twos)
        part = twos - whole
        power = single(1) + part * (single(0.6602) + part * single(0.3398))  # 2 ** part
        power *= reinterpret(np.int32(np.int32(whole) + 127 << 23), np.float32)
        total += choose(value < floor, np.int32(power), np.int32(0))
    return total / (1 << _FIXED_BITS)


@inline
def _share(value: float, top: float, is_linear: bool) -> float:
    """A label's probability over the best one's."""
    return np.float64(value) / top if is_linear else exponential(np.float64(value) - top)


@inline
def _at_least(row: Array, first: int, floor: float) -> int:
    """Bit i tells whether `row[first + i] >= floor`, for up to 64 columns."""
    mask = 0
    for bit in range(min(64, len(row) - first)):
        mask |= signed(row[unsigned(first + bit)] >= floor) << bit
    return mask


@inline
def _insert(frames: Frames, start: int, end: int, label: int, probability: float) -> None:
    """Keep `start:end` in descending order. What falls off it lands at `end`."""
    at = end
    while at > start and frames.probabilities[unsigned(at - 1)] < probability:
        frames.labels[unsigned(at)] = frames.labels[unsigned(at - 1)]
        frames.probabilities[unsigned(at)] = frames.probabilities[unsigned(at - 1)]
        at -= 1
    frames.labels[unsigned(at)], frames.probabilities[unsigned(at)] = label, probability


@kernel
def _select(rows: Array, selection: Selection, frames: Frames) -> int:
    """Fill `frames` from float32 `rows`. Returns how many rows come before the first bad one."""
    threshold = min(selection.threshold, _MOST_NATS)
    least_share = exponential(-threshold)
    end = frames.starts[0] = 0
    for frame in range(len(rows)):
        row, start = rows[frame], end
        least, top = _extremes(row)
        if least != least or not abs(top) < np.inf:
            return frame
        row_sum = _sum(row) if least >= 0 else 0.0
        is_linear = abs(row_sum - 1) < _SUM_TOLERANCE
        floor = single(max(top * least_share, 1e-45) if is_linear else top - threshold)
        deepest = top * least_share * least_share if is_linear else top - 2 * threshold
        total = blank = 0.0
        for first in range(0, len(row), 64):
            mask = _at_least(row, first, floor)
            while mask:
                label, mask = first + trailing_zeros(mask), mask & mask - 1
                share = _share(row[unsigned(label)], top, is_linear)
                total += share
                if selection.is_silent[unsigned(label)]:
                    blank += share
                else:
                    _insert(frames, start, end, label, share)
                    end = min(end + 1, start + selection.most)
        for label in selection.silent:  # a blank below the floor is kept, as it costs no search
            if deepest <= row[unsigned(label)] < floor:
                blank += _share(row[unsigned(label)], top, is_linear)
        total = row_sum / top if is_linear else total + _tail(row, top, floor)
        for at in range(start, end):
            frames.probabilities[unsigned(at)] /= total
        frames.starts[frame + 1], frames.blanks[frame] = end, blank / total
    return len(rows)
