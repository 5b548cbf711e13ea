"""Decide from an ARPA file's header whether its n-grams are sorted in memory or in files."""

from collections.abc import Iterator

from smoothgram.formats.arpa.header import ArpaHeader
from smoothgram.formats.arpa.unigrams import ListedWords
from smoothgram.rows.packed import Packing
from smoothgram.rows.storage import Storage
from smoothgram.runtime.errors import SmoothgramError, option
from smoothgram.runtime.limits import COMPILER, INTERPRETER, LEAST_MEMORY, Limits
from smoothgram.runtime.memory import release_freed_memory
from smoothgram.runtime.messages import notice
from smoothgram.text.vocabulary import Vocabulary

_BYTES_A_WORD = 100  # and three times its spelling, while the words are numbered
_RESIDENT_BYTES_A_WORD = 60  # and its spelling, afterwards
_BYTES_A_ROW = 16  # its word, values and successor count
_BYTES_A_THREAD = 32 << 20
_ALWAYS_FITS = 1 << 18  # n-grams for which the machine need not be asked


class Budget:
    def __init__(self, limits: Limits, header: ArpaHeader, name: str) -> None:
        self._limits, self._sizes, self._name = limits, header.sizes, name
        self._total = limits.total() if sum(header.sizes) > _ALWAYS_FITS else None
        self._to_number = 0  # the bytes that numbering the words takes

    def watching(self, pieces: Iterator[ListedWords]) -> Iterator[ListedWords]:
        """Pass the unigrams on, and fail as soon as they alone are too many."""
        for piece in pieces:
            self._to_number += _BYTES_A_WORD * piece.values.shape[1] + 3 * len(piece.text)
            if self._total and INTERPRETER + self._to_number > max(self._total, LEAST_MEMORY):
                raise SmoothgramError(
                    f"the {self._sizes[0]:,} words of {self._name} need more than "
                    f"{self._total >> 20:,}M of memory; raise {option('memory')}"
                )
            yield piece

    def storage(self, vocabulary: Vocabulary, threads: int) -> Storage:
        if not self._total:
            return Storage()
        fixed = INTERPRETER + COMPILER + self._to_number + threads * _BYTES_A_THREAD
        if fixed + self._bytes_in_memory() <= self._total:
            return Storage()
        if not self._limits.memory:
            notice(
                f"{self._name} will not fit in memory, so it is sorted in temporary files; "
                f"{option('temp')} says where they go"
            )
        release_freed_memory()
        words = _RESIDENT_BYTES_A_WORD * vocabulary.size + len(vocabulary.spellings)
        return Storage.in_files(self._limits, words, threads)

    def _bytes_in_memory(self) -> int:
        """Every order's rows and keys, and one order's unsorted records and suffixes.

        It is doubled, since adding missing n-grams to an order builds that order a second time.
        """
        limbs, sizes = Packing.of(self._sizes[0]).limbs, list(enumerate(self._sizes, 1))
        rows = sum(size * (_BYTES_A_ROW + 8 * limbs(order)) for order, size in sizes)
        records = max(size * 8 * (limbs(order) + 1 + limbs(order - 1)) for order, size in sizes)
        return 2 * (rows + records)
