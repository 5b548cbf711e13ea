"""A back-off model as sorted rows: the form that is estimated, edited and written as ARPA."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from smoothgram.jit.kernel import kernel
from smoothgram.lm.logarithm import powers_of_ten, store_log10
from smoothgram.rows.keys import (
    WORD_MASK,
    context_runs,
    count_successors,
    first_successor,
    new_positions,
    spell_out,
    words_of,
)
from smoothgram.runtime.arrays import Array, frozen
from smoothgram.runtime.remote_runs import RemoteRuns
from smoothgram.runtime.threads import run_all
from smoothgram.text.word_index import UNKNOWN


class Level(NamedTuple):
    """One order's n-grams, in the order of `rows/keys.py`."""

    keys: Array  # int64
    log10s: Array  # float32: log10 p(last word | the others)
    backoffs: Array | None  # float32 log10 back-off weights; None at the top order


# Given an order and some of its rows, their uint32 words, with an n-gram in each column.
WordReader = Callable[[int, slice], Array]
Run = TypeVar("Run")
Result = TypeVar("Result")


class NgramRows(ABC):
    """A model's rows, in the order of `rows/keys.py`, for those who read them a run at a time.

    Every prefix and suffix of a row is a row too. Several threads may read at once.
    """

    remote: RemoteRuns | None = None  # while they lie in files that a cluster's workers can read

    @property
    @abstractmethod
    def sizes(self) -> list[int]:
        """How many rows each order has."""

    @abstractmethod
    def context_runs(self, order: int, threads: int) -> list[tuple[slice, slice]]:
        """Cut an order above 1 between contexts: for each run, its contexts and its rows."""

    @abstractmethod
    def run_keys(self, order: int, contexts: slice, rows: slice) -> Array:
        """The int64 keys of such a run. Their prefixes may count from its first context."""

    @abstractmethod
    def last_words(self, order: int, rows: slice) -> Array:
        """Each row's last word, as uint32."""

    @abstractmethod
    def values(self, order: int, rows: slice) -> tuple[Array, Array]:
        """The float32 log10s and back-offs. The latter are empty at the top order."""

    @abstractmethod
    def successor_counts(self, order: int, rows: slice) -> Array:
        """How many rows of the next order extend each row, as uint32. Empty at the top order."""

    @abstractmethod
    def word_reader(self, threads: int) -> WordReader:
        """A function that can be pickled if these rows can."""

    @abstractmethod
    def in_memory(self, threads: int) -> "Listing": ...

    def map_runs(
        self, work: Callable[[Run], Result], runs: Sequence[Run], threads: int
    ) -> list[Result]:
        """A pass over runs of these rows. `work` can be pickled if they can."""
        return self.remote.map(work, runs) if self.remote else run_all(work, runs, threads)


@dataclass(frozen=True)
class Listing(NgramRows):
    """Rows in memory."""

    levels: list[Level]

    def __post_init__(self) -> None:
        for level in self.levels:
            for column in level:
                if column is not None:
                    frozen(column)

    @property
    def keys(self) -> list[Array]:
        return [level.keys for level in self.levels]

    @property
    def sizes(self) -> list[int]:
        return [len(level.keys) for level in self.levels]

    def context_runs(self, order: int, threads: int) -> list[tuple[slice, slice]]:
        return context_runs(self.keys[order - 1], self.sizes[order - 2])

    def run_keys(self, order: int, contexts: slice, rows: slice) -> Array:
        return self.keys[order - 1][rows]

    def last_words(self, order: int, rows: slice) -> Array:
        return self.keys[order - 1][rows].astype(np.uint32)

    def values(self, order: int, rows: slice) -> tuple[Array, Array]:
        _, log10s, backoffs = self.levels[order - 1]
        return log10s[rows], log10s[:0] if backoffs is None else backoffs[rows]

    def successor_counts(self, order: int, rows: slice) -> Array:
        if order == len(self.levels):
            return np.zeros(0, np.uint32)
        keys = self.keys[order]
        successors = keys[first_successor(keys, rows.start) : first_successor(keys, rows.stop)]
        return count_successors(successors, rows)

    def word_reader(self, threads: int) -> WordReader:
        return self._words

    def _words(self, order: int, rows: slice) -> Array:
        return spell_out(self.keys[: order - 1], self.keys[order - 1][rows])

    def in_memory(self, threads: int) -> "Listing":
        return self

    def with_padding(self, padding: int) -> "Listing":
        """Share the probability of `<unk>` with `padding` more words, each then as likely as it."""
        if not padding:
            return self
        return Listing(
            [
                level._replace(
                    log10s=shared_with_padding(level.log10s, words_of(level.keys), padding)
                )
                for level in self.levels
            ]
        )

    def select(self, keep: Sequence[Array | None], threads: int) -> "Listing":
        """The rows that each order's mask keeps; None keeps all.

        Dropping unigrams renumbers the words.
        """
        unchanged = np.zeros(0, np.int32)
        moves = run_all(
            lambda mask: unchanged if mask is None else new_positions(mask), keep, threads
        )

        def select_level(at: int) -> Level:
            level, mask = self.levels[at], keep[at]
            if mask is not None:
                rows = np.flatnonzero(mask)
                level = Level(*(None if column is None else column.take(rows) for column in level))  # type: ignore[arg-type]
            new_prefixes = moves[at - 1] if at else unchanged
            if not len(new_prefixes) and not len(moves[0]):
                return level
            keys = np.empty_like(level.keys)
            _renumber(level.keys, new_prefixes, moves[0], keys)
            return level._replace(keys=keys)

        return Listing(run_all(select_level, range(len(self.levels)), threads))


def shared_with_padding(log10s: Array, words: Array, padding: int) -> Array:
    if padding:
        log10s, unknown = log10s.copy(), words == UNKNOWN
        log10s[unknown] = store_log10(powers_of_ten(log10s[unknown]) / (1 + padding))
    return log10s


@kernel
def _renumber(keys: Array, new_prefixes: Array, new_words: Array, new_keys: Array) -> None:
    """Map each key's prefix and word to their new numbers. An empty map changes nothing."""
    for row in range(len(keys)):
        prefix, word = keys[row] >> 32, keys[row] & WORD_MASK
        if len(new_prefixes):
            prefix = new_prefixes[prefix]
        if len(new_words):
            word = new_words[word]
        new_keys[row] = prefix << 32 | word
