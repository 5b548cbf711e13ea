"""A table under ARPA's rule alone, for export and editing: exact, or refused with the reason."""

import numpy as np

from smoothgram.backoff.fallback import FIXED_PENALTY, SHORTER_CONTEXT, Fallback
from smoothgram.backoff.listing import Level, Listing
from smoothgram.backoff.table import Table
from smoothgram.rows.keys import prefixes_of, words_of
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, option
from smoothgram.text.word_index import BEGIN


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


def plain_listing(table: Table, threads: int, purpose: str) -> Listing:
    require_plain(table, purpose)
    listing = table.listing(threads)
    if table.fallback.rule == SHORTER_CONTEXT:
        return listing
    levels, is_initial = [], listing.levels[0].keys == BEGIN
    for order, (keys, log10s, backoffs) in enumerate(listing.levels[:-1], 1):
        if order > 1:
            is_initial = is_initial[prefixes_of(keys)]
        values = plain_values(
            table.fallback,
            table.order - order,
            is_initial,
            words_of(keys),
            log10s,
            np.asarray(backoffs),
        )
        levels.append(Level(keys, *values))
    return Listing([*levels, listing.levels[-1]])
