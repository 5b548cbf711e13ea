"""Give a model the prefixes and suffixes that pruning took from it, leaving its scores alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.listing import Level, Listing
from smoothgram.rows.index import ABSENT, link_all_suffixes
from smoothgram.rows.insertion import add_ngrams
from smoothgram.rows.keys import prefixes_of, spell_out
from smoothgram.runtime.arrays import Array


class Orphans(NamedTuple):
    """N-grams of one order whose prefix is not a row."""

    words: Array  # an n-gram a column
    log10s: Array
    backoffs: Array


def complete(levels: list[Level], orphans: Sequence[Orphans], threads: int) -> Listing:
    """Each added n-gram gets the score that backing off gave it, and a back-off weight of 1."""
    levels, rows = _with_rows_for([orphan.words for orphan in orphans], levels)
    for orphan, own_rows in zip(orphans, rows, strict=True):
        level = levels[len(orphan.words) - 1]
        level.log10s[own_rows] = orphan.log10s
        if level.backoffs is not None:
            level.backoffs[own_rows] = orphan.backoffs
    keys = [level.keys for level in levels]
    endings = []
    for below, suffixes in enumerate(link_all_suffixes(keys, threads)):
        words = spell_out(keys[:below], keys[below][suffixes == ABSENT])
        endings += [words[first:] for first in range(1, below)]
    levels, _ = _with_rows_for(endings, levels)
    links = link_all_suffixes([level.keys for level in levels], threads)
    for lower, level, suffixes in zip(levels, levels[1:], links[1:], strict=False):
        added = np.flatnonzero(np.isnan(level.log10s))
        assert lower.backoffs is not None
        paid = lower.backoffs[prefixes_of(level.keys[added])]
        level.log10s[added] = lower.log10s[suffixes[added]] + paid
    return Listing(levels)


def _with_rows_for(groups: Sequence[Array], levels: list[Level]) -> tuple[list[Level], list[Array]]:
    """New rows have NaN for a score."""
    grown = add_ngrams([level.keys for level in levels], groups)

    def moved(column: Array, order: int, filler: float) -> Array:
        larger = np.full(len(grown.keys[order]), filler, np.float32)
        larger[grown.old_rows[order]] = column
        return larger

    return [
        Level(
            grown.keys[at],
            moved(level.log10s, at, np.nan),
            None if level.backoffs is None else moved(level.backoffs, at, 0),
        )
        for at, level in enumerate(levels)
    ], grown.added_rows
