"""Build sorted rows from unsorted n-grams with values, one order after another."""

from collections.abc import Callable

import numpy as np

from smoothgram.rows.buckets import Buckets
from smoothgram.rows.completion import CompletedRows, Orphans, complete_rows
from smoothgram.rows.keys import spell_out
from smoothgram.rows.sorting import SortedBucket, sort_buckets
from smoothgram.rows.splitters import choose_splitters
from smoothgram.runtime.arrays import Array

# `combine(values, starts, example)` gives one column of values for each distinct n-gram, whose
# columns begin at `starts[i]`, in order of arrival. `example` is the word ids of one that repeats.
Combine = Callable[[Array, Array, Array], Array]


class RowBuilder:
    """For each order from 2 up: `start_order`, fill the buckets that it gives, `finish_order`.

    Values are uint32 of shape (fields, n-grams). What their bits mean is the caller's business.
    """

    def __init__(self, unigram_values: Array, threads: int) -> None:
        self.keys = [np.arange(unigram_values.shape[1], dtype=np.int64)]
        self.values = [unigram_values]
        self.orphans: list[Orphans] = []
        self._threads = threads

    def start_order(self, expected_rows: int) -> Buckets:
        return Buckets(choose_splitters(self.keys, expected_rows))

    def finish_order(self, buckets: Buckets, fields: int, combine: Combine) -> None:
        """Sort the buckets into rows, combine repeated n-grams, and set orphans aside."""
        keys, values = np.empty(buckets.size, np.int64), np.empty((fields, buckets.size), np.uint32)

        def store(bucket: SortedBucket) -> tuple[slice, Array]:
            first_row, new_keys, new_values, orphans = bucket
            if (repeats := new_keys[1:] == new_keys[:-1]).any():
                example = spell_out(self.keys, new_keys[[repeats.argmax()]])[:, 0]
                starts = _run_starts(repeats)
                new_keys, new_values = new_keys[starts], combine(new_values, starts, example)
            rows = slice(first_row, first_row + len(new_keys))
            keys[rows], values[:, rows] = new_keys, new_values
            return rows, orphans

        stored = sort_buckets(buckets, self.keys, store, self._threads)
        if orphans := [columns for _, columns in stored if columns.size]:
            self._set_aside(np.hstack(orphans), combine)
        if sum(rows.stop - rows.start for rows, _ in stored) < len(keys):  # close the gaps
            keys = np.hstack([keys[rows] for rows, _ in stored])
            values = np.hstack([values[:, rows] for rows, _ in stored])
        self.keys.append(keys)
        self.values.append(values)

    def completed(self, filler: Array) -> CompletedRows:
        """With the orphans, and with `filler` as the values of missing prefixes and suffixes."""
        return complete_rows(self.keys, self.values, self.orphans, filler, self._threads)

    def _set_aside(self, columns: Array, combine: Combine) -> None:
        order = len(self.keys) + 1
        words, values = np.split(columns.take(np.lexsort(columns[:order]), axis=1), [order])
        if (repeats := (words[:, 1:] == words[:, :-1]).all(axis=0)).any():
            example, starts = words[:, repeats.argmax()], _run_starts(repeats)
            words, values = words.take(starts, axis=1), combine(values, starts, example)
        self.orphans.append(Orphans(words, values))


def _run_starts(repeats: Array) -> Array:
    """Where each run of equal items starts, if `repeats[i]` says that item i + 1 equals item i."""
    return np.flatnonzero(np.append(True, ~repeats))
