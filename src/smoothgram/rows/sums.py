"""Gather and scatter-add along arrays of row numbers, such as the links between orders."""

import numpy as np

from smoothgram.jit.intrinsics import prefetch
from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, unsigned

_AHEAD = 48


def gather(values: Array, links: Array) -> Array:
    """`values[links]`, with the cache misses overlapped."""
    gathered = np.empty(len(links), values.dtype)
    _gather(values, links, gathered)
    return gathered


def sum_into(links: Array, values: Array, size: int) -> Array:
    """`size` float64 sums, where `sums[links[i]] += values[i]` for each i in turn."""
    sums = np.zeros(size)
    add_into(sums, links, values)
    return sums


@kernel
def _gather(values: Array, links: Array, gathered: Array) -> None:
    for row in range(len(links)):
        prefetch(values, links[unsigned(min(row + _AHEAD, len(links) - 1))])
        gathered[row] = values[unsigned(links[row])]


@kernel
def add_into(sums: Array, links: Array, values: Array) -> None:
    for row in range(len(links)):
        prefetch(sums, links[unsigned(min(row + _AHEAD, len(links) - 1))])
        sums[unsigned(links[row])] += values[row]
