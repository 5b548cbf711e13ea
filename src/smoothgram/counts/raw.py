"""N-grams and how often they occur, read a run at a time: all that a count file holds."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from smoothgram.counts.table import Counts
from smoothgram.rows.keys import spell_out
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.scratch import Column
from smoothgram.text.vocabulary import Vocabulary


class RawCounts(NamedTuple):
    """Rows are in the order of `rows/keys.py`, and a row's count can be 0."""

    vocabulary: Vocabulary
    counts: Sequence[Column]  # for each order
    words: Callable[[int, slice], Array]  # of some rows of an order: uint32, an n-gram a column
    has_cutoff: bool = False

    @classmethod
    def of(cls, counts: Counts) -> "RawCounts":
        words = partial(_words, [rows.keys for rows in counts.orders])
        columns = [rows.counts for rows in counts.orders]
        return cls(counts.vocabulary, columns, words, counts.has_cutoff)


def _words(keys: list[Array], order: int, rows: slice) -> Array:
    return spell_out(keys[: order - 1], keys[order - 1][rows])
