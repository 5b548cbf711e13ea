"""The kernels of `counter.py`: one pass of its radix sort, and the rows that the pass gives."""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import choose, prefetch
from smoothgram.jit.kernel import inline, kernel
from smoothgram.rows.keys import WORD_MASK
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.text.word_index import END

_PREFETCH = 32  # how many items ahead
# The uint32 fields of a word's tally. `place_words` turns the first into a cursor for `scatter`.
_OCCURRENCES, _LAST_ROW, TALLY_WIDTH = 0, 1, 2


class RawOrder(NamedTuple):
    """An order being counted, sorted as `OrderCounts` is."""

    keys: Array  # int64
    suffixes: Array  # uint32
    counts: Array  # uint32
    first_rows: Array  # int64, by word: the first row that starts with it; and lastly the end


class Packing(NamedTuple):
    """An occurrence is an int64 of three bit fields: row, weight and position of its first word.

    The weight gets the bits that are left over. A larger one is split among several occurrences.
    A field that is idle carries a word to the left instead, to save a cache miss on the tokens:
    the row in the first pass, and the position before the last.
    """

    row_shift: int
    weight_shift: int
    most_weight: int

    @classmethod
    def of(cls, tokens: int, most_rows: int) -> "Packing":
        row_shift = 63 - most_rows.bit_length()
        weight_shift = max(tokens, most_rows + 2).bit_length()
        return cls(row_shift, weight_shift, (1 << row_shift - weight_shift) - 1)

    @inline
    def row(self, occurrence: int) -> int:
        return occurrence >> self.row_shift

    @inline
    def weight(self, occurrence: int) -> int:
        return occurrence >> self.weight_shift & self.most_weight

    @inline
    def position(self, occurrence: int) -> int:
        return occurrence & (1 << self.weight_shift) - 1

    @inline
    def with_row(self, occurrence: int, row: int) -> int:
        return row << self.row_shift | occurrence & (1 << self.row_shift) - 1

    @inline
    def carrying(self, occurrence: int, tokens: Array, position: int) -> int:
        """With the token at `position` in place of its own, plus 1 for `scatter` to take off."""
        word = signed(tokens[unsigned(max(position, 0))])
        return occurrence >> self.weight_shift << self.weight_shift | word + 1


@kernel
def count_seeds(packing: Packing, weights: Array) -> int:
    """How many occurrences it takes to carry these weights."""
    count = 0
    for weight in weights:
        count += weight > 0
        if weight > packing.most_weight:
            count += (signed(weight) - 1) // packing.most_weight
    return count


@kernel
def seed(packing: Packing, weights: Array, first: int, stride: int, seeds: Array) -> None:
    """Occurrences of the empty n-gram, just past each window from number `first` on.

    Empty `weights` are all 1. A window of weight 0 is written over by the next.
    """
    count = window = 0
    while count < len(seeds):
        weight = signed(weights[unsigned(window)]) if len(weights) else 1
        window += 1
        position = (first + window) * stride
        while weight > packing.most_weight:
            seeds[unsigned(count)] = packing.most_weight << packing.weight_shift | position
            count, weight = count + 1, weight - packing.most_weight
        seeds[unsigned(count)] = weight << packing.weight_shift | position
        count += weight > 0


@kernel
def tally_words(
    packing: Packing, tokens: Array, seeds: Array, carries: bool, words: Array, tallies: Array
) -> None:
    """List and tally each seed's word, and give the seed the word before that as its row.

    With `carries`, its position gives way to the third word, which two passes will lower.
    """
    for at in range(len(seeds)):
        position = packing.position(seeds[at]) - 1
        words[at] = tokens[unsigned(position)]
        seeds[at] = packing.with_row(seeds[at], signed(tokens[unsigned(max(position - 1, 0))]))
        if carries:
            seeds[at] = packing.carrying(seeds[at], tokens, position - 2) + 1
    for at in range(len(words)):
        prefetch(tallies, _tally_of(words, min(at + _PREFETCH, len(words) - 1)))
        tallies[_tally_of(words, at)] += 1


@kernel
def set_word_rows(
    packing: Packing,
    occurrences: Array,
    starts: Array,
    first_word: int,
    end_word: int,
    counts: Array,
    left_words: Array,
) -> None:
    """Count each word w, and make w the row of its occurrences, `starts[w]:starts[w + 1]`.

    The word that each carried there goes to `left_words`.
    """
    for word in range(first_word, end_word):
        run, count = occurrences[starts[word] : starts[word + 1]], 0
        lefts = left_words[starts[word] :]
        for at in range(len(run)):
            count += packing.weight(run[at])
            lefts[at], run[at] = packing.row(run[at]), packing.with_row(run[at], word)
        counts[word] = count


@kernel
def gather_left(
    packing: Packing, tokens: Array, occurrences: Array, carries: bool, left_words: Array
) -> None:
    """The word before each occurrence. With `carries`, its position gives way to the next one."""
    last = len(occurrences) - 1
    for at in range(len(occurrences)):
        upcoming = occurrences[unsigned(min(at + 2 * _PREFETCH, last))]
        prefetch(tokens, packing.position(upcoming) - 1)
        position = packing.position(occurrences[at]) - 1
        left_words[at] = tokens[unsigned(position)]
        if carries:
            occurrences[at] = packing.carrying(occurrences[at], tokens, position - 1)


@kernel
def unload_left(packing: Packing, occurrences: Array, left_words: Array) -> None:
    """The word that each occurrence carries. It leaves a position for `scatter` to lower."""
    for at in range(len(occurrences)):
        left_words[at] = packing.position(occurrences[at])
        occurrences[at] |= 1


