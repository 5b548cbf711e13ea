"""Pruning by count."""

from collections.abc import Sequence
from itertools import pairwise, zip_longest

from smoothgram.counts.table import Counts
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.smoothing.driver import Keep
from smoothgram.text.word_index import SPECIAL_WORDS


def thresholds_for(prune: str | int | Sequence[int] | None, order: int) -> list[int]:
    """A threshold for each order. The last one given repeats."""
    try:
        parts = prune.replace(",", " ").split() if isinstance(prune, str) else prune
        given = [int(part) for part in ([parts] if isinstance(parts, int) else parts or [0])]
    except ValueError:
        raise SmoothgramError(f"--prune {quoted(str(prune))} is not counts such as 0,0,1") from None
    if len(given) > order:
        raise SmoothgramError(f"--prune has {len(given)} thresholds, but the order is {order}")
    if given[0] < 0 or any(lower > higher for lower, higher in pairwise(given)):
        raise SmoothgramError(
            "--prune's thresholds cannot be negative or decrease, since an n-gram needs its parts"
        )
    return given + given[-1:] * (order - len(given))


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
