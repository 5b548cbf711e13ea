"""Count n-grams by radix sort, from their last word to their first.

Given the occurrences sorted by their (k-1)-gram, one stable counting sort on the word to their
left sorts them by k-gram. Each carries the row of its (k-1)-gram, which is the suffix link.

For "a b a b c", with each occurrence shown by the position of its first word:

    sorted by unigram    a: 0 2    b: 1 3    c: 4
    one word left        a b: 0 2    b a: 1    b c: 3      (0 has no word to its left)

An occurrence has a weight, so repeated windows that `collapsing.py` has merged are sorted once.
Each thread takes a share: a run of the sorted occurrences, with its own tally for every word.
"""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

import numpy as np

from smoothgram.counts import radix
from smoothgram.counts.radix import TALLY_WIDTH, Packing, RawOrder
from smoothgram.counts.table import DOCUMENT_WINDOWS, Counts, OrderCounts
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.memory import OutOfRoom
from smoothgram.runtime.messages import progress
from smoothgram.runtime.threads import run_all, slices
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.text.word_index import BEGIN

_FEWEST_TOKENS_A_SHARE = 1 << 16
_OCCURRENCES_A_RUN = 1 << 17
_WORDS_A_RUN = 1 << 15


def count_ngrams(
    tokens: Array,
    vocabulary: Vocabulary,
    order: int,
    threads: int,
    document_frequencies: bool = False,
) -> Counts:
    """Count a `TrainingText`'s tokens."""
    counter = NgramCounter(tokens, vocabulary.size, threads)
    return counter.counts(vocabulary, order, document_frequencies)


