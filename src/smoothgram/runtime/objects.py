"""Read and make Python objects, in kernels that run through `jit.as_builtin`.

An object is its address. Only the stable C API is used.
"""

import numpy as np

from smoothgram.runtime.arrays import Array, signed
from smoothgram.runtime.intrinsics import address_of, array_at, call_c, stack_array
from smoothgram.runtime.jit import inline


@inline
def utf8_of(text: int) -> tuple[bool, Array]:
    """Whether the object is a `str` that UTF-8 can hold, and if so its bytes."""
    length = stack_array(1, np.int64)
    address = call_c("PyUnicode_AsUTF8AndSize", (text, address_of(length)))
    if address == 0:
        call_c("PyErr_Clear", ())
        length[0] = 0
    return address != 0, array_at(address, length[0], np.uint8)


@inline
def new_float(value: float) -> int:
    return call_c("PyFloat_FromDouble", (np.float64(value),))


@inline
def new_bool(value: bool) -> int:
    return call_c("PyBool_FromLong", (signed(value),))
