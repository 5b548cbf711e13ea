"""A table under ARPA's rule alone, for export and editing: exact, or refused with the reason."""

import numpy as np

from smoothgram.backoff.fallback import FIXED_PENALTY, SHORTER_CONTEXT, Fallback
from smoothgram.backoff.listing import Level, Listing
from smoothgram.backoff.paging import paged_levels
from smoothgram.backoff.table import Table
from smoothgram.rows.keys import words_of
from smoothgram.rows.paged import elementwise, initial_rows
from smoothgram.rows.pager import Pager
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, option


def why_not_plain(table: Table) -> str | None:
    if table.fallback.rule == FIXED_PENALTY:
        return "stupid-backoff's scores are not probabilities, and it pays for unseen contexts too"
    if (
        table.fallback.rule != SHORTER_CONTEXT
        and table.order > 1
        and not table.vocabulary.has_markers
    ):
        return (
            f"with {option('boundaries', False)} this method uses its lower orders at the start of "
            "a text, but never backs off to them"
        )
    return None


def require_plain(table: Table, purpose: str) -> None:
    """`purpose` completes "cannot be ...", as in "written as ARPA"."""
    if reason := why_not_plain(table):
        raise SmoothgramError(
            f"this model cannot be {purpose}: {reason}; keep it as .sgram, or choose another method"
        )


def plain_values(
    fallback: Fallback,
    orders_above: int,
    is_initial: Array,
    words: Array,
    log10s: Array,
    backoffs: Array,
) -> tuple[Array, Array]:
    """Some rows' values, such that ARPA's rule leads to the table's fixed distribution, if any.

    In a sentence, every history has the full length or starts with <s>. So the shorter n-grams
    that do not start with <s> are free to repeat the fixed distribution, with back-off weight 1.
    `is_initial` marks the rows that start with <s>, and `words` are their last words.
    """
    if fallback.rule != SHORTER_CONTEXT and orders_above:
        log10s = np.where(is_initial, log10s, fallback.log10_base[words])
        if orders_above > 1:
            backoffs = np.where(is_initial, backoffs, np.float32(0))
    return log10s, backoffs


def plain_levels(table: Table, threads: int, purpose: str, pager: Pager | None) -> list[Level]:
    """With a `pager` they are paged, and otherwise in memory."""
    require_plain(table, purpose)
    levels = paged_levels(table.listed(threads), pager) if pager else table.listing(threads).levels
    if table.fallback.rule == SHORTER_CONTEXT:
        return levels

    def plain(order: int, level: Level, is_initial: Array) -> Level:
        def side(which: int, *run: Array) -> Array:
            return plain_values(table.fallback, table.order - order, *run)[which]

        columns = is_initial, words_of(level.keys), level.log10s, level.backoffs
        return Level(level.keys, *(elementwise(side)(which, *columns) for which in (0, 1)))

    masks = initial_rows([level.keys for level in levels])
    return [*map(plain, range(1, table.order), levels, masks), levels[-1]]


def plain_listing(table: Table, threads: int, purpose: str) -> Listing:
    return Listing(plain_levels(table, threads, purpose, None))
