"""Read and make Python objects, in kernels that run through `jit.as_builtin`.

An object is its address. Only the stable C API is used.
"""

import numpy as np

from smoothgram.jit.intrinsics import address_of, array_at, call_c, stack_array
from smoothgram.jit.kernel import inline
from smoothgram.runtime.arrays import Array, signed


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


@inline
def bytes_of(text: int) -> tuple[bool, Array]:
    """As `utf8_of`, but a `bytes` object will do too."""
    is_text, content = utf8_of(text)
    if is_text:
        return True, content
    address = call_c("PyBytes_AsString", (text,))
    if address == 0:
        call_c("PyErr_Clear", ())
        return False, content
    return True, array_at(address, call_c("PyBytes_Size", (text,)), np.uint8)


@inline
def is_instance(value: int, kind: int) -> bool:
    return call_c("PyObject_IsInstance", (value, kind)) & 0xFFFFFFFF == 1


@inline
def is_true(value: int) -> bool:
    answer = call_c("PyObject_IsTrue", (value,)) & 0xFFFFFFFF
    if answer > 1:
        call_c("PyErr_Clear", ())
    return answer == 1


@inline
def content_of(buffer: int) -> tuple[int, Array]:
    """A `bytearray` as uint32, after their number: Numba lets a kernel return no bare new array."""
    count = call_c("PyByteArray_Size", (buffer,)) >> 2
    return count, array_at(call_c("PyByteArray_AsString", (buffer,)), count, np.uint32)


@inline
def set_content(buffer: int, values: Array) -> bool:
    """The inverse of `content_of`. False, with an error set, if it cannot be resized."""
    if call_c("PyByteArray_Resize", (buffer, 4 * len(values))) & 0xFFFFFFFF:
        return False
    count, content = content_of(buffer)
    for at in range(count):
        content[at] = values[at]
    return True


@inline
def new_score(log10: float, length: int, oov: bool) -> int:
    """The tuple `(float, int, bool)`."""
    parts = (new_float(log10), call_c("PyLong_FromLongLong", (signed(length),)), new_bool(oov))
    result = call_c("PyTuple_New", (3,))
    for at in range(3 if result else 0):
        call_c("PyTuple_SetItem", (result, at, parts[at]))
    return result


@inline
def borrow(size: int) -> int:
    """The address of memory for `give_back` to free, or 0."""
    return call_c("PyMem_Malloc", (signed(size),))


@inline
def give_back(address: int) -> None:
    call_c("PyMem_Free", (address,))