@kernel
def tally_left(
    packing: Packing, occurrences: Array, left_words: Array, tallies: Array, continuations: Array
) -> None:
    """Count each left word's occurrences, and each row's distinct left words.

    No n-gram goes on past `</s>`, so in `left_words` that becomes the gap, whose tally is the last.
    `occurrences` are sorted by row, so the pair (left word, row) is new unless that word's
    _LAST_ROW already holds row + 1. `continuations`, by row, are Kneser-Ney's adjusted counts.
    """
    last, gap = len(occurrences) - 1, len(tallies) // TALLY_WIDTH - 1
    row_before = distinct = 0
    for at in range(len(occurrences)):
        prefetch(tallies, _tally_of(left_words, min(at + _PREFETCH, last)))
        left_words[at] = left = choose(left_words[at] == END, gap, signed(left_words[at]))
        tally, row = TALLY_WIDTH * left, packing.row(occurrences[at])
        is_new = tallies[unsigned(tally + _LAST_ROW)] != row + 1
        tallies[unsigned(tally + _OCCURRENCES)] += 1
        tallies[unsigned(tally + _LAST_ROW)] = row + 1
        distinct = choose(row == row_before, distinct, 0) + is_new
        continuations[unsigned(row)], row_before = distinct, row


@kernel
def sum_tallies(tallies: Array, first_word: int, end_word: int) -> int:
    """How many occurrences these words have in all the shares."""
    occurrences = 0
    for share in range(len(tallies)):
        for word in range(first_word, end_word):
            occurrences += tallies[share, unsigned(word), _OCCURRENCES]
    return occurrences


@kernel
def place_words(tallies: Array, first_word: int, end_word: int, before: int, starts: Array) -> None:
    """The prefix sums of the counting sort, over words and, within a word, over shares.

    Each tally becomes the place where its share writes that word's occurrences, and `starts[word]`
    the first of those. The earlier words have `before` occurrences. The gap has the last id, so
    its start is the end of the real words, and its occurrences are cut off.
    """
    for word in range(first_word, end_word):
        starts[unsigned(word)] = before
        for share in range(len(tallies)):
            occurrences = tallies[share, unsigned(word), _OCCURRENCES]
            tallies[share, unsigned(word), _OCCURRENCES] = before
            before += occurrences


@kernel
def scatter(occurrences: Array, left_words: Array, tallies: Array, moved: Array) -> None:
    """Move each occurrence, a position earlier, to its left word's cursor. It is stable."""
    last = len(occurrences) - 1
    for at in range(len(occurrences)):
        prefetch(tallies, _tally_of(left_words, min(at + 2 * _PREFETCH, last)))
        prefetch(moved, tallies[_tally_of(left_words, min(at + _PREFETCH, last))])
        cursor = _tally_of(left_words, at)
        place = tallies[cursor]
        tallies[cursor], moved[place] = place + 1, occurrences[at] - 1


@inline
def _tally_of(left_words: Array, at: int) -> int:
    return unsigned(TALLY_WIDTH * signed(left_words[unsigned(at)]) + _OCCURRENCES)


@kernel
def count_rows(
    packing: Packing, occurrences: Array, starts: Array, first_word: int, end_word: int, rows: Array
) -> None:
    """`rows[word]` gets the number of rows that `merge_equal` will make for that word."""
    for word in range(first_word, end_word):
        run = occurrences[starts[word] : starts[word + 1]]
        count = min(len(run), 1)
        for at in range(len(run) - 1):
            count += packing.row(run[at] ^ run[unsigned(at + 1)]) != 0
        rows[word] = count


@kernel
def merge_equal(
    packing: Packing,
    occurrences: Array,
    starts: Array,
    first_word: int,
    end_word: int,
    rows: RawOrder,
) -> None:
    """Make a row of each run of equal n-grams, and point its occurrences at that row.

    `occurrences` are sorted by first word, each from its place in `starts`, and then by the
    suffix's row, which they hold on entry. The loop rewrites the current row, to avoid a branch.
    """
    for word in range(first_word, end_word):
        run = occurrences[starts[word] : starts[word + 1]]
        row, suffix_before, count = rows.first_rows[word] - 1, -1, 0
        for at in range(len(run)):
            suffix = packing.row(run[at])
            row += suffix != suffix_before
            count = choose(suffix == suffix_before, count, 0) + packing.weight(run[at])
            rows.suffixes[unsigned(row)], rows.counts[unsigned(row)] = suffix, count
            run[at], suffix_before = packing.with_row(run[at], row), suffix


@kernel
def fetch_suffix_keys(lower: RawOrder, first_word: int, end_word: int, rows: RawOrder) -> None:
    """Give each row its suffix's key, in a pass of its own so that the cache misses overlap."""
    last = rows.first_rows[end_word] - 1
    for row in range(rows.first_rows[first_word], last + 1):
        prefetch(lower.keys, rows.suffixes[unsigned(min(row + 2 * _PREFETCH, last))])
        rows.keys[unsigned(row)] = lower.keys[rows.suffixes[unsigned(row)]]


@kernel
def link_prefixes(lower: RawOrder, first_word: int, end_word: int, rows: RawOrder) -> None:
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
def count_document_frequencies(
    packing: Packing,
    occurrences: Array,
    stride: int,
    positions: Array,
    window: int,
    document_frequencies: Array,
) -> None:
    """For each row, count the windows that cover it: an occurrence past the last one opens one.

    `occurrences` are sorted by row and, since every pass is stable, then by position.
    """
    row_before, window_end = -1, 0
    for occurrence in occurrences:
        row, position = packing.row(occurrence), packing.position(occurrence)
        if len(positions):
            position = positions[np.uint32(position) // np.uint32(stride)]
        is_new = (row != row_before) | (position >= window_end)
        document_frequencies[unsigned(row)] += is_new
        row_before, window_end = row, choose(is_new, position + window + 1, window_end)
