"""Features are int8 logarithms and flags. Eight make a group, which moves as one int64."""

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


def store_features(groups: Array, features: Iterable[Array]) -> None:
    """Make each feature a byte column of `groups`: int64, flat, with one a row for every eight."""
    for at, feature in enumerate(features):
        if len(feature):
            groups.view(np.int8).reshape(len(feature), -1)[:, at] = np.clip(feature, -127, 127)
