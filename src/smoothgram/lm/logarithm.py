"""The logarithms that a table stores, and the one place where bases are converted."""

import math

import numpy as np

from smoothgram.jit.intrinsics import choose, reinterpret
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed

BITS_PER_LOG10 = math.log2(10)
NATS_PER_LOG10 = math.log(10)
DECIMALS = 7  # as many as ARPA files get, so a model and its ARPA file are equal bit for bit

_LARGEST_LOG10 = 30.0  # only damage passes it, and a few such factors must not overflow
_STORAGE_ERROR = 4e-7  # relative, in a probability made of a few stored values
_SCALE = 10.0**DECIMALS
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_NATS_PER_BIT = math.log(2)
_EXPONENTIAL_SERIES = np.array([1 / math.factorial(power) for power in range(9, -1, -1)])


def store_log10(values: Array, stored: Array | None = None) -> Array:
    """The float32 log10 of float64 `values`, rounded to DECIMALS."""
    stored = np.empty(len(values), np.float32) if stored is None else stored
    _store_log10(values, stored)
    return stored


def natural_logs(values: Array) -> Array:
    logs = np.empty(len(values))
    _natural_logs(values, logs)
    return logs


def powers_of_ten(log10s: Array) -> Array:
    """Float64, and the same on every machine. Below 1e-300 is zero, and 1e30 is the most."""
    powers = np.empty(len(log10s))
    _powers_of_ten(log10s, powers)
    return powers


def tidied(probability: float) -> float:
    """0.5 for 0.4999999835: four digits, where they differ only by a float32 log10's rounding."""
    short = float(f"{probability:.4g}")
    return short if abs(short - probability) <= _STORAGE_ERROR * probability else probability


@inline
def natural_log(value: float) -> float:
    """For positive values, to 1e-11. Unlike a library's, it is the same on every machine."""
    bits = reinterpret(value, np.int64)
    exponent = bits - _SQRT_HALF_BITS >> 52
    mantissa = reinterpret(bits - (exponent << 52), np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = 1 / 7 + square * (1 / 9 + square * (1 / 11 + square * (1 / 13)))
    series = 1 + square * (1 / 3 + square * (1 / 5 + square * series))
    return np.int32(exponent) * _NATS_PER_BIT + 2 * ratio * series


@inline
def exponential(value: float) -> float:
    """For values within 700 of zero, to 1e-11, and the same on every machine."""
    twos = np.rint(value * (1 / _NATS_PER_BIT))
    rest, series = value - twos * _NATS_PER_BIT, 0.0
    for inverse_factorial in _EXPONENTIAL_SERIES:
        series = series * rest + inverse_factorial
    return series * reinterpret(signed(twos) + 1023 << 52, np.float64)


@inline
def power_of_ten(log10: float) -> float:
    """As `powers_of_ten`."""
    bounded = choose(log10 > -300, min(log10, _LARGEST_LOG10), -300.0)
    return choose(bounded > -300, exponential(bounded * NATS_PER_LOG10), 0.0)


@kernel
def _natural_logs(values: Array, logs: Array) -> None:
    for at in range(len(values)):
        logs[at] = natural_log(values[at])


@kernel
def _powers_of_ten(log10s: Array, powers: Array) -> None:
    for at in range(len(log10s)):
        powers[at] = power_of_ten(log10s[at])


@kernel
def _store_log10(values: Array, stored: Array) -> None:
    for at in range(len(values)):
        scaled = np.rint(natural_log(values[at]) * (_SCALE / NATS_PER_LOG10))
        stored[at] = choose(values[at] > 0, scaled / _SCALE + 0.0, -np.inf)  # + 0.0 clears -0.0
