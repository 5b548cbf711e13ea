"""Add to sorted rows every prefix and suffix that they lack."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.rows.index import ABSENT, link_all_suffixes
from smoothgram.rows.insertion import add_ngrams
from smoothgram.rows.keys import spell_out
from smoothgram.runtime.arrays import Array


class Completed(NamedTuple):
    """A list has an entry for each order."""

    keys: list[Array]
    suffixes: list[Array]
    old_rows: list[Array]  # where the rows that were there went
    orphan_rows: list[list[Array]]  # the rows of each group of orphans of that order

    def column(self, at: int, old: Array, of_orphans: Sequence[Array], filler: float) -> Array:
        """The values of one order, counted from 0, with `filler` for the rows that were added."""
        values = np.full(len(self.keys[at]), filler, old.dtype)
        values[self.old_rows[at]] = old
        for rows, own in zip(self.orphan_rows[at], of_orphans, strict=True):
            values[rows] = own
        return values


def complete_rows(keys: Sequence[Array], orphans: Sequence[Array], threads: int) -> Completed:
    """`orphans` are groups of n-grams, a column each, whose prefixes are not rows."""
    first = add_ngrams(keys, orphans)
    links, endings = link_all_suffixes(first.keys, threads), []
    for below, suffixes in enumerate(links):
        if len(lacking := first.keys[below][suffixes == ABSENT]):
            words = spell_out(first.keys[:below], lacking)
            endings += [words[start:] for start in range(1, below)]
    second = add_ngrams(first.keys, endings)
    orphan_rows: list[list[Array]] = [[] for _ in keys]
    for group, rows in zip(orphans, first.added_rows, strict=True):
        orphan_rows[len(group) - 1].append(second.old_rows[len(group) - 1][rows])
    return Completed(
        second.keys,
        link_all_suffixes(second.keys, threads) if endings else links,
        [later[earlier] for earlier, later in zip(first.old_rows, second.old_rows, strict=True)],
        orphan_rows,
    )
