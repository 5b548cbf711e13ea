"""Every call to Python's C API: kernels as built-in functions, and the objects that they handle.

In a kernel, an object is its address. Only public functions of the API are used.
"""

import ctypes
import struct
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numpy as np

from smoothgram.jit.declared import Declared, Variant
from smoothgram.jit.intrinsics import address_of, array_at, call_c, stack_array
from smoothgram.jit.kernel import flatten, inline, kernel
from smoothgram.jit.loader import at_risk, load
from smoothgram.runtime.arrays import Array, signed


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _BoundArguments(bytes):
    """Flattened arguments, which keep alive the objects that they point to."""

    objects: object


_METH_FASTCALL, _METH_KEYWORDS = 0x80, 0x02
_definitions: dict[int, _MethodDef] = {}  # by address; each must outlive its functions
_load = cache(load)
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDef), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def as_builtin(
    function: Callable[..., int], *bound: Any, otherwise: Callable[..., Any] | None = None
) -> Callable[..., Any]:
    """A kernel as a built-in function, for calls too short to bear the usual overhead.

    The kernel gets `bound`, then an int64 array of the call's positional arguments. It holds the
    GIL, and returns a new object, or 0 with an exception set. With `otherwise`, a call that has
    keywords, or for which the kernel returns False, is passed on to that.
    """
    name, flags = function.__name__.encode(), _METH_FASTCALL
    if otherwise is not None:
        function, flags = _with_fallback(function), flags | _METH_KEYWORDS
        bound = bound, id(otherwise), id(False)
    words: list[int] = []
    arrays: list[Array] = []
    variant = Variant(flatten(bound, words, arrays), builtin=True, keywords=otherwise is not None)
    code = _load(cast(Declared, function), variant)
    if read_only := at_risk(arrays, code.may_write):
        code = _load(cast(Declared, function), variant._replace(read_only=read_only))
    definition = _definitions.setdefault(code.address, _MethodDef(name, code.address, flags, None))
    flattened = _BoundArguments(struct.pack(f"{len(words)}q", *words))
    flattened.objects = bound, arrays, otherwise
    return _new_builtin(definition, flattened, None)


@cache
def _with_fallback(function: Callable[..., int]) -> Callable[..., int]:
    @kernel
    def call(bound: Any, otherwise: int, false: int, arguments: Array, keywords: int) -> int:
        if not keywords:
            result = function(*(bound + (arguments,)))  # noqa: RUF005 (Numba's only spelling)
            if result != false:
                return result
            call_c("Py_DecRef", (result,))
        call = otherwise, address_of(arguments), len(arguments), keywords
        return call_c("PyObject_Vectorcall", call)

    return call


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
    """(length, uint32 view) of a `bytearray`. Numba would refuse to return the view alone."""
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
def new_list(length: int) -> int:
    """A list whose items must all be set with `set_item`; or 0."""
    return call_c("PyList_New", (signed(length),))


@inline
def set_item(items: int, index: int, value: int) -> None:
    """Put a new object in a list, which takes over the reference to it."""
    call_c("PyList_SetItem", (items, signed(index), value))


@inline
def borrow(size: int) -> int:
    """The address of memory for `give_back` to free, or 0."""
    return call_c("PyMem_Malloc", (signed(size),))


@inline
def give_back(address: int) -> None:
    call_c("PyMem_Free", (address,))
