"""Write KenLM's probing binary."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import IO, NamedTuple

import numpy as np

from smoothgram.backoff.listing import NgramRows
from smoothgram.backoff.plain import plain_values, require_plain
from smoothgram.backoff.table import Table
from smoothgram.formats.arpa.writer import LOG10_ZERO, MISSING_UNKNOWN_LOG10
from smoothgram.formats.kenlm_binary.hash_tables import HashTable
from smoothgram.formats.kenlm_binary.header import PROBING, Header
from smoothgram.formats.kenlm_binary.probing import NO_SUCCESSORS, SIGN, extended_key
from smoothgram.formats.kenlm_binary.settings import unknown_to_record
from smoothgram.formats.kenlm_binary.words import hashes_of
from smoothgram.formats.stored import StoredModel
from smoothgram.jit.kernel import kernel
from smoothgram.rows.keys import new_positions
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.messages import notice, progress
from smoothgram.runtime.output import Output
from smoothgram.runtime.scratch import Scratch
from smoothgram.runtime.threads import ordered_map, slices
from smoothgram.text.word_index import BEGIN, END, UNKNOWN

_USUAL_TOP_ORDER = 6
_ROWS_A_RUN = 1 << 15
_SCRATCH_BYTES_A_ROW = 56  # of the largest order: two orders' entries, and one's suffixes


@dataclass(frozen=True)
class Settings:
    multiplier: float = 1.5  # buckets for each n-gram
    with_words: bool = True
    missing_unknown: float = MISSING_UNKNOWN_LOG10


def write(
    stream: IO[bytes], model: StoredModel, threads: int, settings: Settings = Settings()
) -> None:
    vocabulary = model.table.vocabulary
    if model.table.order < 2:
        raise SmoothgramError("KenLM's binary cannot hold a unigram model; use .sgram or ARPA")
    if model.table.order > _USUAL_TOP_ORDER:
        notice(f"KenLM must be compiled for order {model.table.order} to load this file")
    if model.recipe.alphabet:
        notice(
            "KenLM's binary has no room for the labels: it decodes alike, but scores only text "
            "that is already in the recogniser's spelling"
        )
    unknown = unknown_to_record(model.recipe, vocabulary.unknown)
    require_plain(model.table, "written for KenLM")
    ngrams = model.table.listed(threads)
    # KenLM takes a missing marker for <unk>, so that has no id.
    kept = vocabulary.listed_mask() | (np.arange(vocabulary.size) == UNKNOWN)
    sizes = [int(kept.sum()), *ngrams.sizes[1:]]
    header = Header(PROBING, sizes, settings.multiplier, settings.with_words, model.recipe, unknown)
    scratch = Scratch.for_bytes(_SCRATCH_BYTES_A_ROW * max(sizes), model.temp)
    with Output(stream, threads) as output:
        output.write(header.to_bytes() + np.array([0, sizes[0]], "<u4").tobytes())
        for piece in _word_table(hashes_of(vocabulary.spans)[kept], header, scratch).pieces():
            output.write(piece)
        rows = _Rows(model.table, ngrams, kept, threads)
        for piece in _ngram_tables(rows, header, settings, scratch, threads):
            output.write(piece)
        if settings.with_words:
            output.write(b"".join(compress([b"<unk>\0", b"<s>\0", b"</s>\0"], kept)))
            others = vocabulary.spellings[vocabulary.spans.ends[END] + 1 :]
            for run in slices(len(others)):
                output.write(others[run].tobytes().replace(b"\n", b"\0"))


def _word_table(hashes: Array, header: Header, scratch: Scratch) -> HashTable:
    """From each word's hash to its id, which is its place. `<unk>`, at 0, is left out."""
    table = HashTable(header.buckets(len(hashes)), 3, scratch, threads=1)
    for run in slices(len(hashes) - 1, _ROWS_A_RUN):
        ids = np.arange(run.start, run.stop) + 1
        entries = np.column_stack([hashes[ids], ids, ids])
        table.entries.add(entries, table.homes(entries))
    return table


