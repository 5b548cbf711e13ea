"""A table under ARPA's rule alone, for export and editing: exact, or refused with the reason."""

import numpy as np

from smoothgram.backoff.fallback import FIXED_PENALTY, SHORTER_CONTEXT
from smoothgram.backoff.listing import Level, Listing
from smoothgram.backoff.table import Table
from smoothgram.rows.keys import prefixes_of, words_of
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.text.word_index import BEGIN


def plain_listing(table: Table, threads: int, purpose: str) -> Listing:
    """`purpose` completes "cannot be ...", as in "written as ARPA"."""
    rule = table.fallback.rule
    if rule == FIXED_PENALTY:
        raise SmoothgramError(
            f"a stupid-backoff model cannot be {purpose}: its scores are not probabilities, and "
            "it pays for unseen contexts too; keep it as .sgram, or choose another method"
        )
    if rule == SHORTER_CONTEXT or table.order == 1:
        return table.listing(threads)
    if not table.vocabulary.has_markers:
        raise SmoothgramError(
            f"this model cannot be {purpose}: with --no-boundaries it uses its lower orders at "
            "the start of a text but never backs off to them; keep it as .sgram, or train it "
            "with sentence markers"
        )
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
