"""Sort a model's n-grams, given in any order, into a listing."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.closure import Orphans, complete
from smoothgram.backoff.listing import Level, Listing
from smoothgram.formats.quirks import Quirk
from smoothgram.rows.buckets import Buckets, Dealt
from smoothgram.rows.cuts import cuts_for
from smoothgram.rows.index import ABSENT, link_all_suffixes
from smoothgram.rows.keys import spell_out
from smoothgram.rows.sorting import Sorted, sort_buckets
from smoothgram.rows.suffix_order import Hashes, SuffixScan, hash_ngrams
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.messages import notice
from smoothgram.text.vocabulary import Vocabulary, spelling


class Placed(NamedTuple):
    dealt: Dealt
    hashes: Hashes | None
    has_top_backoffs: bool


class ListingBuilder:
    """Takes the orders in turn. Values are float32: a row of log10s above one of back-offs."""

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
        self._allow_repeats = allow_repeats
        self._vocabulary, self._name, self._sizes, self._threads = vocabulary, name, sizes, threads
        self._levels: list[Level] = []
        self._orphans: list[Orphans] = []
        self._scan = SuffixScan()
        self.quirks: set[Quirk] = set()
        if self._is_top and unigrams[1].any():
            self.quirks.add(Quirk.TOP_BACKOFF)
        self._append(np.arange(vocabulary.size, dtype=np.int64), unigrams[: 2 - self._is_top])

    def place(self, words: Array, values: Array) -> Placed:
        """Prepare some n-grams of the next order, a column each. Any thread may call this."""
        kept = np.ascontiguousarray(values[: 2 - self._is_top]).view(np.uint32)
        hashes = hash_ngrams(words) if self._scan.met_all else None
        return Placed(self._buckets.deal(words, kept), hashes, self._is_top and values[1].any())

    def add_order(self, pieces: Iterable[Placed]) -> None:
        for piece in pieces:
            self._buckets.add(piece.dealt)
            if piece.hashes is not None:
                self._scan.add(piece.hashes, self._is_top)
            if piece.has_top_backoffs:
                self.quirks.add(Quirk.TOP_BACKOFF)
        self._scan.next_order()
        self._append(*self._sorted())

    def finish(self, interpolated: bool = False) -> Listing:
        """`interpolated` is as in `complete`."""
        if Quirk.TOP_BACKOFF in self.quirks:
            notice(f"{self._name}: back-off weights on the top order have no use, and are ignored")
        if not self._orphans and not self._scan.met_all:
            links = link_all_suffixes(self._keys, self._threads)
            if any(suffixes.min(initial=0) == ABSENT for suffixes in links):
                self.quirks.add(Quirk.MISSING_SUFFIX)
        if interpolated or self.quirks & {Quirk.MISSING_PREFIX, Quirk.MISSING_SUFFIX}:
            return complete(self._levels, self._orphans, self._threads, interpolated)
        return Listing(self._levels)

    @property
    def _is_top(self) -> bool:
        """Of the order being added."""
        return len(self._levels) + 1 == len(self._sizes)

    @property
    def _keys(self) -> list[Array]:
        return [level.keys for level in self._levels]

    def _append(self, keys: Array, values: Array) -> None:
        self._levels.append(Level(keys, values[0], None if self._is_top else values[1]))
        if len(self._levels) < len(self._sizes):
            self._buckets = Buckets(cuts_for(self._keys, self._sizes[len(self._levels)]))

    def _sorted(self) -> tuple[Array, Array]:
        size = self._buckets.size
        keys, values = np.empty(size, np.int64), np.empty((2 - self._is_top, size), np.float32)

        def store(bucket: Sorted) -> Array:
            repeats = 1 + np.flatnonzero(bucket.keys[1:] == bucket.keys[:-1])
            if len(repeats):
                self._note_repeat(spell_out(self._keys, bucket.keys[repeats[:1]])[:, 0])
            rows = slice(bucket.first_row, bucket.first_row + len(bucket.keys))
            keys[rows], values[:, rows] = bucket.keys, bucket.values.view(np.float32)
            keys[rows][repeats] = ABSENT  # the sort is stable, so the first line stays
            keys[rows.stop :][: bucket.orphans.shape[1]] = ABSENT
            return bucket.orphans

        orphans = sort_buckets(self._buckets, self._keys, store, self._threads)
        if any(columns.size for columns in orphans):
            self._add_orphans(np.hstack(orphans))
        elif Quirk.REPEATED not in self.quirks:
            return keys, values
        return keys[keys != ABSENT], values.compress(keys != ABSENT, axis=1)

    def _add_orphans(self, columns: Array) -> None:
        words, values = np.split(columns, [len(self._levels) + 1])
        distinct, firsts, times = np.unique(words, axis=1, return_index=True, return_counts=True)
        if times.max() > 1:
            self._note_repeat(distinct[:, times.argmax()])
            words, values = words.take(firsts, axis=1), values.take(firsts, axis=1)
        log10s, backoffs = values[[0, -1]].view(np.float32)  # the top order's back-offs go unused
        self._orphans.append(Orphans(words, log10s, backoffs))
        self.quirks.add(Quirk.MISSING_PREFIX)

    def _note_repeat(self, words: Array) -> None:
        if not self._allow_repeats:
            ngram = quoted(b" ".join(spelling(self._vocabulary.spans, word) for word in words))
            raise SmoothgramError(f"{self._name} lists {ngram} twice; remove one of the lines")
        self.quirks.add(Quirk.REPEATED)
