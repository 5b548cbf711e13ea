"""The array type of our annotations."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


def frozen(array: Array) -> Array:
    """`array` itself, made read-only."""
    array.flags.writeable = False
    return array
