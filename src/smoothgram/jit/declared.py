"""What the decorators of `kernel.py` record, and what the compiler is asked for and gives back."""

from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple

# An argument's type is one of these, (dtype, ndim) for an array, or (class, *field types).
INTEGER, REAL = "integer", "real"
ArgumentTypes = tuple[Hashable, ...]

OUT_OF_BOUNDS = -(1 << 63)  # what an entry point returns when a bounds check fails


class Declared:
    """A function that compiled code can call."""

    def __init__(
        self, function: Callable[..., Any], role: Literal["kernel", "inline", "intrinsic"]
    ) -> None:
        self.function = function
        self.role = role


class Variant(NamedTuple):
    """One way to compile a kernel. Its arrays are numbered in order, through nested tuples."""

    types: ArgumentTypes
    builtin: bool  # whether Python calls it as a built-in function: see `cpython.as_builtin`
    read_only: tuple[int, ...] = ()  # the arrays that get read-only types


class ObjectCode(NamedTuple):
    content: bytes  # an object file
    may_write: tuple[int, ...]  # the arrays that are not proven to be only read
