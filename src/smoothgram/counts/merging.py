"""Add up n-grams with counts, from any sources and in any order."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from smoothgram.counts.deriving import from_raw
from smoothgram.counts.sources import CountedNgrams, CountSource, cut_orders, refuse_mismatches
from smoothgram.counts.table import Counts
from smoothgram.rows.buckets import Partitioned
from smoothgram.rows.builder import RowBuilder
from smoothgram.rows.index import link_all_suffixes
from smoothgram.rows.keys import (
    MAX_ORDER,
    MAX_ROWS,
    make_keys,
    new_positions,
    prefixes_of,
    spell_out,
)
from smoothgram.rows.storage import Storage
from smoothgram.rows.sums import sum_into
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.threads import ordered_map, slices
from smoothgram.text.markers import MARKER_SPELLINGS, markers_among
from smoothgram.text.recipe import Recipe
from smoothgram.text.selection import VocabularyOptions
from smoothgram.text.vocabulary import Vocabulary, word_spans
from smoothgram.text.word_index import BEGIN, END, SPECIAL_WORDS, UNKNOWN

MAX_TOTAL = 1 << 53  # sums are exact up to here
CAPITAL_UNKNOWN = "<UNK>"  # goes with other toolkits' markers


class CountMerger:
    """Takes count files and counted texts, and then `finish` gives their sum."""

    def __init__(
        self, options: VocabularyOptions, recipe: Recipe, encoding: str, order: int | None
    ) -> None:
        self._options, self._order, self.recipe = options, order, recipe
        self.collector = options.collector(recipe)
        self._listed = options.listed_ids(self.collector, recipe, encoding)
        self._sources: list[CountSource] = []
        self.spellings_met: set[str] = set()  # of markers and <unk>, as other toolkits have them
        self._special_ids: dict[int, int] = {}  # the collector's ids of those, and what each means

    @property
    def most_words(self) -> int:
        """Longer n-grams are not wanted."""
        return self._order or MAX_ORDER

    @property
    def order(self) -> int:
        return self._order or max((max(source.orders) for source in self._sources), default=1)

    @property
    def has_markers(self) -> bool:
        return any(source.has_markers for source in self._sources)

    def add_files(self, files: Sequence[CountSource]) -> None:
        """Files may spell the markers as another toolkit does."""
        files = [source for source in files if source.batches]
        self._sources += files
        if any(source.has_markers for source in files):
            return
        if not self._special_ids:  # an earlier file may have held one half of the pair
            files = [source for source in self._sources if not source.has_markers]
        special_ids = self._foreign_markers([batch for source in files for batch in source.batches])
        self._special_ids |= special_ids
        for source in files if special_ids else ():
            source.respell(special_ids)

    def _foreign_markers(self, batches: Sequence[CountedNgrams]) -> dict[int, int]:
        """Maps the ids of another toolkit's markers, such as `<S>` and `</S>`, to ours.

        If either stands in the middle of an n-gram, both are ordinary words, and the map is empty.
        """
        pair = markers_among(self.spellings_met)
        if pair == MARKER_SPELLINGS[0]:
            return {}
        spellings = [*pair, *self.spellings_met & {CAPITAL_UNKNOWN}]
        ids = self.collector.ids(word_spans(map(self.recipe.normalise, spellings))).tolist()
        if any(batch.has_inner_marker(*ids[:2]).any() for batch in batches):
            return {}
        return dict(zip(ids, (BEGIN, END, UNKNOWN), strict=False))

    def add_counts(self, counts: Counts, name: str) -> None:
        ids = self.collector.ids(counts.vocabulary.spans)
        keys = [rows.keys for rows in counts.orders]
        source = CountSource(name, has_cutoff=counts.has_cutoff)
        for below, rows in enumerate(counts.orders[: self.most_words]):
            for run in slices(len(rows.keys)):
                if (seen := rows.counts[run] > 0).any():
                    words = ids[spell_out(keys[:below], rows.keys[run][seen])]
                    times = rows.counts[run][seen].astype(np.int64)
                    source.add(CountedNgrams(words, times))
        if source.batches:
            self._sources.append(source)

    def finish(self, threads: int) -> Counts:
        if not self._sources:
            raise SmoothgramError("there are no counts to train on")
        top, has_markers = self.order, self.has_markers
        refuse_mismatches(self._sources, top)
        by_order = _by_order(self._sources)
        cut = cut_orders(self._sources)
        self._sources.clear()  # so that each order's batches are freed once it is sorted
        vocabulary, ids = self._vocabulary(by_order, has_markers)
        unigrams = np.zeros(vocabulary.size, np.int64)
        for batch in by_order.pop(1, []):
            words, counts = _renumbered(batch, ids, vocabulary)
            np.add.at(unigrams, words[0], counts)
        builder = RowBuilder(_as_halves(unigrams), np.zeros(2, np.uint32), Storage(), threads)
        for order in range(2, top + 1):
            _add_order(builder, by_order.pop(order, []), ids, vocabulary, threads)
        keys, raw, prefixes = [], [], np.zeros(vocabulary.size, np.uint32)
        while builder.orders:  # each is freed in turn, so that only one is held twice
            _, last_words, halves, successors = builder.orders.pop(0)
            keys.append(make_keys(prefixes, last_words[:]))
            raw.append(_from_halves([half[:] for half in halves]))
            prefixes = np.repeat(np.arange(len(successors), dtype=np.uint32), successors[:])
        suffixes = link_all_suffixes(keys, threads)
        _raise_to_extensions(keys, suffixes, raw)
        if raw[0].sum() == raw[0][BEGIN]:
            raise SmoothgramError("there are no counts to train on")
        return from_raw(vocabulary, keys, suffixes, raw, cut)

    def _vocabulary(
        self, by_order: dict[int, list[CountedNgrams]], has_markers: bool
    ) -> tuple[Vocabulary, Array]:
        """The final vocabulary, and the map from the collector's ids to its ids."""
        words, counts = self.collector.words(), None
        if self._options.needs_counts:
            shortest = by_order[min(by_order)]
            times = np.concatenate([batch.counts for batch in shortest])
            # Without unigrams, a word's count is its highest total at any position of the n-grams.
            positions = np.hstack([batch.words for batch in shortest])
            counts = np.max([sum_into(ids, times, len(words.starts)) for ids in positions], axis=0)
        vocabulary, ids = self._options.choose(words, counts, self._listed, has_markers)
        if not self._special_ids:
            return vocabulary, ids
        is_word = np.ones(vocabulary.size, bool)
        is_word[ids[list(self._special_ids)]] = False
        is_word[:SPECIAL_WORDS] = True
        new_ids = np.where(is_word, new_positions(is_word), UNKNOWN).astype(np.uint32)
        return vocabulary.subset(is_word), new_ids[ids]


