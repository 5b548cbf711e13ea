"""`@kernel`: a function that Numba compiles once, and that later processes load without Numba.

Importing Numba takes longer than most of our jobs, so it is imported only to compile. A kernel
is called from Python, where it releases the GIL, or from another kernel.

- From Python it takes integers, floats, C-contiguous arrays, `bytes` (seen as a uint8 array)
  and NamedTuples of those, and returns an integer or nothing.
- It does not compile if it writes to `bytes` or to a read-only array.
- It allocates nothing. Pass it NumPy arrays, or use `stack_array` for a small one.
- A NamedTuple's methods can be kernels, which lets one kernel serve several layouts.
- It names other kernels and constants directly, not through a module of ours.
- Indices are unchecked, unless NUMBA_BOUNDSCHECK=1 is set.
"""

import ctypes
import struct
from collections.abc import Callable, Hashable
from functools import update_wrapper
from types import MethodType
from typing import Any, Literal, TypeVar, cast

import numpy as np

from smoothgram.jit.declared import INTEGER, OUT_OF_BOUNDS, REAL, ArgumentTypes, Declared, Variant
from smoothgram.jit.loader import at_risk, load
from smoothgram.runtime.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])

_REALS = (float, np.floating)
_EntryPoint = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)  # it reads no further argument


class Compiled(Declared):
    """A kernel as Python calls it."""

    def __init__(
        self, function: Callable[..., Any], role: Literal["kernel", "inline", "intrinsic"]
    ) -> None:
        super().__init__(function, role)
        self._entry_points: dict[ArgumentTypes, tuple[Callable[..., int], tuple[int, ...]]] = {}
        self._read_only_entry_points: dict[Variant, Callable[..., int]] = {}
        update_wrapper(self, function)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    def __call__(self, *arguments: Any) -> int:
        words: list[int] = []
        arrays: list[Array] = []
        types = flatten(arguments, words, arrays)
        known = self._entry_points.get(types)
        if known is None:
            code = load(self, Variant(types, builtin=False))
            known = self._entry_points[types] = _EntryPoint(code.address), code.may_write
        entry_point, may_write = known
        if may_write and (read_only := at_risk(arrays, may_write)):
            entry_point = self._read_only_entry_point(Variant(types, False, read_only))
        result = entry_point(struct.pack(f"{len(words)}q", *words))
        if result == OUT_OF_BOUNDS:
            raise IndexError(f"{self.function.__qualname__} went outside an array")
        return result

    def _read_only_entry_point(self, variant: Variant) -> Callable[..., int]:
        if variant not in self._read_only_entry_points:
            self._read_only_entry_points[variant] = _EntryPoint(load(self, variant).address)
        return self._read_only_entry_points[variant]


def kernel(function: Function) -> Function:
    return cast(Function, Compiled(function, "kernel"))


def inline(function: Function) -> Function:
    """A kernel that is copied into its callers, for the steps of a hot loop."""
    return cast(Function, Compiled(function, "inline"))


def intrinsic(function: Function) -> Function:
    """Declare a machine operation: see `intrinsics.py`."""
    return cast(Function, Compiled(function, "intrinsic"))


def flatten(values: tuple[Any, ...], words: list[int], arrays: list[Array]) -> ArgumentTypes:
    """Append a 64-bit word for each value to `words`, and return the values' types.

    An array's word is the address of its object, which `arrays` gains and so keeps alive.
    """
    types: list[Hashable] = []
    for value in values:
        if isinstance(value, bytes):
            value = np.frombuffer(value, np.uint8)
        if isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise TypeError("kernels take only contiguous arrays")
            arrays.append(value)
            words.append(id(value))
            types.append((value.dtype, value.ndim))
        elif isinstance(value, tuple):
            types.append((type(value), *flatten(value, words, arrays)))
        elif isinstance(value, _REALS):
            words += struct.unpack("q", struct.pack("d", value))
            types.append(REAL)
        else:
            words.append(int(value))
            types.append(INTEGER)
    return tuple(types)
