"""Read and write decimal numbers inside kernels, eight digits at a time."""

import numpy as np

from smoothgram.backoff.logarithm import DECIMALS
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.intrinsics import (
    leading_zeros,
    load64,
    multiply_low,
    shift_right,
    store64,
    trailing_zeros,
)
from smoothgram.runtime.jit import inline, kernel

MAX_NUMBER_BYTES = 32  # that writing one number can touch

_ZERO, _MINUS, _PLUS, _POINT, _EXPONENT = b"0-+.e"
_LOWER_CASE = 0x20
_ZEROS = 0x3030303030303030
_POWERS = 10.0 ** np.arange(9)
_INFINITY = np.frombuffer(b"infinity", np.uint8)
_SCALE = 10.0**DECIMALS


@inline
def _eight_digits(value: int) -> int:
    """The digits of a number below 10^8, one a byte, the first lowest."""
    high = value * 109951163 >> 40
    fours = high | value - 10000 * high << 32
    high = fours * 10486 >> 20 & 0x7F0000007F
    twos = high | fours - 100 * high << 16
    high = twos * 103 >> 10 & 0x000F000F000F000F
    return high | twos - 10 * high << 8


@kernel
def write_integer(value: int, out: Array, at: int) -> int:
    """Write a number that is not negative, and return where it ends."""
    length, rest = 1, value // 10
    while rest:
        length, rest = length + 1, rest // 10
    for place in range(length - 1, -1, -1):
        out[at + place], value = _ZERO + value % 10, value // 10
    return at + length


@inline
def write_decimal(value: float, out: Array, at: int) -> int:
    """Write up to seven decimals, and return where the number ends. It may scribble past that."""
    scaled = signed(np.fmin(abs(np.float64(value)), 1e9) * _SCALE + 0.5)
    out[unsigned(at)] = _MINUS
    at += (value < 0) & (scaled > 0)
    if scaled >= 100_000_000:
        at, scaled = write_integer(scaled // 100_000_000, out, at), scaled % 100_000_000
    digits = _eight_digits(scaled)
    fraction = shift_right(digits, 8)
    out[unsigned(at)] = _ZERO + (digits & 0xFF)
    store64(out, at + 1, (fraction | _ZEROS) << 8 | _POINT)
    decimals = 8 - (leading_zeros(fraction) >> 3)
    return at + 1 + decimals + (decimals > 0)


@inline
def _read_digits(text: Array, at: int) -> tuple[int, int]:
    """The value and the number of the digits at `at`, up to eight of them."""
    if at + 8 <= len(text):
        eight = load64(text, at)
    else:
        eight = 0
        for offset in range(len(text) - at):
            eight |= signed(text[at + offset]) << 8 * offset
    digits = eight ^ _ZEROS
    others = (digits | (digits & 0x0F0F0F0F0F0F0F0F) + 0x0606060606060606) & ~0x0F0F0F0F0F0F0F0F
    count = trailing_zeros(others) >> 3
    digits = digits << 32 - 4 * count << 32 - 4 * count
    digits = shift_right(multiply_low(digits, 2561), 8) & 0x00FF00FF00FF00FF
    digits = shift_right(multiply_low(digits, 6553601), 16) & 0x0000FFFF0000FFFF
    return shift_right(multiply_low(digits, 42949672960001), 32), count


@inline
def read_integer(text: Array, at: int, end: int) -> tuple[int, int]:
    """The value of up to 18 digits at `at`, and where they end."""
    value, end = 0, min(end, at + 18)
    while at < end and _ZERO <= text[unsigned(at)] <= _ZERO + 9:
        value, at = 10 * value + (text[unsigned(at)] - _ZERO), at + 1
    return value, at


@inline
def read_decimal(text: Array, start: int, end: int) -> float:
    """The number that `text[start:end]` spells, or NaN. White space must follow it."""
    sign = -1.0 if text[unsigned(start)] == _MINUS else 1.0
    first = start + ((sign < 0) | (text[unsigned(start)] == _PLUS))
    whole, at = read_integer(text, first, end)
    value, scale, digits = np.float64(whole), 1.0, at - first
    if text[unsigned(at)] == _POINT:
        # Two reads with no branch take most numbers.
        more, count = _read_digits(text, at + 1)
        rest, rest_count = _read_digits(text, at + 1 + count)
        value = (value * _POWERS[unsigned(count)] + more) * _POWERS[unsigned(rest_count)] + rest
        scale = _POWERS[unsigned(count)] * _POWERS[unsigned(rest_count)]
        at, digits, count = at + 1 + count + rest_count, digits + count + rest_count, rest_count
        while count == 8 and at < end:
            more, count = _read_digits(text, at)
            if digits < 64:
                value, scale = value * _POWERS[count] + more, scale * _POWERS[count]
            at, digits = at + count, digits + count
    if at == end and digits:
        return sign * value / scale
    return sign * _read_ending(text[at:end], value / scale, digits > 0, at == first)


@kernel
def _read_ending(ending: Array, value: float, has_digits: bool, is_whole: bool) -> float:
    """Apply an exponent, or read "inf"."""
    if is_whole and (len(ending) == 3 or len(ending) == 8):
        for at in range(len(ending)):
            if ending[at] | _LOWER_CASE != _INFINITY[at]:
                return np.nan
        return np.inf
    if not has_digits or len(ending) < 2 or ending[0] | _LOWER_CASE != _EXPONENT:
        return np.nan
    first = 1 + ((ending[1] == _MINUS) | (ending[1] == _PLUS))
    exponent, at = read_integer(ending, first, len(ending))
    if at == first or at < len(ending):
        return np.nan
    power = 1.0
    for _ in range(min(exponent, 300)):
        power *= 10
    return value / power if ending[1] == _MINUS else value * power
