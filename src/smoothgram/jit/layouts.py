"""Where compiled code finds things in Python's objects. `array.ctypes` is too slow to use."""

import ctypes
import struct
import sys
from functools import cache

import numpy as np

from smoothgram.runtime.errors import SmoothgramError

# Offsets in bytes from an object's address. Free-threaded Python has a longer object header.
ARRAY_DATA = object.__basicsize__  # the address of an ndarray's elements
ARRAY_SHAPE = ARRAY_DATA + 16  # the address of its lengths, an int64 for each axis
BYTES_CONTENT = bytes.__basicsize__ - 1
OBJECT_TYPE = object.__basicsize__ - 8  # the address of its class
OBJECT_LENGTH = object.__basicsize__  # of a bytearray or a tuple
BYTEARRAY_CONTENT = OBJECT_LENGTH + 24  # the address of its bytes
TUPLE_ITEMS = tuple.__basicsize__
TUPLE_HAS_HASH = TUPLE_ITEMS > OBJECT_LENGTH + 8  # from Python 3.14: before the items, -1 at first


@cache
def check_layouts() -> None:
    """Refuse an interpreter or a NumPy under which kernels would read the wrong memory."""
    is_64_bit_little_endian = struct.calcsize("P") == 8 and sys.byteorder == "little"
    if not (sys.implementation.name == "cpython" and is_64_bit_little_endian):
        raise SmoothgramError("smoothgram needs 64-bit CPython on a little-endian processor")
    array, text = np.empty((3, 5), np.uint8), b"smoothgram"
    buffer, pair = bytearray(text), (array, text)
    if not (
        _word_at(id(array) + ARRAY_DATA) == array.ctypes.data
        and _word_at(id(array) + ARRAY_DATA + 8) & 0xFFFFFFFF == array.ndim
        and [_word_at(_word_at(id(array) + ARRAY_SHAPE) + at) for at in (0, 8)] == [3, 5]
        and ctypes.string_at(id(text) + BYTES_CONTENT, len(text)) == text
        and _word_at(id(buffer) + OBJECT_TYPE) == id(bytearray)
        and _word_at(id(buffer) + OBJECT_LENGTH) == len(text)
        and ctypes.string_at(_word_at(id(buffer) + BYTEARRAY_CONTENT), len(text)) == text
        and [_word_at(id(pair) + TUPLE_ITEMS + at) for at in (0, 8)] == [id(array), id(text)]
        and (not TUPLE_HAS_HASH or _word_at(id(pair) + TUPLE_ITEMS - 8) == (1 << 64) - 1)
    ):
        raise SmoothgramError(
            f"Python {sys.version.split()[0]} with NumPy {np.__version__} lays out its objects in "
            "a way that this smoothgram does not know; upgrade smoothgram, or use older ones"
        )


def _word_at(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value