class NgramCounter:
    """Holds the working arrays. `occurrences` are those of the order last counted, sorted."""

    room: float = math.inf  # for more rows; counting raises OutOfRoom rather than pass it

    def __init__(
        self,
        tokens: Array,
        words: int,
        threads: int,
        stride: int = 1,
        positions: Array | None = None,
        weights: Array | None = None,
    ) -> None:
        """With a `stride`, only n-grams that end each run of so many tokens count.

        `positions` then tell where in the text each of those runs stood. `weights` are uint32,
        and tell how many times each run counts; by default once.
        """
        self._tokens, self._words, self._threads, self._stride = tokens, words, threads, stride
        self._positions = np.zeros(0, np.int64) if positions is None else positions
        self._packing = Packing.of(len(tokens), most_rows=max(len(tokens) // stride, words))
        self.occurrences = self._seeds(np.zeros(0, np.uint32) if weights is None else weights)
        size = len(self.occurrences)
        self._spare = np.empty(size, np.int64)
        self._left_words = np.empty(size, np.uint32)
        # Each share of the work has a tally for every word, which must not outweigh the text.
        tokens_a_share = max(words, _FEWEST_TOKENS_A_SHARE)
        shares = max(1, min(threads, size // tokens_a_share))
        self._tallies = np.empty((shares, words + 1, TALLY_WIDTH), np.uint32)

    def _seeds(self, weights: Array) -> Array:
        """The occurrences of the empty n-gram, in the order of the text."""
        runs, packing = slices(len(self._tokens) // self._stride), self._packing
        sizes = [run.stop - run.start for run in runs]
        if len(weights):
            sizes = run_all(
                lambda run: radix.count_seeds(packing, weights[run]), runs, self._threads
            )
        starts = [0, *accumulate(sizes)]
        seeds = np.empty(starts[-1], np.int64)

        def fill(at: int) -> None:
            run, out = runs[at], seeds[starts[at] : starts[at + 1]]
            radix.seed(packing, weights[run], run.start, self._stride, out)

        run_all(fill, range(len(runs)), self._threads)
        return seeds

    def counts(self, vocabulary: Vocabulary, top: int, with_document_frequencies: bool) -> Counts:
        with progress("Counting", top) as advance:
            orders = []
            for counts in self.orders(top, with_document_frequencies):
                orders.append(counts)
                advance(1)
        return Counts(vocabulary, orders)

    def orders(self, top: int, with_document_frequencies: bool) -> Iterator[OrderCounts]:
        # Only document frequencies need positions to the end; see `Packing`.
        self._top, self._carries = top, not with_document_frequencies
        rows = self._count_words()
        for order in range(1, top + 1):
            lower, adjusted = rows, rows.counts
            document_frequencies = (
                self._document_frequencies(len(rows.keys)) if with_document_frequencies else None
            )
            if order < top:
                adjusted, rows = self.extend(lower, order + 1)
            yield OrderCounts(
                lower.keys, lower.suffixes, lower.counts, adjusted, document_frequencies
            )

    def _document_frequencies(self, rows: int) -> Array:
        document_frequencies = np.zeros((len(DOCUMENT_WINDOWS), rows), np.uint32)
        run_all(
            lambda at: radix.count_document_frequencies(
                self._packing,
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
        seeds, carries = self.occurrences, self._carries and self._top == 3

        def tally(run: slice, tallies: Array) -> None:
            words = self._left_words[run]
            radix.tally_words(self._packing, self._tokens, seeds[run], carries, words, tallies)

        starts = self._sort_by_left_word(self._even_splitters(), tally)
        counts = np.empty(self._words, np.uint32)
        run_all(
            lambda run: radix.set_word_rows(
                self._packing,
                self.occurrences,
                starts,
                run.start,
                run.stop,
                counts,
                self._left_words,
            ),
            self._word_runs(starts),
            self._threads,
        )
        ids = np.arange(self._words + 1)
        return RawOrder(ids[:-1], np.zeros(self._words, np.uint32), counts, ids)

    def extend(self, lower: RawOrder, order: int) -> tuple[Array, RawOrder]:
        """Count the next `order`, which also gives the adjusted counts of `lower`."""
        adjusted, splitters = np.zeros(len(lower.keys), np.uint32), self._even_splitters()
        if len(self.occurrences):  # keep each row's occurrences in one share
            row_mask = -1 << self._packing.row_shift
            firsts = self.occurrences[splitters[1:-1]] & row_mask
            splitters[1:-1] = self.occurrences.searchsorted(firsts)

        def tally(run: slice, tallies: Array) -> None:
            occurrences, left_words = self.occurrences[run], self._left_words[run]
            if order > 2:  # `_count_words` leaves those of the bigrams
                self._find_left_words(order, occurrences, left_words)
            radix.tally_left(self._packing, occurrences, left_words, tallies, adjusted)

        starts = self._sort_by_left_word(splitters, tally)
        if order + self._carries >= self._top:
            self._tokens = self._tokens[:0].copy()
        if order == self._top:  # this is the peak of memory
            self._spare, self._left_words = self._spare[:0].copy(), self._left_words[:0].copy()
        sentence_initial = slice(lower.first_rows[BEGIN], lower.first_rows[BEGIN + 1])
        adjusted[sentence_initial] = lower.counts[sentence_initial]

        runs = self._word_runs(starts)
        first_rows = self._first_rows(starts, runs)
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
            radix.merge_equal(self._packing, self.occurrences, starts, run.start, run.stop, rows)
            radix.fetch_suffix_keys(lower, run.start, run.stop, rows)
            self.link_words(lower, run, rows)

        run_all(collect, runs, self._threads)
        return adjusted, rows

    def link_words(self, lower: RawOrder, words: slice, rows: RawOrder) -> None:
        """Turn the keys of the rows that start with `words` from their suffixes' into their own."""
        radix.link_prefixes(lower, words.start, words.stop, rows)

    def _find_left_words(self, order: int, occurrences: Array, left_words: Array) -> None:
        if self._carries and order == self._top:
            radix.unload_left(self._packing, occurrences, left_words)
        else:
            carries = self._carries and order + 1 == self._top
            radix.gather_left(self._packing, self._tokens, occurrences, carries, left_words)

    def _even_splitters(self) -> Array:
        """Where each share of the occurrences starts, and lastly where they end."""
        shares = len(self._tallies)
        return np.arange(shares + 1) * len(self.occurrences) // shares

    def _sort_by_left_word(self, splitters: Array, tally: Callable[[slice, Array], None]) -> Array:
        """Move each occurrence one word left, and drop those that meet a gap.

        `tally` fills in the left words of one share's run of occurrences, and tallies them.
        Returns where each word's occurrences start, and lastly where they end.
        """
        runs = [slice(*pair) for pair in pairwise(splitters)]
        source, left_words, tallies = self.occurrences, self._left_words, self._tallies

        def tally_share(share: int) -> None:
            tallies[share].fill(0)
            tally(runs[share], tallies[share].reshape(-1))

        def scatter(share: int) -> None:
            run = runs[share]
            radix.scatter(source[run], left_words[run], tallies[share].reshape(-1), self._spare)

        run_all(tally_share, range(len(runs)), self._threads)
        starts = self._place_words()
        run_all(scatter, range(len(runs)), self._threads)
        self.occurrences, self._spare = self._spare[: starts[-1]], source
        return starts

    def _place_words(self) -> Array:
        """The prefix sums of the tallies: first of whole runs of words, and then within each."""
        tallies, threads = self._tallies, self._threads
        runs = [(run.start, run.stop) for run in slices(self._words + 1, _WORDS_A_RUN)]
        sums = run_all(lambda run: radix.sum_tallies(tallies, *run), runs, threads)
        before, starts = [0, *accumulate(sums)], np.empty(self._words + 1, np.int64)
        run_all(
            lambda at: radix.place_words(tallies, *runs[at], before[at], starts),
            range(len(runs)),
            threads,
        )
        return starts

    def _first_rows(self, starts: Array, runs: list[slice]) -> Array:
        rows = np.zeros(self._words + 1, np.int64)
        run_all(
            lambda run: radix.count_rows(
                self._packing, self.occurrences, starts, run.start, run.stop, rows[1:]
            ),
            runs,
            self._threads,
        )
        return np.cumsum(rows, out=rows)

    def _word_runs(self, starts: Array) -> list[slice]:
        """Runs of whole words, the largest first so that the threads finish together."""
        splitters = starts.searchsorted(np.arange(0, starts[-1], _OCCURRENCES_A_RUN)).tolist()
        runs = [slice(*pair) for pair in pairwise(sorted({0, *splitters, self._words}))]
        return sorted(runs, key=lambda run: starts[run.start] - starts[run.stop])
