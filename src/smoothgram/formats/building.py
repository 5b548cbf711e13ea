"""Sort a model's n-grams, given in any order, into columns."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.closure import score_added_rows
from smoothgram.backoff.columns import Column, Columns, OrderColumns
from smoothgram.formats.quirks import Quirk
from smoothgram.rows.buckets import Partitioned
from smoothgram.rows.builder import OrderRows, RowBuilder, first_of_repeats
from smoothgram.rows.storage import Storage, Stored
from smoothgram.runtime.arrays import Array, frozen
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.memory import Spool
from smoothgram.runtime.messages import notice
from smoothgram.text.vocabulary import Vocabulary, spelling

# The values of a missing prefix or suffix: not scored yet, and with a back-off weight of 1.
_UNSCORED = np.array([np.nan, 0], np.float32).view(np.uint32)
_IN_MEMORY = Storage()


class Placed(NamedTuple):
    """A batch of n-grams, ready for `ListingBuilder.add_order`."""

    partitioned: list[Partitioned]
    has_top_backoffs: bool


class ListingBuilder:
    """Takes the orders in turn. Values are float32 (2, n-grams): log10s, and log10 back-offs."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        unigrams: Array,
        name: str,
        sizes: Sequence[int],
        threads: int,
        storage: Storage = _IN_MEMORY,
        allow_repeats: bool = False,
        interpolated: bool = False,
    ) -> None:
        """`sizes` tell how many n-grams to expect at each order.

        With `allow_repeats`, an n-gram that comes twice keeps its first values, as in KenLM.
        `interpolated` is as in `score_added_rows`.
        """
        self._vocabulary, self._name, self._sizes = vocabulary, name, sizes
        self._allow_repeats, self._interpolated = allow_repeats, interpolated
        self._order = 1  # the one being added
        bits = unigrams[: self._fields].view(np.uint32)
        self._rows = RowBuilder(bits, _UNSCORED, storage, threads)
        self.quirks = {Quirk.TOP_BACKOFF} if self._is_top and unigrams[1].any() else set()
        self._start_next_order()

    def place(self, words: Array, values: Array) -> Placed:
        """Prepare a batch, whose `words` are uint32 (order, n-grams). Any thread may call this."""
        partitioned = self._ngrams.partition(words, values[: self._fields].view(np.uint32))
        return Placed(partitioned, self._is_top and values[1].any())

    def add_order(self, batches: Iterable[Placed]) -> None:
        for batch in batches:
            self._ngrams.add(batch.partitioned)
            if batch.has_top_backoffs:
                self.quirks.add(Quirk.TOP_BACKOFF)
        needs_no_keys = self._is_top and not self._interpolated
        self._rows.finish_order(self._ngrams, self._first_of_repeats, needs_no_keys)
        if self._ngrams.lacks_prefixes:
            self.quirks.add(Quirk.MISSING_PREFIX)
        del self._ngrams
        self._start_next_order()

    def finish(self) -> Columns:
        rows = self._rows
        if Quirk.TOP_BACKOFF in self.quirks:
            notice(f"{self._name}: back-off weights on the top order have no use, and are ignored")
        if rows.grown_orders and Quirk.MISSING_PREFIX not in self.quirks:
            self.quirks.add(Quirk.MISSING_SUFFIX)
        for order in range(2, len(self._sizes) + 1):
            if self._interpolated or order in rows.grown_orders:
                score_added_rows(rows, order, self._interpolated)
        return Columns(list(map(_columns, rows.orders)), rows.storage.folder)

    @property
    def _is_top(self) -> bool:
        return self._order == len(self._sizes)

    @property
    def _fields(self) -> int:
        return 1 if self._is_top else 2  # the top order has no back-offs

    def _start_next_order(self) -> None:
        if not self._is_top:
            self._order += 1
            self._ngrams = self._rows.start_order(self._sizes[self._order - 1], self._fields)

    def _first_of_repeats(self, values: Array, starts: Array, example: Array) -> Array:
        if not self._allow_repeats:
            ngram = quoted(b" ".join(spelling(self._vocabulary.spans, word) for word in example))
            raise SmoothgramError(f"{self._name} lists {ngram} twice; remove one of the lines")
        self.quirks.add(Quirk.REPEATED)
        return first_of_repeats(values, starts, example)


def _columns(rows: OrderRows) -> OrderColumns[Column]:
    log10s, backoffs, *_ = *rows.values, np.zeros(0, np.uint32)
    return OrderColumns(
        _read_as(rows.words, np.uint32),
        _read_as(log10s, np.float32),
        _read_as(backoffs, np.float32),
        _read_as(rows.successors, np.uint32),
    )


def _read_as(column: Stored, dtype: type) -> Column:
    if not isinstance(column, Spool):
        return frozen(column.view(dtype))
    column.dtype = np.dtype(dtype)
    return column
