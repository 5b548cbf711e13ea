"""Score the prefixes and suffixes that pruning took from a model, so that no other score moves."""

from collections.abc import Sequence

import numpy as np

from smoothgram.backoff.listing import Level
from smoothgram.lm.logarithm import powers_of_ten, store_log10
from smoothgram.rows.keys import prefixes_of
from smoothgram.runtime.arrays import Array


def score_added_rows(
    levels: Sequence[Level], suffixes: Sequence[Array], interpolated: bool
) -> None:
    """In place, give each row whose log10 is NaN the score that backing off gave its n-gram.

    If the levels are `interpolated`, that score is added to every n-gram's probability:
    p(w|h) = listed(hw) + backoff(h) p(w|h'), where h' is h without its first word.
    """
    for lower, (keys, log10s, _), links in zip(levels, levels[1:], suffixes[1:], strict=False):
        is_added = np.isnan(log10s)
        changed = np.flatnonzero(is_added | interpolated)
        log10_backoffs = np.asarray(lower.backoffs)[prefixes_of(keys[changed])]
        backed_off = lower.log10s[links[changed]] + log10_backoffs
        if interpolated:
            log10s[is_added] = -np.inf
            backed_off = store_log10(powers_of_ten(log10s) + powers_of_ten(backed_off))
        log10s[changed] = backed_off
