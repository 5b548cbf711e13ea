"""Count n-grams with no comparison sort.

Given the occurrences sorted by their (k-1)-gram, one stable counting pass on the word to their
left sorts them by k-gram. Each carries the row of its (k-1)-gram, which is the suffix link.

An occurrence is the int64 `row << 32 | position of its first word`.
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

_AHEAD = 32
_OCCURRENCES, _ROWS, _LAST_ROW, _TALLY_WIDTH = 0, 1, 2, 4  # a word's tally, in one cache line
_NO_WORD = -1
_FEWEST_TOKENS_A_SHARE = 1 << 16
_OCCURRENCES_A_RUN = 1 << 17


class RawOrder(NamedTuple):
    """An order being counted, sorted as `OrderCounts` is."""

    keys: Array  # int64
    suffixes: Array  # uint32
    counts: Array  # uint32
    firsts: Array  # int64: the rows that start with word w are `firsts[w]` to `firsts[w + 1]`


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
        self._lefts = np.empty(size, np.uint32)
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
            lambda run: _number(self.occurrences[run], run.start + 1, self._stride),
            slices(len(self.occurrences), 1 << 20),
            self._threads,
        )
        unused = np.zeros((len(self._tallies), 1), np.uint32)
        starts, _ = self._sort_by_left_word(self._even_cuts(), _NO_WORD, unused)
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
        adjusted, cuts = np.zeros(len(lower.keys), np.uint32), self._even_cuts()
        if len(self.occurrences):  # keep each row's occurrences in one share
            cuts[1:-1] = self.occurrences.searchsorted(self.occurrences[cuts[1:-1]] & ~WORD_MASK)
        starts, firsts = self._sort_by_left_word(cuts, END, [adjusted] * len(self._tallies))
        if is_last:  # this is the peak of memory
            self._spare, self._lefts = self._spare[:0].copy(), self._lefts[:0].copy()
        sentence_initial = slice(lower.firsts[BEGIN], lower.firsts[BEGIN + 1])
        adjusted[sentence_initial] = lower.counts[sentence_initial]

        size = firsts[-1]
        self.room -= size
        if self.room < 0:
            raise OutOfRoom
        rows = RawOrder(
            np.empty(size, np.int64), np.empty(size, np.uint32), np.empty(size, np.uint32), firsts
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

    def _even_cuts(self) -> Array:
        """Where each share of the occurrences starts, and lastly where they end."""
        shares = len(self._tallies)
        return np.arange(shares + 1) * len(self.occurrences) // shares

    def _sort_by_left_word(
        self, cuts: Array, stop: int, continuations: list[Array] | Array
    ) -> tuple[Array, Array]:
        """Move each occurrence one word left, and drop those that meet a gap or `stop`.

        Each share writes its rows' numbers of distinct left words to its `continuations`.
        Returns where each word's occurrences start, and where its distinct rows will.
        """
        runs = [slice(*pair) for pair in pairwise(cuts)]
        source, lefts, tallies = self.occurrences, self._lefts, self._tallies
        cursors = np.empty(tallies.shape[:2], np.uint32)

        def tally(share: int) -> None:
            run, own = runs[share], tallies[share].reshape(-1)
            own.fill(0)
            _gather_left(self._tokens, source[run], stop, self._words, lefts[run])
            _tally_left(source[run], lefts[run], own, continuations[share])

        def scatter(share: int) -> None:
            _scatter(source[runs[share]], lefts[runs[share]], cursors[share], self._spare)

        run_all(tally, range(len(runs)), self._threads)
        starts, firsts = np.empty((2, self._words + 1), np.int64)
        _place_words(tallies, cursors, starts, firsts)
        run_all(scatter, range(len(runs)), self._threads)
        self.occurrences, self._spare = self._spare[: starts[-1]], source
        return starts, firsts

    def _word_runs(self, starts: Array) -> list[slice]:
        cuts = starts.searchsorted(np.arange(0, starts[-1], _OCCURRENCES_A_RUN)).tolist()
        return [slice(*pair) for pair in pairwise(sorted({0, *cuts, self._words}))]


@kernel
def _number(occurrences: Array, first: int, stride: int) -> None:
    """Occurrences of the empty n-gram: one just after each word to count, in the text's order."""
    for at in range(len(occurrences)):
        occurrences[at] = (first + at) * stride


@kernel
def _set_word_rows(occurrences: Array, starts: Array, first_word: int, end_word: int) -> None:
    """`occurrences` are sorted by word, each from its place in `starts`. A word is its own row."""
    for word in range(first_word, end_word):
        run = occurrences[starts[word] : starts[word + 1]]
        for at in range(len(run)):
            run[at] |= word << 32


@kernel
def _gather_left(tokens: Array, occurrences: Array, stop: int, gap: int, lefts: Array) -> None:
    """The word before each occurrence, with `gap` in place of `stop`."""
    last = len(occurrences) - 1
    for at in range(len(occurrences)):
        prefetch(tokens, (occurrences[unsigned(min(at + 2 * _AHEAD, last))] & WORD_MASK) - 1)
        left = tokens[unsigned((occurrences[at] & WORD_MASK) - 1)]
        lefts[at] = choose(left == stop, gap, left)


