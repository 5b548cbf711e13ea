"""`@kernel`: a function that Numba compiles once, and that later processes load without Numba.

Importing Numba takes longer than most of our jobs, so it is imported only to compile. A kernel
is called from Python, where it releases the GIL, or from another kernel.

- From Python it takes integers, floats, C-contiguous arrays, `bytes` (seen as a uint8 array)
  and NamedTuples of those, and returns an integer or nothing.
- It allocates nothing. Pass it NumPy arrays, or use `stack_array` for a small one.
- A NamedTuple's methods can be kernels, which lets one kernel serve several layouts.
- It names other kernels and constants directly, not through a module, so that an edit to one
  is seen and compiled.
- Indices are unchecked, unless NUMBA_BOUNDSCHECK=1 is set.
"""

import ctypes
import struct
from collections.abc import Callable, Hashable, Iterator
from functools import update_wrapper
from types import CodeType, MethodType
from typing import Any, TypeVar, cast

import numpy as np

from smoothgram.jit import machine_code
from smoothgram.runtime.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# The argument types that `_flatten` reports, besides (dtype, ndim) and (class, *field types).
INTEGER, REAL = "integer", "real"
FAILED = -(1 << 63)
_REALS = (float, np.floating)

_Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64)


class Compiled:
    """A function that compiled code can call. Numba asks for its type when it meets it."""

    def __init__(self, function: Callable[..., Any], how: str) -> None:
        self.function = function
        self.how = how
        self._entries: dict[Hashable, Any] = {}
        update_wrapper(self, function)

    @property
    def _numba_type_(self) -> Any:
        from smoothgram.jit import compiler

        return compiler.numba_type(self)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    def __call__(self, *arguments: Any) -> int:
        slots: list[int] = []
        made: list[Array] = []
        types = _flatten(arguments, slots, made)
        entry = self._entries.get(types)
        if entry is None:
            entry = self._entries[types] = _Entry(self.address(types, builtin=False))
        result = entry(struct.pack(f"{len(slots)}q", *slots), 0, 0)
        if result == FAILED:
            raise IndexError(f"{self.function.__qualname__} went outside an array")
        return result

    def address(self, types: tuple[Any, ...], builtin: bool) -> int:
        def build(symbol: str) -> bytes:
            from smoothgram.jit import compiler

            return compiler.compile_entry(self, types, symbol, builtin)

        return machine_code.load(repr([builtin, *_describe((self, types), set())]), build)


def kernel(function: Function) -> Function:
    return cast(Function, Compiled(function, "kernel"))


def inline(function: Function) -> Function:
    """A kernel that is copied into its callers, for the steps of a hot loop."""
    return cast(Function, Compiled(function, "inline"))


def intrinsic(function: Function) -> Function:
    """Declare an operation whose code `codegen.py` emits under the same name."""
    return cast(Function, Compiled(function, "intrinsic"))


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Bound(bytes):
    """Flattened arguments, which keep alive the arrays that they point to."""

    keep: object


_METH_FASTCALL = 0x80
_definitions: dict[Hashable, _MethodDef] = {}
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDef), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def as_builtin(function: Callable[..., int], *bound: Any) -> Callable[..., Any]:
    """A kernel as a built-in function, for calls too short to bear the usual overhead.

    The kernel gets `bound`, then an array of the addresses of the call's positional arguments.
    It holds the GIL, and returns the address of a new object: see `objects.py`.
    """
    slots: list[int] = []
    made: list[Array] = []
    types = _flatten(bound, slots, made)
    if (function, types) not in _definitions:
        address = cast(Compiled, function).address(types, builtin=True)
        definition = _MethodDef(function.__name__.encode(), address, _METH_FASTCALL, None)
        _definitions.setdefault((function, types), definition)
    flattened = _Bound(struct.pack(f"{len(slots)}q", *slots))
    flattened.keep = bound, made
    return _new_builtin(_definitions[function, types], flattened, None)


def _flatten(values: tuple[Any, ...], slots: list[int], made: list[Array]) -> tuple[Any, ...]:
    """Append a 64-bit word for each value to `slots`, and return the values' types.

    An array's word is the address of its object. `made` keeps alive those that stand for bytes.
    """
    types: list[Hashable] = []
    for value in values:
        if isinstance(value, bytes):
            value = np.frombuffer(value, np.uint8)
            made.append(value)
        if isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise TypeError("kernels take only contiguous arrays")
            slots.append(id(value))
            types.append((value.dtype, value.ndim))
        elif isinstance(value, tuple):
            types.append((type(value), *_flatten(value, slots, made)))
        elif isinstance(value, _REALS):
            slots += struct.unpack("q", struct.pack("d", value))
            types.append(REAL)
        else:
            slots.append(int(value))
            types.append(INTEGER)
    return tuple(types)


def _describe(value: Any, seen: set[int]) -> Iterator[object]:
    """All that decides the code for `value`, through every kernel and constant that it names."""
    if isinstance(value, Compiled | type):
        yield value.__module__, cast(Any, value).__qualname__
        if id(value) in seen:
            return
        seen.add(id(value))
        if isinstance(value, type):
            yield getattr(value, "_fields", None)
            parts = [member for member in vars(value).values() if isinstance(member, Compiled)]
        else:
            yield value.how
            code, scope = value.function.__code__, value.function.__globals__
            parts = [code, *(scope[name] for name in code.co_names if name in scope)]  # type: ignore[list-item]
        yield from _describe(tuple(parts), seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        yield from _describe(value.co_consts, seen)
    elif isinstance(value, tuple):
        yield len(value)
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.tobytes()
    elif isinstance(value, int | float | str | bytes | np.generic | np.dtype):
        yield value
