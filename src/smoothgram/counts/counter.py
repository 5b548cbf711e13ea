"""Count n-grams by radix sort, from their last word to their first.

Given the occurrences sorted by their (k-1)-gram, one stable counting sort on the word to their
left sorts them by k-gram. Each carries the row of its (k-1)-gram, which is the suffix link.

An occurrence is the int64 `row << 32 | position of its first word`. For "a b a b c", by position:

    sorted by unigram    a: 0 2    b: 1 3    c: 4
    one word left        a b: 0 2    b a: 1    b c: 3      (0 has no word to its left)

Each thread takes a share: a run of the sorted occurrences, with its own tally for every word.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from smoothgram.counts.table import DOCUMENT_WINDOWS, Counts, OrderCounts
from smoothgram.jit.intrinsics import choose, prefetch
from smoothgram.jit.kernel import kernel
from smoothgram.rows.keys import WORD_MASK
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.memory import OutOfRoom
from smoothgram.runtime.messages import progress
from smoothgram.runtime.threads import run_all, slices
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.text.word_index import BEGIN, END

_PREFETCH = 32  # how many items ahead
_OCCURRENCES, _ROWS, _LAST_ROW, _TALLY_WIDTH = 0, 1, 2, 4  # the uint32 fields of a word's tally
_NO_WORD = -1
_FEWEST_TOKENS_A_SHARE = 1 << 16
_OCCURRENCES_A_RUN = 1 << 17


class RawOrder(NamedTuple):
    """An order being counted, sorted as `OrderCounts` is."""

    keys: Array  # int64
    suffixes: Array  # uint32
    counts: Array  # uint32
    first_rows: Array  # int64, by word: the first row that starts with it; and lastly the end


def count_ngrams(
    tokens: Array,
    vocabulary: Vocabulary,
    order: int,
    threads: int,
    document_frequencies: bool = False,
    most_rows: float = math.inf,
) -> Counts:
    """Count a `TrainingText`'s tokens. Raises OutOfRoom rather than pass `most_rows` in all."""
    counter = NgramCounter(tokens, vocabulary.size, threads)
    counter.room = most_rows
    with progress("Counting", order) as advance:
        orders = []
        for counts in counter.orders(order, document_frequencies):
            orders.append(counts)
            advance(1)
    return Counts(vocabulary, orders)


