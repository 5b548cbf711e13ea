"""What a smoothing method is given, and what it answers.

A method splits the counts after a context h into a discounted count c*(hw) for each n-gram, and a
back-off mass m(h) for the context. With h' for h less its first word:

    interpolated   p(w|h) = (c*(hw) + m(h) p(w|h')) / total(h)
    back-off       p(w|h) = c*(hw) / total(h), and unseen words share m(h) / total(h)

where total(h) is m(h) plus every c*(hw). The driver does the rest. Where a cut-off took n-grams
out of the counts, it adds their count to total(h), and gives it to the unseen words.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.table import Table
from smoothgram.counts.holding_out import Tokens, split_text
from smoothgram.counts.raw import RawCounts
from smoothgram.counts.statistics import Totals
from smoothgram.counts.subtree import Bigrams, Inherited, Subtree, Visitor
from smoothgram.counts.table import Counts, OrderCounts
from smoothgram.jit.kernel import kernel
from smoothgram.lm.protocol import LanguageModel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.errors import SmoothgramError, option, quoted
from smoothgram.runtime.messages import notice
from smoothgram.runtime.numbers import real_number, whole_number
from smoothgram.smoothing.needs import TUNING, Needs
from smoothgram.text.recipe import Recipe
from smoothgram.text.vocabulary import Vocabulary

T = TypeVar("T")


@dataclass(frozen=True)
class ContextRows:
    """Some whole contexts of one order, and the n-grams seen after them.

    Sum by context only through these methods: in tuning, a row stands for many and has no word.
    """

    order: int
    counts: Array  # of each n-gram, at least 1
    adjusted: Array  # Kneser-Ney's counts: see `OrderCounts`
    keys: Array  # see `rows/keys.py`
    contexts: slice  # the rows, one order down, that the keys' prefixes lie in
    first_row: int = 0  # where these rows start among all of their order
    weights: Array | None = None  # in tuning, how many like n-grams each row stands for
    unlisted: Array | None = None  # for each context: see `OrderCounts`

    def total(self, values: Array) -> Array:
        """For each context, the sum of its n-grams' `values`."""
        sums = np.zeros(self.contexts.stop - self.contexts.start)
        values = values.astype(float, copy=False) if self.weights is None else values * self.weights
        _sum_by_context(self.keys, self.contexts.start, values, sums)
        return sums

    def subtract(self, counts: Array, discounts: Array) -> "Split":
        """Move `discounts[c]` of each count c to the back-off mass. The last serves larger c."""
        discounted = np.empty(len(counts))
        totals, backoff_mass = sums = np.zeros((2, self.contexts.stop - self.contexts.start))
        weights = np.zeros(0) if self.weights is None else self.weights
        _subtract(self.keys, self.contexts.start, counts, weights, discounts, discounted, sums)
        return Split(discounted, backoff_mass, totals)

    def spread(self, values: Array) -> Array:
        """Repeat each context's value for each of its n-grams."""
        return values.take((self.keys >> 32) - self.contexts.start)

    @cached_property
    def successors(self) -> Array:
        """How many distinct words follow each context."""
        return self.total(np.ones(len(self.keys)))


class Split(NamedTuple):
    discounted: Array  # c*(hw), for each n-gram
    backoff_mass: Array | float  # m(h), for each context
    discounted_totals: Array | None = None  # the `total` of `discounted`, if it is at hand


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


class Fitted(NamedTuple):
    lm: LanguageModel
    metadata: dict[str, Any]  # for `info`, as JSON values
    # In training to a size, the weight of an n-gram of three or more words that occurs once.
    # Methods that go by counts alone overrate those of them that look most telling.
    singleton_trust: float = 0.1


class CountStore(ABC):
    """The n-grams of some text: `InMemoryCounts`, or `ShardedCounts`, which ignores `threads`."""

    recipe: Recipe
    metadata: dict[str, Any]  # of the text
    tokens: Tokens | None  # if the counts came from text, and it was kept
    spool_folder: Path | None = None  # where large arrays belong, if not in memory

    @property
    @abstractmethod
    def vocabulary(self) -> Vocabulary: ...

    @property
    @abstractmethod
    def order(self) -> int: ...

    @property
    @abstractmethod
    def unigrams(self) -> Counts: ...

    @abstractmethod
    def bigrams(self) -> Iterable[tuple[Array, Array, Array]]:
        """As `Bigrams`. Shards have them only for a smoother that `needs` them."""

    @abstractmethod
    def totals(self, threads: int) -> list[Totals]:
        """Of each order."""

    @abstractmethod
    def raw_counts(self) -> RawCounts:
        """Which outlast the store."""

    @abstractmethod
    def changed(self, change: Callable[[OrderCounts], OrderCounts]) -> Self:
        """With other adjusted counts above order 1. In shards this uses the counts up."""

    @abstractmethod
    def counts_of(self, parts: list[slice], threads: int) -> Self:
        """Count these parts of the text afresh, with a gap between them."""

    @abstractmethod
    def visit(
        self, visitor: Visitor[T], inherited: Inherited, tokens: Array, places: Array
    ) -> Iterator[T]:
        """The visitor's results, by key, for each subtree that the tokens at `places` reach.

        `tokens` are padded. `inherited` is what the unigrams give, and may be emptied.
        """

    @abstractmethod
    def table(self, smoother: "Smoother", thresholds: Sequence[int], threads: int) -> Table:
        """The smoothed model, pruned by count. In shards this uses the counts up."""

    @property
    def has_cutoff(self) -> bool:
        """Whether rare n-grams were left out of the counts."""
        return False

    @property
    def ngrams(self) -> tuple[int, ...]:
        """How many distinct n-grams each order has."""
        longer = (totals.counts_of_counts().total() for totals in self.totals(1)[1:])
        return int(np.count_nonzero(self.unigrams.orders[0].counts)), *longer

    @property
    def size(self) -> int:
        """In tokens."""
        return (
            int(self.unigrams.orders[0].counts.sum()) if self.tokens is None else len(self.tokens)
        )

    def set_aside(self, runs: Array, threads: int) -> tuple[Self, Array] | None:
        """The counts without each (start, end) of `runs`, and the runs' padded tokens.

        None if either would be empty.
        """
        assert self.tokens is not None
        split = split_text(self.tokens, self.vocabulary, runs)
        return split and (self.counts_of(split[0], threads), split[1])

    def fold(
        self, runs: Array, seed: Sequence[int], threads: int
    ) -> tuple[Self, Array, Array | None] | None:
        """As `set_aside`, with the places of the tokens to predict, or None for all of them.

        This works on counts that have no text too.
        """
        split = self.set_aside(runs, threads)
        return split and (*split, None)