@kernel
def _tally_left(occurrences: Array, lefts: Array, tallies: Array, continuations: Array) -> None:
    """Count each left word's occurrences and distinct rows, and each row's distinct left words.

    `occurrences` are sorted by row, so a word's last row tells whether this one is new to it.
    """
    last = len(occurrences) - 1
    row_before = distinct = 0
    for at in range(len(occurrences)):
        prefetch(tallies, _TALLY_WIDTH * signed(lefts[unsigned(min(at + _AHEAD, last))]))
        tally = _TALLY_WIDTH * signed(lefts[at])
        row = occurrences[at] >> 32 & WORD_MASK
        is_new = tallies[tally + _LAST_ROW] != row + 1
        tallies[tally + _OCCURRENCES] += 1
        tallies[tally + _ROWS] += is_new
        tallies[tally + _LAST_ROW] = row + 1
        distinct = choose(row == row_before, distinct, 0) + is_new
        continuations[row], row_before = distinct, row


@kernel
def _place_words(tallies: Array, cursors: Array, starts: Array, firsts: Array) -> None:
    """Running sums over words, then shares. The gap is the last word, so it falls off the end."""
    occurrences = rows = 0
    for word in range(len(starts)):
        starts[word], firsts[word] = occurrences, rows
        for share in range(len(tallies)):
            cursors[share, word] = occurrences
            occurrences += tallies[share, word, _OCCURRENCES]
            rows += tallies[share, word, _ROWS]


@kernel
def _scatter(occurrences: Array, lefts: Array, cursors: Array, moved: Array) -> None:
    """Move each occurrence, a position earlier, to its left word's cursor. It is stable."""
    last = len(occurrences) - 1
    for at in range(len(occurrences)):
        prefetch(cursors, lefts[unsigned(min(at + 2 * _AHEAD, last))])
        prefetch(moved, cursors[lefts[unsigned(min(at + _AHEAD, last))]])
        place = cursors[lefts[at]]
        cursors[lefts[at]] = place + 1
        moved[place] = occurrences[at] - 1


@kernel
def _merge_equal(
    occurrences: Array, starts: Array, first_word: int, end_word: int, rows: RawOrder
) -> None:
    """Make a row of each run of equal suffixes, and point its occurrences at that row.

    `occurrences` are sorted by first word, each from its place in `starts`, and then by suffix.
    """
    for word in range(first_word, end_word):
        run = occurrences[starts[word] : starts[word + 1]]
        row, suffix_before, count = rows.firsts[word] - 1, -1, 0
        for at in range(len(run)):
            suffix = run[at] >> 32
            row += suffix != suffix_before
            count = choose(suffix == suffix_before, count, 0) + 1
            rows.suffixes[unsigned(row)], rows.counts[unsigned(row)] = suffix, count
            run[at], suffix_before = row << 32 | run[at] & WORD_MASK, suffix


@kernel
def _fetch_suffix_keys(lower: RawOrder, first_word: int, end_word: int, rows: RawOrder) -> None:
    """Give each row its suffix's key, in a pass of its own so that the cache misses overlap."""
    last = rows.firsts[end_word] - 1
    for row in range(rows.firsts[first_word], last + 1):
        prefetch(lower.keys, rows.suffixes[unsigned(min(row + 2 * _AHEAD, last))])
        rows.keys[unsigned(row)] = lower.keys[rows.suffixes[unsigned(row)]]


@kernel
def _link_prefixes(lower: RawOrder, first_word: int, end_word: int, rows: RawOrder) -> None:
    """The prefix of w + s is w + prefix(s), so a merge finds it among w's rows."""
    for word in range(first_word, end_word):
        keys, prefix = rows.keys[rows.firsts[word] : rows.firsts[word + 1]], lower.firsts[word]
        for at in range(len(keys)):
            middle = keys[at] >> 32
            prefix += lower.suffixes[unsigned(prefix)] < middle  # the usual step, with no branch
            while lower.suffixes[unsigned(prefix)] < middle:
                prefix += 1
            keys[at] = prefix << 32 | keys[at] & WORD_MASK


@kernel
def _count_document_frequencies(
    occurrences: Array, stride: int, positions: Array, gap: int, document_frequencies: Array
) -> None:
    """A row's occurrences are in order of position, since every pass is stable."""
    row_before, free_from = -1, 0
    for occurrence in occurrences:
        row, position = occurrence >> 32, occurrence & WORD_MASK
        if len(positions):
            position = positions[np.uint32(position) // np.uint32(stride)]
        is_new = (row != row_before) | (position >= free_from)
        document_frequencies[unsigned(row)] += is_new
        row_before, free_from = row, choose(is_new, position + gap + 1, free_from)
