"""Add up n-grams with counts, from any sources and in any order."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from smoothgram.counts.deriving import from_raw
from smoothgram.counts.table import Counts
from smoothgram.rows.buckets import Buckets, Dealt
from smoothgram.rows.completion import complete_rows
from smoothgram.rows.cuts import cuts_for
from smoothgram.rows.keys import MAX_ORDER, MAX_ROWS, prefixes_of, spell_out
from smoothgram.rows.sorting import Sorted, sort_buckets
from smoothgram.rows.sums import sum_into
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.threads import ordered_map, slices
from smoothgram.text.recipe import Recipe
from smoothgram.text.selection import VocabularyOptions
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.text.word_index import BEGIN, END, UNKNOWN

MAX_TOTAL = 1 << 53  # sums are exact up to here


class Piece(NamedTuple):
    words: Array  # uint32 ids of the merger's collector, an n-gram a column
    counts: Array  # int64


class CountMerger:
    def __init__(
        self, options: VocabularyOptions, recipe: Recipe, encoding: str, order: int | None
    ) -> None:
        self._options, self._order, self.recipe = options, order, recipe
        self.collector = options.collector(recipe)
        self._listed = options.listed_ids(self.collector, recipe, encoding)
        self._pieces: dict[int, list[Piece]] = defaultdict(list)
        self._tops: dict[str, tuple[int, bool]] = {}  # a source's order, and whether it stops short
        self._with_markers: set[str] = set()

    @property
    def most_words(self) -> int:
        """Longer n-grams are not wanted."""
        return self._order or MAX_ORDER

    @property
    def order(self) -> int:
        return self._order or max(self._pieces, default=1)

    @property
    def has_markers(self) -> bool:
        return bool(self._with_markers)

    def add(self, piece: Piece, source: str) -> None:
        if not len(piece.counts):
            return
        length = len(piece.words)
        self._pieces[length].append(piece)
        ends = piece.words[-1] == END
        if ends.any():
            self._with_markers.add(source)
        self._tops[source] = max(self._tops.get(source, (0, False)), (length, not ends.all()))

    def add_counts(self, counts: Counts, source: str) -> None:
        ids = self.collector.ids(counts.vocabulary.spans)
        keys = [rows.keys for rows in counts.orders]
        for below, rows in enumerate(counts.orders[: self.most_words]):
            for run in slices(len(rows.keys)):
                seen = rows.counts[run] > 0
                words = ids[spell_out(keys[:below], rows.keys[run][seen])]
                self.add(Piece(words, rows.counts[run][seen].astype(np.int64)), source)

    def finish(self, threads: int) -> Counts:
        self._order = self.order  # which otherwise goes by the pieces, and they are used up here
        self._refuse_mismatches()
        vocabulary, ids = self._vocabulary()
        keys, raw = (
            [np.arange(vocabulary.size, dtype=np.int64)],
            [np.zeros(vocabulary.size, np.int64)],
        )
        for piece in self._pieces.pop(1, []):
            words, counts = _renumbered(piece, ids, vocabulary)
            np.add.at(raw[0], words[0], counts)
        orphans = []  # n-grams whose prefix no source lists
        for order in range(2, self.order + 1):
            buckets = _dealt(self._pieces.pop(order, []), keys, ids, vocabulary, threads)
            own_keys, counts, lost = _added_up(buckets, keys, threads)
            keys.append(own_keys)
            raw.append(counts)
            orphans += lost
        return _completed(vocabulary, keys, raw, orphans, threads)

    def _refuse_mismatches(self) -> None:
        if not self._tops:
            raise SmoothgramError("there are no counts to train on")
        for source, (top, stops_short) in self._tops.items():
            if top < self.order and stops_short:
                raise SmoothgramError(
                    f"{source} stops at {top}-grams, but the order is {self.order}; "
                    f"pass --order {top}, or count its text again"
                )
            if self.has_markers and source not in self._with_markers:
                raise SmoothgramError(f"{source} has no sentence markers, unlike the other counts")
        for pieces in self._pieces.values():
            if sum(piece.counts.sum(dtype=float) for piece in pieces) >= MAX_TOTAL:
                raise SmoothgramError("the counts of one order add up past the limit of 2^53")
            if sum(len(piece.counts) for piece in pieces) > MAX_ROWS:
                raise SmoothgramError("the counts are past the limit of 2^31 lines an order")

    def _vocabulary(self) -> tuple[Vocabulary, Array]:
        words, counts = self.collector.words(), None
        if self._options.needs_counts:
            shortest = self._pieces[min(self._pieces)]
            times = np.concatenate([piece.counts for piece in shortest])
            # With no unigrams, a word may be absent from any one place in the n-grams.
            places = np.hstack([piece.words for piece in shortest])
            counts = np.max([sum_into(ids, times, len(words.starts)) for ids in places], axis=0)
        return self._options.choose(words, counts, self._listed, self.has_markers)


def _renumbered(piece: Piece, ids: Array, vocabulary: Vocabulary) -> Piece:
    words = ids.take(piece.words)
    if vocabulary.is_open:
        return Piece(words, piece.counts)
    known = (words != UNKNOWN).all(axis=0)
    return Piece(words.compress(known, 1), piece.counts[known])


def _dealt(
    pieces: list[Piece], lower_keys: list[Array], ids: Array, vocabulary: Vocabulary, threads: int
) -> Buckets:
    """Each count goes as its two halves."""
    buckets = Buckets(cuts_for(lower_keys, sum(len(piece.counts) for piece in pieces)))

    def deal(piece: Piece) -> Dealt:
        words, counts = _renumbered(piece, ids, vocabulary)
        return buckets.deal(words, np.array([counts >> 32, counts], np.uint32))

    for dealt in ordered_map(deal, pieces, threads):
        buckets.add(dealt)
    return buckets


def _added_up(
    buckets: Buckets, lower_keys: list[Array], threads: int
) -> tuple[Array, Array, list[Piece]]:
    """Each key once, the sum of its counts, and a piece of orphans if there are any."""

    def add_up(bucket: Sorted) -> tuple[Array, Array, Array]:
        firsts = np.flatnonzero(np.diff(bucket.keys, prepend=-1))
        return bucket.keys[firsts], np.add.reduceat(_whole(bucket.values), firsts), bucket.orphans

    parts = sort_buckets(buckets, lower_keys, add_up, threads)
    if not parts:
        return np.zeros(0, np.int64), np.zeros(0, np.int64), []
    keys, counts, orphans = map(np.hstack, zip(*parts, strict=True))
    if not orphans.size:
        return keys, counts, []
    words, which = np.unique(orphans[:-2], axis=1, return_inverse=True)
    sums = sum_into(which.ravel(), _whole(orphans[-2:]), words.shape[1])
    return keys, counts, [Piece(words, sums.astype(np.int64))]


def _whole(halves: Array) -> Array:
    return halves[0].astype(np.int64) << 32 | halves[1]


def _completed(
    vocabulary: Vocabulary, keys: list[Array], raw: list[Array], orphans: list[Piece], threads: int
) -> Counts:
    """An n-gram occurs at least as often as those that extend it, so absent orders follow."""
    rows = complete_rows(keys, [piece.words for piece in orphans], threads)
    for at in range(len(keys) - 1, -1, -1):
        own = [piece.counts for piece in orphans if len(piece.words) == at + 1]
        raw[at] = rows.column(at, raw[at], own, 0)
        if at + 1 < len(keys):
            for links in (rows.suffixes[at + 1], prefixes_of(rows.keys[at + 1])):
                extended = sum_into(links, raw[at + 1], len(raw[at]))
                raw[at] = np.maximum(raw[at], extended.astype(np.int64))
    if raw[0].sum() == raw[0][BEGIN]:
        raise SmoothgramError("there are no counts to train on")
    return from_raw(vocabulary, rows.keys, rows.suffixes, raw)