@dataclass(frozen=True)
class Smoother:
    """A smoothing method. Its fields are its parameters, and most methods define only `plan`.

    Training asks what it `needs`, counts, tunes it if it asked for that, and calls `fit`.
    """

    name: ClassVar[str]
    fixed_fallback: ClassVar[bool] = False  # back off to the base, not to the shorter context

    def __post_init__(self) -> None:
        """Parameters are stored in a model's file, so NumPy's values become Python's."""
        for field in fields(self):
            if (value := getattr(self, field.name)) is not field.default:
                value = _as_declared(value, str(field.type), f"{self.name}'s {field.name}")
                object.__setattr__(self, field.name, value)

    def plan(self, totals: Totals) -> Plan:
        """The rule for the order that `totals` describe."""
        raise NotImplementedError

    def needs(self, has_valid: bool) -> Needs:
        """`has_valid` is whether the user gave held-out text."""
        if has_valid or self.needs_held_out:
            return TUNING
        return Needs()

    def require_table(self, work: str) -> None:
        """A method that makes no back-off table refuses `work` here, before training starts."""

    def fit(
        self, counts: CountStore, valid: Array | None, thresholds: Sequence[int], threads: int
    ) -> Fitted:
        """Make a model of any kind. `valid` is padded tokens, and `thresholds` prune by count."""
        metadata = self.report(counts.totals(threads))
        return Fitted(counts.table(self, thresholds, threads), metadata)

    def report(self, totals: Sequence[Totals]) -> dict[str, Any]:
        """The model's metadata. The user is told of each warning, once for all its orders."""
        plans, orders = [*map(self.plan, totals)], defaultdict(list)
        for order, plan in enumerate(plans, 1):
            if plan.warning:
                orders[plan.warning].append(str(order))
        warnings = [
            f"at order{'s' * (len(which) > 1)} {', '.join(which)}, {warning}"
            for warning, which in orders.items()
        ]
        for warning in warnings:
            # The stored text names the flag, so that a model's bytes do not depend on the caller.
            notice(warning.replace("--valid TEXT", option("valid", "TEXT")))
        return {"parameters": [plan.parameters for plan in plans], "warnings": warnings}

    def unigram_plan(
        self, unigrams: Counts, bigrams: Bigrams, totals: Totals
    ) -> tuple[Plan, Inherited]:
        """Override this and `subtree_plans` for a rule that needs more than an order's totals."""
        return self.plan(totals), Inherited({}, {}, {})

    def subtree_plans(
        self, subtree: Subtree, totals: Sequence[Totals], threads: int
    ) -> Iterator[Plan]:
        """One for each of its orders, drawn as that order's turn comes."""
        return (self.plan(totals[order - 1]) for order, _, _ in subtree.orders)

    def to_shrink(self) -> "Smoother":
        """What to fit for a model that will be cut to a size: its rows must be the counts' own."""
        return self

    def counts_to_shrink(self, rows: OrderCounts) -> OrderCounts:
        """What to fit on above order 1, for a model that will then be cut to a size."""
        return rows

    def tunable(self, plans: Sequence[Plan]) -> Range | None:
        """The parameters that held-out text may set, given the untuned plans. Given values stay."""
        return None

    def candidates(self) -> list["Smoother"]:
        """What held-out text may choose among, for a method that no `Range` suits."""
        return []

    @property
    def needs_held_out(self) -> bool:
        """Whether to tune even without `valid`, on part of the training text."""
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


@kernel
def _subtract(
    keys: Array,
    first_context: int,
    counts: Array,
    weights: Array,
    discounts: Array,
    discounted: Array,
    sums: Array,
) -> None:
    """By context, add what is left to `sums[0]`, and what is taken to `sums[1]`."""
    for row in range(len(keys)):
        context = unsigned((keys[row] >> 32) - first_context)
        taken = discounts[unsigned(min(signed(counts[row]), len(discounts) - 1))]
        discounted[row] = left = counts[row] - taken
        weight = weights[row] if len(weights) else 1.0
        sums[0, context] += left * weight
        sums[1, context] += taken * weight
