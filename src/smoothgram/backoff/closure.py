"""Score the prefixes and suffixes that pruning took from a model, so that no other score moves."""

import numpy as np

from smoothgram.lm.logarithm import powers_of_ten, store_log10
from smoothgram.rows.builder import RowBuilder
from smoothgram.rows.keys import ROWS_A_RUN
from smoothgram.rows.links import PREFIX, SUFFIX, linked_values
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.threads import run_all, slices


def score_added_rows(builder: RowBuilder, order: int, interpolated: bool) -> None:
    """In place, give each row whose log10 is NaN the score that backing off gave its n-gram.

    The builder's fields are the bits of the log10s and back-offs, and the orders below are scored.
    If the model is `interpolated`, that score is added to every n-gram's probability:
    p(w|h) = listed(hw) + backoff(h) p(w|h'), where h' is h without its first word.
    """
    bits, (lower_log10s, lower_backoffs) = (
        builder.orders[order - 1].values[0],
        builder.orders[order - 2].values,
    )

    def changes(rows: slice) -> Array:
        return np.isnan(bits[rows].view(np.float32)) | interpolated

    suffix_log10s = linked_values(builder, order, SUFFIX, lower_log10s.__getitem__, changes)
    prefix_backoffs = linked_values(builder, order, PREFIX, lower_backoffs.__getitem__, changes)

    def score(rows: slice) -> None:
        log10s = bits[rows].view(np.float32)
        is_added = np.isnan(log10s)
        backed_off = suffix_log10s[rows].view(np.float32) + prefix_backoffs[rows].view(np.float32)
        if interpolated:
            log10s[is_added] = -np.inf
            log10s[:] = store_log10(powers_of_ten(log10s) + powers_of_ten(backed_off))
        else:
            log10s[is_added] = backed_off[is_added]
        bits[rows] = log10s.view(np.uint32)

    run_all(score, slices(len(bits), ROWS_A_RUN), builder.threads)
