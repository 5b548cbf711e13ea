"""Pruning by count."""

from collections.abc import Iterable, Sequence
from itertools import pairwise, zip_longest

from smoothgram.counts.table import Counts
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.numbers import whole_number
from smoothgram.smoothing.driver import Keep
from smoothgram.text.word_index import SPECIAL_WORDS


def thresholds_for(prune: str | int | Sequence[int] | None, order: int) -> list[int]:
    """A threshold for each order. The last one given repeats."""
    given = _as_counts(prune) or [0]
    if len(given) > order:
        raise SmoothgramError(f"--prune has {len(given)} thresholds, but the order is {order}")
    if given[0] < 0 or any(lower > higher for lower, higher in pairwise(given)):
        raise SmoothgramError(
            "--prune's thresholds cannot be negative or decrease, since an n-gram needs its parts"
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
        raise SmoothgramError(f"--prune {quoted(prune)} is not counts such as 0,0,1") from None


def keep_by_count(counts: Counts, thresholds: Sequence[int]) -> Keep:
    """The n-grams that occur more often than their order's threshold."""
    keep = [
        rows.counts > threshold if threshold else None
        for rows, threshold in zip_longest(counts.orders, thresholds[: counts.order])
    ]
    if keep[0] is not None:
        keep[0][:SPECIAL_WORDS] = True
        keep[0] |= counts.orders[0].counts == 0  # words that --vocab asked for
    return keep
