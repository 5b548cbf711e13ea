"""Traits are small logarithms and flags, a byte each, in int64 packs of eight."""

from collections.abc import Iterable

import numpy as np

from smoothgram.runtime.arrays import Array

FLAG = np.int8(16)  # a flag that is set, on about the scale of the logarithms


def at_least_one(values: Array) -> Array:
    return np.maximum(values.astype(np.float32), 1)


def log(values: Array) -> Array:
    """About 8 log2, from the bits of a float, so that every machine agrees."""
    return (values.astype(np.float32, copy=False).view(np.int32) >> 20) - (127 << 3)


def log_finely(values: Array) -> Array:
    """About 16 log2, of float32 values."""
    return (values.view(np.int32) >> 19) - (127 << 4)


def pack(packs: Array, traits: Iterable[Array]) -> None:
    """Fill `packs`, which has as many for each row as the traits need."""
    for at, trait in enumerate(traits):
        if len(trait):
            packs.view(np.int8).reshape(len(trait), -1)[:, at] = np.clip(trait, -127, 127)
