"""Sort a model's n-grams, given in any order, into a listing."""

import numpy as np

from smoothgram.backoff.closure import Orphans, complete
from smoothgram.backoff.listing import Level, Listing
from smoothgram.formats.quirks import Quirk
from smoothgram.rows.index import ABSENT, RowIndex, find_ngrams, link_suffixes
from smoothgram.rows.keys import make_keys, spell_out
from smoothgram.rows.sorting import sort_rows
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.messages import notice
from smoothgram.runtime.threads import run_all, slices
from smoothgram.text.vocabulary import Vocabulary, spelling

# Keys, their values as int64, and the n-grams whose prefix is missing.
Placed = tuple[Array, Array, Orphans | None]


def listed_twice(name: str, vocabulary: Vocabulary, words: list[int]) -> SmoothgramError:
    ngram = b" ".join(spelling(vocabulary.spans, word) for word in words)
    return SmoothgramError(f"{name} lists {quoted(ngram)} twice; remove one of the lines")


class ListingBuilder:
    """Sorts each order into rows. It can find the rows of the orders that it has."""

    def __init__(
        self, vocabulary: Vocabulary, unigrams: Array, name: str, top: int, threads: int
    ) -> None:
        self._vocabulary, self._name, self._top, self._threads = vocabulary, name, top, threads
        self._levels: list[Level] = []
        self._indexes: list[RowIndex] = []
        self._orphans: list[Orphans] = []
        self._suffixes: Array | None = None
        self.quirks: set[Quirk] = set()
        self._append(np.arange(vocabulary.size), unigrams)

    def place(self, words: Array, values: Array) -> Placed:
        """`words` has an n-gram a column, and `values` its log10 and back-off as a float32 row."""
        prefixes = find_ngrams(self._indexes, words[:-1])
        keys, packed = make_keys(prefixes, words[-1]), values.view(np.int64).reshape(-1)
        if prefixes.min(initial=0) != ABSENT:
            return keys, packed, None
        lost = prefixes == ABSENT
        return keys[~lost], packed[~lost], Orphans(words[:, lost], *values[lost].T)

    def add_order(self, pieces: list[Placed]) -> None:
        if orphans := [piece[2] for piece in pieces if piece[2]]:
            joined = Orphans(*(np.concatenate(c, axis=-1) for c in zip(*orphans, strict=True)))
            distinct, times = np.unique(joined.words, axis=1, return_counts=True)
            if times.max() > 1:
                raise listed_twice(
                    self._name, self._vocabulary, distinct[:, times.argmax()].tolist()
                )
            self._orphans.append(joined)
            self.quirks.add(Quirk.MISSING_PREFIX)
        contexts = len(self._levels[-1].keys)
        if len(self._levels) + 1 == self._top:  # no more prefixes will be looked for
            del self._indexes[:-1]
        keys, values = sort_rows([piece[:2] for piece in pieces], contexts, self._threads)
        pieces.clear()
        if len(twice := keys[1:][keys[1:] == keys[:-1]]):
            words = spell_out([level.keys for level in self._levels], twice[:1])
            raise listed_twice(self._name, self._vocabulary, words[:, 0].tolist())
        self._append(keys, values.view(np.float32).reshape(-1, 2))
        if self._is_complete:
            lower = self._indexes[-1] if self._indexes else None
            self._suffixes = link_suffixes(keys, self._suffixes, lower, self._threads)
            if self._suffixes.min(initial=0) == ABSENT:
                self.quirks.add(Quirk.MISSING_SUFFIX)
        if len(self._levels) < self._top:
            self._indexes.append(RowIndex(keys, self._vocabulary.size, self._threads))

    def _append(self, keys: Array, values: Array) -> None:
        is_top = len(self._levels) + 1 == self._top
        log10s, backoffs = (
            np.empty(len(keys), np.float32),
            np.empty(0 if is_top else len(keys), np.float32),
        )

        def split(rows: slice) -> bool:
            log10s[rows] = values[rows, 0]
            if not is_top:
                backoffs[rows] = values[rows, 1]
            return is_top and bool(values[rows, 1].any())

        if any(run_all(split, slices(len(keys)), self._threads)):
            self.quirks.add(Quirk.TOP_BACKOFF)
            notice(f"{self._name}: back-off weights on the top order have no use, and are ignored")
        self._levels.append(Level(keys, log10s, None if is_top else backoffs))

    @property
    def _is_complete(self) -> bool:
        return not self.quirks & {Quirk.MISSING_PREFIX, Quirk.MISSING_SUFFIX}

    def finish(self) -> Listing:
        self._indexes.clear()
        if self._is_complete:
            return Listing(self._levels)
        return complete(self._levels, self._orphans, self._threads)