class _Hashed(NamedTuple):
    """A run of rows, as `HashTable` takes them. All are int64."""

    entries: Array
    homes: Array
    suffixes: Array  # a column: the key of each n-gram without its first word
    suffix_homes: Array


class _Rows:
    """A model's rows in KenLM's terms. `kept` marks the words that it has ids for."""

    def __init__(self, table: Table, ngrams: NgramRows, kept: Array, threads: int) -> None:
        self.table, self.ngrams, self.kept = table, ngrams, kept
        self.words = ngrams.word_reader(threads)
        self._ids = None if kept.all() else new_positions(kept).view(np.uint32)

    def runs(self, order: int) -> list[slice]:
        return slices(self.ngrams.sizes[order - 1], _ROWS_A_RUN)

    def values(self, rows: slice, words: Array) -> Array:
        """For each row, two uint32: its log10 and any back-off, with KenLM's flags."""
        order, stored = len(words), self.ngrams.values(len(words), rows)
        fallback, orders_above = self.table.fallback, self.table.order - order
        log10s, backoffs = plain_values(
            fallback, orders_above, words[0] == BEGIN, words[-1], *stored
        )
        values = np.zeros((len(log10s), 2), np.float32)
        values[:, 0], values[: len(backoffs), 1] = log10s, backoffs
        values[values == -np.inf] = LOG10_ZERO
        bits = values.view(np.uint32)
        bits[:, 0] |= np.uint32(SIGN)
        if order < self.table.order:
            flags = (self.ngrams.successor_counts(order, rows) == 0) * np.uint32(NO_SUCCESSORS)
            bits[:, 1] = np.where(values[:, 1] == 0, flags, bits[:, 1])
        return bits

    def hashed(self, order: int, table: HashTable, lower: HashTable | None, rows: slice) -> _Hashed:
        """With no `lower` table the suffixes are unigrams, whose homes are their ids."""
        words = self.words(order, rows)
        values = self.values(rows, words).view(np.int64)
        words = words if self._ids is None else self._ids.take(words)
        keys = words[-1].astype(np.int64)
        for earlier in words[-2:0:-1]:
            _extend_keys(keys, earlier)
        suffixes = keys[:, None].copy()
        _extend_keys(keys, words[0])
        entries = np.column_stack([keys, values, np.arange(rows.start, rows.stop)])
        suffix_homes = lower.homes(suffixes) if lower else suffixes[:, 0]
        return _Hashed(entries, table.homes(entries), suffixes, suffix_homes)


def _ngram_tables(
    rows: _Rows, header: Header, settings: Settings, scratch: Scratch, threads: int
) -> Iterator[Array]:
    """Every order's bytes. Each waits for the next order, which tells what is extended."""
    unigrams = np.concatenate([rows.values(run, rows.words(1, run)) for run in rows.runs(1)])
    unigrams = unigrams[rows.kept]
    if not rows.table.vocabulary.is_open:
        unigrams.view(np.float32)[UNKNOWN, 0] = settings.missing_unknown
    lower = None
    with progress("Writing", sum(header.counts[1:])) as advance:
        for order, size in enumerate(header.counts[1:], 2):
            table = HashTable(
                header.buckets(size), 3 + (order < len(header.counts)), scratch, threads
            )
            hashed = partial(rows.hashed, order, table, lower)
            for run in ordered_map(hashed, rows.runs(order), threads):
                table.entries.add(run.entries, run.homes)
                if lower:
                    lower.extended.add(run.suffixes, run.suffix_homes)
                else:
                    unigrams[run.suffix_homes, 0] &= np.uint32(SIGN - 1)
                advance(len(run.entries))
            # KenLM has room for one more unigram.
            yield from lower.pieces() if lower else (unigrams, np.zeros(2, np.uint32))
            lower = table
        yield from table.pieces()


@kernel
def _extend_keys(keys: Array, words: Array) -> None:
    for at in range(len(keys)):
        keys[at] = extended_key(keys[at], words[at])