class NgramCounter:
    """Holds the working arrays. `occurrences` are those of the order last counted, sorted."""

    room: float = math.inf  # for more rows

    def __init__(
        self,
        tokens: Array,
        words: int,
        threads: int,
        stride: int = 1,
        positions: Array | None = None,
    ) -> None:
        """With a `stride`, only n-grams that end each run of so many tokens count.

        `positions` then tell where in the text each of those runs stood.
        """
        self._tokens, self._words, self._threads, self._stride = tokens, words, threads, stride
        self._positions = np.zeros(0, np.int64) if positions is None else positions
        size = len(tokens) // stride
        self.occurrences, self._spare = np.empty(size, np.int64), np.empty(size, np.int64)
        self._left_words = np.empty(size, np.uint32)
        # Each share of the work has a tally for every word, which must not outweigh the text.
        tokens_a_share = max(_TALLY_WIDTH * words, _FEWEST_TOKENS_A_SHARE)
        shares = max(1, min(threads, len(tokens) // tokens_a_share))
        self._tallies = np.empty((shares, words + 1, _TALLY_WIDTH), np.uint32)

    def orders(self, top: int, with_document_frequencies: bool) -> Iterator[OrderCounts]:
        rows = self._count_words()
        for order in range(1, top + 1):
            lower, adjusted = rows, rows.counts
            document_frequencies = (
                self._document_frequencies(len(rows.keys)) if with_document_frequencies else None
            )
            if order < top:
                adjusted, rows = self.extend(lower, is_last=order + 1 == top)
            yield OrderCounts(
                lower.keys, lower.suffixes, lower.counts, adjusted, document_frequencies
            )

    def _document_frequencies(self, rows: int) -> Array:
        document_frequencies = np.zeros((len(DOCUMENT_WINDOWS), rows), np.uint32)
        run_all(
            lambda at: _count_document_frequencies(
                self.occurrences,
                self._stride,
                self._positions,
                DOCUMENT_WINDOWS[at],
                document_frequencies[at],
            ),
            range(len(DOCUMENT_WINDOWS)),
            self._threads,
        )
        return document_frequencies

    def _count_words(self) -> RawOrder:
        run_all(
            lambda run: _seed_occurrences(self.occurrences[run], run.start + 1, self._stride),
            slices(len(self.occurrences), 1 << 20),
            self._threads,
        )
        unused = np.zeros((len(self._tallies), 1), np.uint32)
        starts, _ = self._sort_by_left_word(self._even_splitters(), _NO_WORD, unused)
        run_all(
            lambda run: _set_word_rows(self.occurrences, starts, run.start, run.stop),
            self._word_runs(starts),
            self._threads,
        )
        ids = np.arange(self._words + 1)
        counts = np.diff(starts).astype(np.uint32)
        return RawOrder(ids[:-1], np.zeros(self._words, np.uint32), counts, ids)

    def extend(self, lower: RawOrder, is_last: bool) -> tuple[Array, RawOrder]:
        """Count the next order, which also gives the adjusted counts of `lower`."""
        adjusted, splitters = np.zeros(len(lower.keys), np.uint32), self._even_splitters()
        if len(self.occurrences):  # keep each row's occurrences in one share
            splitters[1:-1] = self.occurrences.searchsorted(
                self.occurrences[splitters[1:-1]] & ~WORD_MASK
            )
        starts, first_rows = self._sort_by_left_word(
            splitters, END, [adjusted] * len(self._tallies)
        )
        if is_last:  # this is the peak of memory
            self._spare, self._left_words = self._spare[:0].copy(), self._left_words[:0].copy()
        sentence_initial = slice(lower.first_rows[BEGIN], lower.first_rows[BEGIN + 1])
        adjusted[sentence_initial] = lower.counts[sentence_initial]

        size = first_rows[-1]
        self.room -= size
        if self.room < 0:
            raise OutOfRoom
        rows = RawOrder(
            np.empty(size, np.int64),
            np.empty(size, np.uint32),
            np.empty(size, np.uint32),
            first_rows,
        )

        def collect(run: slice) -> None:
            _merge_equal(self.occurrences, starts, run.start, run.stop, rows)
            _fetch_suffix_keys(lower, run.start, run.stop, rows)
            self.link_words(lower, run, rows)

        run_all(collect, self._word_runs(starts), self._threads)
        return adjusted, rows

    def link_words(self, lower: RawOrder, words: slice, rows: RawOrder) -> None:
        """Turn the keys of the rows that start with `words` from their suffixes' into their own."""
        _link_prefixes(lower, words.start, words.stop, rows)

    def _even_splitters(self) -> Array:
        """Where each share of the occurrences starts, and lastly where they end."""
        shares = len(self._tallies)
        return np.arange(shares + 1) * len(self.occurrences) // shares

    def _sort_by_left_word(
        self, splitters: Array, stop: int, continuations: list[Array] | Array
    ) -> tuple[Array, Array]:
        """Move each occurrence one word left, and drop those that meet a gap or `stop`.

        Each share writes its rows' numbers of distinct left words to its `continuations`.
        Returns where each word's occurrences start, and where its distinct rows will.
        """
        runs = [slice(*pair) for pair in pairwise(splitters)]
        source, left_words, tallies = self.occurrences, self._left_words, self._tallies
        cursors = np.empty(tallies.shape[:2], np.uint32)

        def tally(share: int) -> None:
            run, share_tallies = runs[share], tallies[share].reshape(-1)
            share_tallies.fill(0)
            _gather_left(self._tokens, source[run], stop, self._words, left_words[run])
            _tally_left(source[run], left_words[run], share_tallies, continuations[share])

        def scatter(share: int) -> None:
            _scatter(source[runs[share]], left_words[runs[share]], cursors[share], self._spare)

        run_all(tally, range(len(runs)), self._threads)
        starts, first_rows = np.empty((2, self._words + 1), np.int64)
        _place_words(tallies, cursors, starts, first_rows)
        run_all(scatter, range(len(runs)), self._threads)
        self.occurrences, self._spare = self._spare[: starts[-1]], source
        return starts, first_rows

    def _word_runs(self, starts: Array) -> list[slice]:
        splitters = starts.searchsorted(np.arange(0, starts[-1], _OCCURRENCES_A_RUN)).tolist()
        return [slice(*pair) for pair in pairwise(sorted({0, *splitters, self._words}))]


@kernel
def _seed_occurrences(occurrences: Array, first: int, stride: int) -> None:
    """Occurrences of the empty n-gram: position i + 1 for each token i to count, in text order."""
    for at in range(len(occurrences)):
        occurrences[at] = (first + at) * stride


@kernel
def _set_word_rows(occurrences: Array, starts: Array, first_word: int, end_word: int) -> None:
    """Give each occurrence its word's id as its row. Word w's are `starts[w]:starts[w + 1]`."""
    for word in range(first_word, end_word):
        run = occurrences[starts[word] : starts[word + 1]]
        for at in range(len(run)):
            run[at] |= word << 32


@kernel
def _gather_left(tokens: Array, occurrences: Array, stop: int, gap: int, left_words: Array) -> None:
    """The word before each occurrence, with `gap` in place of `stop`."""
    last = len(occurrences) - 1
    for at in range(len(occurrences)):
        prefetch(tokens, (occurrences[unsigned(min(at + 2 * _PREFETCH, last))] & WORD_MASK) - 1)
        left = tokens[unsigned((occurrences[at] & WORD_MASK) - 1)]
        left_words[at] = choose(left == stop, gap, left)


@kernel
def _tally_left(
    occurrences: Array, left_words: Array, tallies: Array, continuations: Array
) -> None:
    """Count each left word's occurrences and distinct rows, and each row's distinct left words.

    `occurrences` are sorted by row, so the pair (left word, row) is new unless that word's
    _LAST_ROW already holds row + 1. `continuations`, by row, are Kneser-Ney's adjusted counts.
    """
    last = len(occurrences) - 1
    row_before = distinct = 0
    for at in range(len(occurrences)):
        prefetch(tallies, _TALLY_WIDTH * signed(left_words[unsigned(min(at + _PREFETCH, last))]))
        tally = _TALLY_WIDTH * signed(left_words[at])
        row = occurrences[at] >> 32 & WORD_MASK
        is_new = tallies[tally + _LAST_ROW] != row + 1
        tallies[tally + _OCCURRENCES] += 1
        tallies[tally + _ROWS] += is_new
        tallies[tally + _LAST_ROW] = row + 1
        distinct = choose(row == row_before, distinct, 0) + is_new
        continuations[row], row_before = distinct, row


@kernel
def _place_words(tallies: Array, cursors: Array, starts: Array, first_rows: Array) -> None:
    """The prefix sums of the counting sort, over words and, within a word, over shares.

    `cursors[share, word]` is where that share writes that word's occurrences. `starts[word]` is
    the word's first occurrence and `first_rows[word]` its first row. The gap has the last id, so
    its start is the end of the real words, and its occurrences are cut off.
    """
    occurrences = rows = 0
    for word in range(len(starts)):
        starts[word], first_rows[word] = occurrences, rows
        for share in range(len(tallies)):
            cursors[share, word] = occurrences
            occurrences += tallies[share, word, _OCCURRENCES]
            rows += tallies[share, word, _ROWS]


@kernel
def _scatter(occurrences: Array, left_words: Array, cursors: Array, moved: Array) -> None:
    """Move each occurrence, a position earlier, to its left word's cursor. It is stable."""
    last = len(occurrences) - 1
    for at in range(len(occurrences)):
        prefetch(cursors, left_words[unsigned(min(at + 2 * _PREFETCH, last))])
        prefetch(moved, cursors[left_words[unsigned(min(at + _PREFETCH, last))]])
        place = cursors[left_words[at]]
        cursors[left_words[at]] = place + 1
        moved[place] = occurrences[at] - 1


@kernel
def _merge_equal(
    occurrences: Array, starts: Array, first_word: int, end_word: int, rows: RawOrder
) -> None:
    """Make a row of each run of equal n-grams, and point its occurrences at that row.

    `occurrences` are sorted by first word, each from its place in `starts`, and then by the
    suffix's row, which they hold on entry. The loop rewrites the current row, to avoid a branch.
    """
    for word in range(first_word, end_word):
        run = occurrences[starts[word] : starts[word + 1]]
        row, suffix_before, count = rows.first_rows[word] - 1, -1, 0
        for at in range(len(run)):
            suffix = run[at] >> 32
            row += suffix != suffix_before
            count = choose(suffix == suffix_before, count, 0) + 1
            rows.suffixes[unsigned(row)], rows.counts[unsigned(row)] = suffix, count
            run[at], suffix_before = row << 32 | run[at] & WORD_MASK, suffix


@kernel
def _fetch_suffix_keys(lower: RawOrder, first_word: int, end_word: int, rows: RawOrder) -> None:
    """Give each row its suffix's key, in a pass of its own so that the cache misses overlap."""
    last = rows.first_rows[end_word] - 1
    for row in range(rows.first_rows[first_word], last + 1):
        prefetch(lower.keys, rows.suffixes[unsigned(min(row + 2 * _PREFETCH, last))])
        rows.keys[unsigned(row)] = lower.keys[rows.suffixes[unsigned(row)]]


@kernel
def _link_prefixes(lower: RawOrder, first_word: int, end_word: int, rows: RawOrder) -> None:
    """Turn `rows.keys` from each suffix's key into the row's: `prefix's row << 32 | last word`.

    For "a b c" the suffix's key holds the row of the middle, "b". The prefix "a b" is the row of
    `lower` that starts with "a" and has that suffix. Both are sorted by it, so a merge finds it.
    """
    for word in range(first_word, end_word):
        keys, prefix = (
            rows.keys[rows.first_rows[word] : rows.first_rows[word + 1]],
            lower.first_rows[word],
        )
        for at in range(len(keys)):
            middle = keys[at] >> 32
            prefix += lower.suffixes[unsigned(prefix)] < middle  # the usual step, with no branch
            while lower.suffixes[unsigned(prefix)] < middle:
                prefix += 1
            keys[at] = prefix << 32 | keys[at] & WORD_MASK


@kernel
def _count_document_frequencies(
    occurrences: Array, stride: int, positions: Array, window: int, document_frequencies: Array
) -> None:
    """For each row, count the windows that cover it: an occurrence past the last one opens one.

    `occurrences` are sorted by row and, since every pass is stable, then by position.
    """
    row_before, window_end = -1, 0
    for occurrence in occurrences:
        row, position = occurrence >> 32, occurrence & WORD_MASK
        if len(positions):
            position = positions[np.uint32(position) // np.uint32(stride)]
        is_new = (row != row_before) | (position >= window_end)
        document_frequencies[unsigned(row)] += is_new
        row_before, window_end = row, choose(is_new, position + window + 1, window_end)
