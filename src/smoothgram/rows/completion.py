"""Add to sorted rows every prefix and suffix that they lack."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.rows.index import ABSENT, link_all_suffixes
from smoothgram.rows.insertion import Grown, add_ngrams
from smoothgram.rows.keys import spell_out
from smoothgram.runtime.arrays import Array


class Orphans(NamedTuple):
    """Distinct n-grams of one order that have no key, since their prefix is not a row."""

    words: Array  # uint32, (order, n-grams)
    values: Array  # (fields, n-grams)


class CompletedRows(NamedTuple):
    """Each list has an array for each order."""

    keys: list[Array]
    suffixes: list[Array]  # as `link_all_suffixes` gives them, with none ABSENT
    values: list[Array]  # (fields, rows)
    lacked_suffixes: bool


def complete_rows(
    keys: list[Array], values: list[Array], orphans: Sequence[Orphans], filler: Array, threads: int
) -> CompletedRows:
    """Insert the orphans, and then all missing prefixes and suffixes.

    Field i of a row that was missing gets the value `filler[i]`.
    """
    if orphans:
        grown = add_ngrams(keys, [group.words for group in orphans])
        keys, values = grown.keys, _moved(values, grown, filler)
        for group, rows in zip(orphans, grown.added_rows, strict=True):
            values[len(group.words) - 1][:, rows] = group.values
    suffixes = link_all_suffixes(keys, threads)
    if missing := _missing_suffixes(keys, suffixes):
        grown = add_ngrams(keys, missing)
        keys, values = grown.keys, _moved(values, grown, filler)
        suffixes = link_all_suffixes(keys, threads)
    return CompletedRows(keys, suffixes, values, bool(missing))


def _missing_suffixes(keys: list[Array], suffixes: list[Array]) -> list[Array]:
    """Groups of word ids: `b c d` and `c d` for each `a b c d` whose suffix link is ABSENT."""
    groups = []
    for below, links in enumerate(suffixes):
        if links.min(initial=0) == ABSENT:
            words = spell_out(keys[:below], keys[below][links == ABSENT])
            groups += [words[start:] for start in range(1, below)]
    return groups


def _moved(values: list[Array], grown: Grown, filler: Array) -> list[Array]:
    moved = []
    for old, old_rows, keys in zip(values, grown.old_rows, grown.keys, strict=True):
        moved.append(np.repeat(filler[: len(old), None], len(keys), axis=1))
        for new_field, old_field in zip(moved[-1], old, strict=True):
            new_field[old_rows] = old_field
    return moved
