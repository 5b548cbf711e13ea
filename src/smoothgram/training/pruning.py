"""The thresholds of pruning by count, as the user gives them."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from smoothgram.runtime.errors import SmoothgramError, option, quoted
from smoothgram.runtime.numbers import whole_number


def thresholds_for(prune: str | int | Sequence[int] | None, order: int) -> list[int]:
    """A threshold for each order. The last one given repeats."""
    given = _as_counts(prune) or [0]
    if len(given) > order:
        raise SmoothgramError(
            f"{option('prune')} has {len(given)} thresholds, but the order is {order}"
        )
    if given[0] < 0 or any(lower > higher for lower, higher in pairwise(given)):
        raise SmoothgramError(
            f"{option('prune')}'s thresholds cannot be negative or decrease, "
            "since an n-gram needs its parts"
        )
    return given + given[-1:] * (order - len(given))


def _as_counts(prune: str | int | Sequence[int] | None) -> list[int]:
    if prune is None:
        return []
    if not isinstance(prune, str):
        parts = prune if isinstance(prune, Iterable) else [prune]
        return [whole_number(part, "prune") for part in parts]
    try:
        return [int(part) for part in prune.replace(",", " ").split()]
    except ValueError:
        raise SmoothgramError(
            f"{option('prune')} {quoted(prune)} is not counts such as 0,0,1"
        ) from None
