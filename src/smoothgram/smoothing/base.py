"""What a smoothing method is given, and what it answers.

A method says how much weight each n-gram keeps and each context passes down:

    interpolated   p(w|h) = (kept(hw) + passed(h) p(w|h')) / total(h)
    back-off       p(w|h) = kept(hw) / total(h), and unseen words share passed(h) / total(h)

where total(h) is all that h keeps and passes. The driver does the rest. Where a cut-off
took n-grams out of the counts, it adds their count to total(h), and gives it to the unseen words.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from smoothgram.backoff.fallback import Fallback
from smoothgram.counts.statistics import Totals
from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, unsigned
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.numbers import real_number, whole_number


@dataclass(frozen=True)
class ContextRows:
    """Some whole contexts of one order, and the n-grams seen after them.

    Sum by context only through `total`: in tuning, a row stands for many, and has no word.
    """

    order: int
    counts: Array  # of each n-gram, at least 1
    adjusted: Array  # Kneser-Ney's counts: see `OrderCounts`
    keys: Array  # see `rows/keys.py`
    contexts: slice  # the rows, one order down, that the keys' prefixes lie in
    first_row: int = 0  # of these, in their order
    weights: Array | None = None  # in tuning, how many like n-grams each row stands for
    unlisted: Array | None = None  # for each context: see `OrderCounts`

    def total(self, values: Array) -> Array:
        """The sum of a value for each n-gram, for each context."""
        sums = np.zeros(self.contexts.stop - self.contexts.start)
        values = values.astype(float, copy=False) if self.weights is None else values * self.weights
        _sum_by_context(self.keys, self.contexts.start, values, sums)
        return sums

    def spread(self, values: Array) -> Array:
        """A value for each context, for each of its n-grams."""
        return values.take((self.keys >> 32) - self.contexts.start)

    @cached_property
    def successors(self) -> Array:
        """How many distinct words follow each context."""
        return self.total(np.ones(len(self.keys)))


class Split(NamedTuple):
    kept: Array  # for each n-gram
    passed: Array | float  # for each context


class Plan(NamedTuple):
    """A method's rule for one order."""

    split: Callable[[ContextRows], Split]
    parameters: dict[str, Any] | None = None  # for `info`; if given, all that tuning can change
    warning: str | None = None  # what it could not do; the driver adds which orders
    interpolated: bool = True  # or else back-off


class Range(NamedTuple):
    """Parameters of an interpolated method that held-out text can tune, all above 0."""

    start: list[float]
    bounds: list[tuple[float, float]]
    build: Callable[[tuple[float, ...]], "Smoother"]  # the method with these values


@dataclass(frozen=True)
class Smoother:
    """A smoothing method. Its fields are its parameters."""

    name: ClassVar[str]
    fixed_fallback: ClassVar[bool] = False  # pass down to the base, not to the shorter context

    def __post_init__(self) -> None:
        """Parameters are stored in a model's file, so NumPy's values become Python's."""
        for field in fields(self):
            if (value := getattr(self, field.name)) is not field.default:
                value = _as_declared(value, str(field.type), f"{self.name}'s {field.name}")
                object.__setattr__(self, field.name, value)

    def plan(self, totals: Totals) -> Plan:
        """The rule for the order that `totals` describe."""
        raise NotImplementedError

    def tunable(self, plans: Sequence[Plan]) -> Range | None:
        """The parameters that held-out text may set, given the untuned plans. Given values stay."""
        return None

    def candidates(self) -> list["Smoother"]:
        """What held-out text may choose among, for a method that no `Range` suits.

        Each is built as a whole model, so this works only in memory.
        """
        return []

    @property
    def needs_held_out(self) -> bool:
        """Whether to tune even without `--valid`, on part of the training text."""
        return False

    def base_weights(self, counts: Array) -> Array:
        """The distribution below the unigrams, unnormalised, given each word's count."""
        return np.ones(len(counts))

    def fallback(self, base: Array) -> Fallback:
        """Where the model turns when it lacks an n-gram."""
        return Fallback.to_fixed(base) if self.fixed_fallback else Fallback()

    def __str__(self) -> str:
        """As `--smoothing` spells it."""
        changed = [
            f"{field.name}={_spell(getattr(self, field.name))}"
            for field in fields(self)
            if getattr(self, field.name) != field.default
        ]
        return ":".join([self.name, *changed])


PerOrder = float | tuple[float, ...]


def at_order(values: PerOrder, order: int) -> float:
    """One value serves every order, and the last of several serves the orders past it."""
    return values if isinstance(values, int | float) else values[min(order, len(values)) - 1]


def check_range(method: Smoother, parameter: str, low: float, high: float) -> None:
    """Each value, if any is given, must be above `low` and at most `high`."""
    given = getattr(method, parameter)
    values = np.atleast_1d(np.array(high if given is None else given, float))
    if not (len(values) and ((low < values) & (values <= high)).all()):
        raise SmoothgramError(
            f"{method.name}'s {parameter} must be above {low:g} and at most {high:g}"
        )


def _as_declared(value: Any, annotation: str, name: str) -> Any:
    """The value as the type that its field declares."""
    if "tuple" in annotation:
        if isinstance(value, Iterable) and not isinstance(value, str):
            return tuple(real_number(part, name) for part in value)
        if annotation.startswith("tuple"):
            raise SmoothgramError(f"{name} must be several numbers, not {quoted(repr(value))}")
    if "bool" in annotation:
        if value not in (True, False):
            raise SmoothgramError(f"{name} must be True or False, not {quoted(repr(value))}")
        return bool(value)
    if "float" in annotation:  # NaN is left to the range check, which says what is allowed
        return float(value) if isinstance(value, float) else real_number(value, name)
    return whole_number(value, name) if "int" in annotation else value


def _spell(value: Any) -> str:
    if isinstance(value, tuple | list):
        return "/".join(map(_spell, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value).lower()


@kernel
def _sum_by_context(keys: Array, first_context: int, values: Array, sums: Array) -> None:
    """`sums` are by context, from `first_context`. The keys need not be sorted."""
    for row in range(len(keys)):
        sums[unsigned((keys[row] >> 32) - first_context)] += values[row]
