"""Numbers as callers give them: 1e6 for a million, or a NumPy scalar."""

from numbers import Integral, Real
from typing import Any, cast

from smoothgram.runtime.errors import SmoothgramError, quoted


def whole_number(value: Any, name: str) -> int:
    """`value` as a Python int. `name` is the argument's, for the error."""
    if not isinstance(value, bool) and (
        isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    ):
        return int(cast(float, value))
    raise SmoothgramError(f"{name} must be a whole number, not {quoted(repr(value))}")


def optional_whole_number(value: Any, name: str) -> int | None:
    return None if value is None else whole_number(value, name)


def real_number(value: Any, name: str) -> float:
    """`value` as a Python float, which may be infinite but not NaN."""
    if isinstance(value, Real) and not isinstance(value, bool) and value == value:
        return float(value)
    raise SmoothgramError(f"{name} must be a number, not {quoted(repr(value))}")
