"""A back-off model as sorted rows: the form that is estimated, edited and written as ARPA."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smoothgram.jit.kernel import kernel
from smoothgram.lm.logarithm import powers_of_ten, store_log10
from smoothgram.rows.keys import WORD_MASK, new_positions, words_of
from smoothgram.runtime.arrays import Array, frozen
from smoothgram.runtime.threads import run_all
from smoothgram.text.word_index import UNKNOWN


class Level(NamedTuple):
    """One order's n-grams, in the order of `rows/keys.py`."""

    keys: Array  # int64
    log10s: Array  # float32: log10 p(last word | the others)
    backoffs: Array | None  # float32 log10 back-off weights; None at the top order


@dataclass(frozen=True)
class Listing:
    """Every prefix and suffix of a row is a row too."""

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
        """The rows of a mask for each order. Dropping unigrams renumbers the words."""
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
    """An empty map leaves its half of the key alone."""
    for row in range(len(keys)):
        prefix, word = keys[row] >> 32, keys[row] & WORD_MASK
        if len(new_prefixes):
            prefix = new_prefixes[prefix]
        if len(new_words):
            word = new_words[word]
        new_keys[row] = prefix << 32 | word
