"""Give a model the prefixes and suffixes that pruning took from it, leaving its scores alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.listing import Level, Listing
from smoothgram.lm.logarithm import powers_of_ten, store_log10
from smoothgram.rows.completion import complete_rows
from smoothgram.rows.keys import prefixes_of
from smoothgram.runtime.arrays import Array


class Orphans(NamedTuple):
    """N-grams of one order whose prefix is not a row."""

    words: Array  # an n-gram a column
    log10s: Array
    backoffs: Array


def complete(
    levels: list[Level], orphans: Sequence[Orphans], threads: int, interpolated: bool = False
) -> Listing:
    """Each added n-gram gets the score that backing off gave it, and a back-off weight of 1.

    If the levels are `interpolated`, that score is added to every n-gram's probability:
    p(w|h) = listed(hw) + backoff(h) p(w|h'), where h' is h without its first word.
    """
    rows = complete_rows([level.keys for level in levels], [own.words for own in orphans], threads)
    completed: list[Level] = []
    for at, level in enumerate(levels):
        own = [orphan for orphan in orphans if len(orphan.words) == at + 1]
        log10s = rows.column(at, level.log10s, [orphan.log10s for orphan in own], np.nan)
        is_added = np.isnan(log10s)
        if len(changed := np.flatnonzero(is_added | (interpolated and at > 0))):
            _, lower_log10s, lower_backoffs = completed[-1]
            paid = np.asarray(lower_backoffs)[prefixes_of(rows.keys[at][changed])]
            backed_off = lower_log10s[rows.suffixes[at][changed]] + paid
            if interpolated:
                log10s[is_added] = -np.inf
                backed_off = store_log10(powers_of_ten(log10s) + powers_of_ten(backed_off))
            log10s[changed] = backed_off
        backoffs = level.backoffs
        if backoffs is not None:
            backoffs = rows.column(at, backoffs, [orphan.backoffs for orphan in own], 0)
        completed.append(Level(rows.keys[at], log10s, backoffs))
    return Listing(completed)
