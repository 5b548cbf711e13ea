"""Count only the n-grams that end each window, for a counter with a `stride`."""

import numpy as np

from smoothgram.counts.counter import NgramCounter
from smoothgram.counts.radix import RawOrder
from smoothgram.jit.kernel import kernel
from smoothgram.rows.keys import WORD_MASK
from smoothgram.runtime.arrays import Array, unsigned


class WindowCounter(NgramCounter):
    """Such n-grams' contexts are not rows, so they are numbered as they come."""

    # Those of the order last counted, which is one above the order that `orders` last yielded.
    # Sorted int64: `first word << 32 | index of the rest among the contexts one order down`.
    contexts: Array

    def extend(self, lower: RawOrder, order: int) -> tuple[Array, RawOrder]:
        adjusted, rows = super().extend(lower, order)
        contexts = np.empty(len(rows.keys), np.int64)
        self.contexts = contexts[: _number_contexts(rows, contexts)].copy()
        return adjusted, rows

    def link_words(self, lower: RawOrder, words: slice, rows: RawOrder) -> None:
        pass


@kernel
def _number_contexts(rows: RawOrder, contexts: Array) -> int:
    """List the distinct contexts as `WindowCounter.contexts`, and give their number.

    On entry each of `rows.keys` is its suffix's, `suffix's context << 32 | last word`; on return
    it is `context << 32 | last word`. Rows are sorted by first word and then by suffix, so those
    of one context are adjacent.
    """
    count, previous = 0, -1
    for word in range(len(rows.first_rows) - 1):
        for row in range(rows.first_rows[word], rows.first_rows[word + 1]):
            context = word << 32 | rows.keys[unsigned(row)] >> 32
            count += context != previous
            contexts[unsigned(count - 1)] = previous = context
            rows.keys[unsigned(row)] = count - 1 << 32 | rows.keys[unsigned(row)] & WORD_MASK
    return count
