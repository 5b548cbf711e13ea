"""Sort a model's n-grams, given in any order, into a listing."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.closure import score_added_rows
from smoothgram.backoff.listing import Level, Listing
from smoothgram.formats.quirks import Quirk
from smoothgram.rows.buckets import Partitioned
from smoothgram.rows.builder import RowBuilder
from smoothgram.rows.suffix_order import NgramHashes, SuffixScan, hash_ngrams
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.messages import notice
from smoothgram.text.vocabulary import Vocabulary, spelling

# The values of a missing prefix or suffix: not scored yet, and with a back-off weight of 1.
_UNSCORED = np.array([np.nan, 0], np.float32).view(np.uint32)


class Placed(NamedTuple):
    """A batch of n-grams, ready for `ListingBuilder.add_order`."""

    partitioned: Partitioned
    hashes: NgramHashes | None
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
        allow_repeats: bool = False,
    ) -> None:
        """`sizes` tell how many n-grams to expect at each order.

        With `allow_repeats`, an n-gram that comes twice keeps its first values, as in KenLM.
        """
        self._vocabulary, self._name, self._sizes = vocabulary, name, sizes
        self._allow_repeats = allow_repeats
        self._order = 1  # the one being added
        self._rows = RowBuilder(unigrams[: self._fields].view(np.uint32), threads)
        self._scan = SuffixScan()
        self.quirks = {Quirk.TOP_BACKOFF} if self._is_top and unigrams[1].any() else set()
        self._start_next_order()

    def place(self, words: Array, values: Array) -> Placed:
        """Prepare a batch, whose `words` are uint32 (order, n-grams). Any thread may call this."""
        bits = np.ascontiguousarray(values[: self._fields]).view(np.uint32)
        hashes = hash_ngrams(words) if self._scan.found_all else None
        partitioned = self._buckets.partition(words, bits)
        return Placed(partitioned, hashes, self._is_top and values[1].any())

    def add_order(self, batches: Iterable[Placed]) -> None:
        for batch in batches:
            self._buckets.add(batch.partitioned)
            if batch.hashes is not None:
                self._scan.add(batch.hashes, self._is_top)
            if batch.has_top_backoffs:
                self.quirks.add(Quirk.TOP_BACKOFF)
        self._scan.next_order()
        self._rows.finish_order(self._buckets, self._fields, self._first_of_repeats)
        self._start_next_order()

    def finish(self, interpolated: bool = False) -> Listing:
        """`interpolated` is as in `score_added_rows`."""
        if Quirk.TOP_BACKOFF in self.quirks:
            notice(f"{self._name}: back-off weights on the top order have no use, and are ignored")
        if self._scan.found_all and not self._rows.orphans and not interpolated:
            return Listing(_levels(self._rows.keys, self._rows.values))
        rows = self._rows.completed(_UNSCORED)
        levels = _levels(rows.keys, rows.values)
        if lacked_rows := bool(self._rows.orphans) or rows.lacked_suffixes:
            self.quirks.add(Quirk.MISSING_PREFIX if self._rows.orphans else Quirk.MISSING_SUFFIX)
        if lacked_rows or interpolated:
            score_added_rows(levels, rows.suffixes, interpolated)
        return Listing(levels)

    @property
    def _is_top(self) -> bool:
        return self._order == len(self._sizes)

    @property
    def _fields(self) -> int:
        return 1 if self._is_top else 2  # the top order has no back-offs

    def _start_next_order(self) -> None:
        if not self._is_top:
            self._buckets = self._rows.start_order(self._sizes[self._order])
            self._order += 1

    def _first_of_repeats(self, values: Array, starts: Array, example: Array) -> Array:
        if not self._allow_repeats:
            ngram = quoted(b" ".join(spelling(self._vocabulary.spans, word) for word in example))
            raise SmoothgramError(f"{self._name} lists {ngram} twice; remove one of the lines")
        self.quirks.add(Quirk.REPEATED)
        return values.take(starts, axis=1)


def _levels(keys_by_order: list[Array], bits_by_order: list[Array]) -> list[Level]:
    values_by_order = (bits.view(np.float32) for bits in bits_by_order)
    return [
        Level(keys, values[0], values[1] if len(values) > 1 else None)
        for keys, values in zip(keys_by_order, values_by_order, strict=True)
    ]
