"""Add up n-grams with counts, from any sources and in any order."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from smoothgram.counts.deriving import from_raw
from smoothgram.counts.sources import CountedNgrams, Source, cut_orders, refuse_mismatches
from smoothgram.counts.table import Counts
from smoothgram.rows.buckets import Buckets, Dealt
from smoothgram.rows.completion import complete_rows
from smoothgram.rows.cuts import cuts_for
from smoothgram.rows.keys import MAX_ORDER, MAX_ROWS, new_positions, prefixes_of, spell_out
from smoothgram.rows.sorting import Sorted, sort_buckets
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
    def __init__(
        self, options: VocabularyOptions, recipe: Recipe, encoding: str, order: int | None
    ) -> None:
        self._options, self._order, self.recipe = options, order, recipe
        self.collector = options.collector(recipe)
        self._listed = options.listed_ids(self.collector, recipe, encoding)
        self._sources: list[Source] = []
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

    def add_files(self, files: Sequence[Source]) -> None:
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
        """Ids, and the special id that each stands for. A pair found inside n-grams is words."""
        pair = markers_among(self.spellings_met)
        if pair == MARKER_SPELLINGS[0]:
            return {}
        spellings = [*pair, *self.spellings_met & {CAPITAL_UNKNOWN}]
        ids = self.collector.ids(word_spans(map(self.recipe.normalise, spellings))).tolist()
        if any(batch.misplace(*ids[:2]).any() for batch in batches):
            return {}
        return dict(zip(ids, (BEGIN, END, UNKNOWN), strict=False))

    def add_counts(self, counts: Counts, name: str) -> None:
        ids = self.collector.ids(counts.vocabulary.spans)
        keys = [rows.keys for rows in counts.orders]
        source = Source(name, has_cutoff=counts.has_cutoff)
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
        keys, raw = (
            [np.arange(vocabulary.size, dtype=np.int64)],
            [np.zeros(vocabulary.size, np.int64)],
        )
        for batch in by_order.pop(1, []):
            words, counts = _renumbered(batch, ids, vocabulary)
            np.add.at(raw[0], words[0], counts)
        orphans = []  # n-grams whose prefix no source lists
        for order in range(2, top + 1):
            buckets = _dealt(by_order.pop(order, []), keys, ids, vocabulary, threads)
            own_keys, counts, lost = _added_up(buckets, keys, threads)
            keys.append(own_keys)
            raw.append(counts)
            orphans += lost
        return _completed(vocabulary, keys, raw, orphans, cut, threads)

    def _vocabulary(
        self, by_order: dict[int, list[CountedNgrams]], has_markers: bool
    ) -> tuple[Vocabulary, Array]:
        """Also the id in it of each of the collector's words."""
        words, counts = self.collector.words(), None
        if self._options.needs_counts:
            shortest = by_order[min(by_order)]
            times = np.concatenate([batch.counts for batch in shortest])
            # With no unigrams, a word may be absent from any one place in the n-grams.
            places = np.hstack([batch.words for batch in shortest])
            counts = np.max([sum_into(ids, times, len(words.starts)) for ids in places], axis=0)
        vocabulary, ids = self._options.choose(words, counts, self._listed, has_markers)
        if not self._special_ids:
            return vocabulary, ids
        is_word = np.ones(vocabulary.size, bool)
        is_word[ids[list(self._special_ids)]] = False
        is_word[:SPECIAL_WORDS] = True
        new_ids = np.where(is_word, new_positions(is_word), UNKNOWN).astype(np.uint32)
        return vocabulary.subset(is_word), new_ids[ids]


def _by_order(sources: Sequence[Source]) -> dict[int, list[CountedNgrams]]:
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


def _dealt(
    batches: list[CountedNgrams],
    lower_keys: list[Array],
    ids: Array,
    vocabulary: Vocabulary,
    threads: int,
) -> Buckets:
    """Each count goes as its two halves."""
    buckets = Buckets(cuts_for(lower_keys, sum(len(batch.counts) for batch in batches)))

    def deal(batch: CountedNgrams) -> Dealt:
        words, counts = _renumbered(batch, ids, vocabulary)
        return buckets.deal(words, np.array([counts >> 32, counts], np.uint32))

    for dealt in ordered_map(deal, batches, threads):
        buckets.add(dealt)
    return buckets


def _added_up(
    buckets: Buckets, lower_keys: list[Array], threads: int
) -> tuple[Array, Array, list[CountedNgrams]]:
    """Each key once, the sum of its counts, and a batch of orphans if there are any."""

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
    return keys, counts, [CountedNgrams(words, sums.astype(np.int64))]


def _whole(halves: Array) -> Array:
    return halves[0].astype(np.int64) << 32 | halves[1]


def _completed(
    vocabulary: Vocabulary,
    keys: list[Array],
    raw: list[Array],
    orphans: list[CountedNgrams],
    cut: set[int],
    threads: int,
) -> Counts:
    """An n-gram occurs at least as often as those that extend it, so absent orders follow."""
    rows = complete_rows(keys, [batch.words for batch in orphans], threads)
    for at in range(len(keys) - 1, -1, -1):
        own = [batch.counts for batch in orphans if len(batch.words) == at + 1]
        raw[at] = rows.column(at, raw[at], own, 0)
        if at + 1 < len(keys):
            for links in (rows.suffixes[at + 1], prefixes_of(rows.keys[at + 1])):
                extended = sum_into(links, raw[at + 1], len(raw[at]))
                raw[at] = np.maximum(raw[at], extended.astype(np.int64))
    if raw[0].sum() == raw[0][BEGIN]:
        raise SmoothgramError("there are no counts to train on")
    return from_raw(vocabulary, rows.keys, rows.suffixes, raw, cut)
