"""A table under ARPA's rule alone, for export and editing: exact, or refused with the reason."""

import numpy as np

from smoothgram.backoff.fallback import FIXED_PENALTY, SHORTER_CONTEXT
from smoothgram.backoff.listing import Level, Listing
from smoothgram.backoff.table import Table
from smoothgram.rows.keys import prefixes_of, words_of
from smoothgram.runtime.errors import SmoothgramError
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
            "with --no-boundaries this method uses its lower orders at the start of a text, "
            "but never backs off to them"
        )
    return None


def plain_listing(table: Table, threads: int, purpose: str) -> Listing:
    """`purpose` completes "cannot be ...", as in "written as ARPA"."""
    if reason := why_not_plain(table):
        raise SmoothgramError(
            f"this model cannot be {purpose}: {reason}; keep it as .sgram, or choose another method"
        )
    if table.fallback.rule == SHORTER_CONTEXT or table.order == 1:
        return table.listing(threads)
    return _with_transparent_lower_orders(table, table.listing(threads))


def _with_transparent_lower_orders(table: Table, listing: Listing) -> Listing:
    """Make backing off lead to the fixed distribution.

    In a sentence, every history has the full length or starts with <s>. So the shorter n-grams
    that do not start with <s> are free to repeat the fixed distribution, at no cost to reach.
    """
    levels = []
    initial = listing.levels[0].keys == BEGIN
    for order, (keys, log10s, backoffs) in enumerate(listing.levels[:-1], 1):
        assert backoffs is not None
        if order > 1:
            initial = initial[prefixes_of(keys)]
        log10s = np.where(initial, log10s, table.fallback.log10_base[words_of(keys)])
        if order < table.order - 1:
            backoffs = np.where(initial, backoffs, np.float32(0))
        levels.append(Level(keys, log10s, backoffs))
    return Listing([*levels, listing.levels[-1]])
