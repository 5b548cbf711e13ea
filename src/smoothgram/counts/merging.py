"""Add up n-grams with counts, from any sources and in any order."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from smoothgram.counts.deriving import from_raw
from smoothgram.counts.table import Counts
from smoothgram.rows.completion import complete_rows
from smoothgram.rows.index import ABSENT, RowIndex, find_ngrams
from smoothgram.rows.keys import MAX_ORDER, MAX_ROWS, make_keys, prefixes_of, spell_out
from smoothgram.rows.sorting import sort_rows
from smoothgram.rows.sums import sum_into
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.threads import run_all, slices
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
        keys, raw = [np.arange(vocabulary.size)], []
        orphans = []  # n-grams whose prefix no source lists
        indexes: list[RowIndex] = []
        for order in range(1, self.order + 1):
            if order > 2:
                indexes.append(RowIndex(keys[-1], vocabulary.size, threads))
            placed = run_all(
                lambda piece: _place(piece, ids, vocabulary, indexes),
                self._pieces.pop(order, []),
                threads,
            )
            own_keys, counts = _add_up([found for found, _ in placed], len(keys[-1]), threads)
            if order == 1:
                raw.append(sum_into(own_keys, counts, vocabulary.size).astype(np.int64))
                continue
            keys.append(own_keys)
            raw.append(counts)
            if lost := [others for _, others in placed if len(others.counts)]:
                orphans.append(_joined(lost))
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


def _place(
    piece: Piece, ids: Array, vocabulary: Vocabulary, indexes: list[RowIndex]
) -> tuple[tuple[Array, Array], Piece]:
    """The keys and counts of the n-grams whose prefix is a row, and the other n-grams."""
    words, counts = ids[piece.words], piece.counts
    if not vocabulary.is_open:
        known = (words != UNKNOWN).all(axis=0)
        words, counts = np.ascontiguousarray(words[:, known]), counts[known]
    prefixes = find_ngrams(indexes, words[:-1]) if len(words) > 1 else np.zeros(len(counts), int)
    lost = prefixes == ABSENT
    keys = make_keys(prefixes, words[-1])
    return (keys[~lost], counts[~lost]), Piece(words[:, lost], counts[lost])


def _joined(pieces: list[Piece]) -> Piece:
    """Each n-gram once, with the sum of its counts."""
    words, which = np.unique(np.hstack([own.words for own in pieces]), axis=1, return_inverse=True)
    sums = sum_into(which.ravel(), np.concatenate([own.counts for own in pieces]), words.shape[1])
    return Piece(words, sums.astype(np.int64))


def _add_up(pieces: list[tuple[Array, Array]], contexts: int, threads: int) -> tuple[Array, Array]:
    keys, counts = sort_rows(pieces, contexts, threads)
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys[firsts], np.add.reduceat(counts, firsts) if len(keys) else counts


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