def _by_order(sources: Sequence[CountSource]) -> dict[int, list[CountedNgrams]]:
    by_order = defaultdict(list)
    for source in sources:
        for batch in source.batches:
            by_order[batch.order].append(batch)
    for batches in by_order.values():
        if sum(batch.counts.sum(dtype=float) for batch in batches) >= MAX_TOTAL:
            raise SmoothgramError("the counts of one order add up past the limit of 2^53")
        if sum(len(batch.counts) for batch in batches) > MAX_ROWS:
            raise SmoothgramError("the counts are past the limit of 2^31 lines an order")
    return by_order


def _renumbered(batch: CountedNgrams, ids: Array, vocabulary: Vocabulary) -> CountedNgrams:
    words = ids.take(batch.words)
    if vocabulary.is_open:
        return CountedNgrams(words, batch.counts)
    known = (words != UNKNOWN).all(axis=0)
    return CountedNgrams(words.compress(known, 1), batch.counts[known])


def _add_order(
    builder: RowBuilder,
    batches: list[CountedNgrams],
    ids: Array,
    vocabulary: Vocabulary,
    threads: int,
) -> None:
    buckets = builder.start_order(sum(len(batch.counts) for batch in batches), fields=2)

    def partition(batch: CountedNgrams) -> list[Partitioned]:
        words, counts = _renumbered(batch, ids, vocabulary)
        return buckets.partition(words, _as_halves(counts))

    for partitioned in ordered_map(partition, batches, threads):
        buckets.add(partitioned)
    batches.clear()  # frees them before the sort
    builder.finish_order(buckets, _sum_of_repeats)


def _sum_of_repeats(halves: Array, starts: Array, _example: Array) -> Array:
    return _as_halves(np.add.reduceat(_from_halves(halves), starts))


def _as_halves(counts: Array) -> Array:
    """Int64 counts as the two uint32 fields that a `RowBuilder` carries: high, then low."""
    return np.array([counts >> 32, counts], np.uint32)


def _from_halves(halves: Array | list[Array]) -> Array:
    return halves[0].astype(np.int64) << 32 | halves[1]


def _raise_to_extensions(keys: list[Array], suffixes: list[Array], raw: list[Array]) -> None:
    """In place, c(g) = max(c(g), sum of c(w g), sum of c(g w)). This fills in missing orders."""
    for at in range(len(keys) - 2, -1, -1):
        for links in (suffixes[at + 1], prefixes_of(keys[at + 1])):
            extended = sum_into(links, raw[at + 1], len(raw[at]))
            raw[at] = np.maximum(raw[at], extended.astype(np.int64))
