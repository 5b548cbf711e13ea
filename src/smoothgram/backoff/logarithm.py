"""The logarithms that a table stores, and the one place where bases are converted."""

import math

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.intrinsics import choose, reinterpret
from smoothgram.runtime.jit import inline, kernel

BITS_PER_LOG10 = math.log2(10)
NATS_PER_LOG10 = math.log(10)
DECIMALS = 7  # as many as ARPA files get, so a model and its ARPA file are equal bit for bit

_SCALE = 10.0**DECIMALS
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_NATS_PER_BIT = math.log(2)


def store_log10(values: Array, stored: Array | None = None) -> Array:
    """The float32 log10 of float64 `values`, rounded to DECIMALS."""
    stored = np.empty(len(values), np.float32) if stored is None else stored
    _store_log10(values, stored)
    return stored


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


@kernel
def _store_log10(values: Array, stored: Array) -> None:
    for at in range(len(values)):
        scaled = np.rint(natural_log(values[at]) * (_SCALE / NATS_PER_LOG10))
        stored[at] = choose(values[at] > 0, scaled / _SCALE + 0.0, -np.inf)  # + 0.0 clears -0.0
