"""Write KenLM's probing binary."""

from dataclasses import dataclass
from itertools import compress
from typing import IO

import numpy as np

from smoothgram.backoff.listing import Listing
from smoothgram.backoff.plain import plain_listing
from smoothgram.formats.arpa.writer import LOG10_ZERO, MISSING_UNKNOWN_LOG10
from smoothgram.formats.kenlm_binary.header import PROBING, Header
from smoothgram.formats.kenlm_binary.probing import NO_SUCCESSORS, SIGN, extended_key
from smoothgram.formats.kenlm_binary.settings import unknown_to_record
from smoothgram.formats.kenlm_binary.words import hashes_of
from smoothgram.formats.stored import StoredModel
from smoothgram.jit.intrinsics import prefetch, remainder
from smoothgram.jit.kernel import inline, kernel
from smoothgram.rows.keys import spell_out, words_of
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.messages import notice, progress
from smoothgram.runtime.threads import ordered_map, slices
from smoothgram.text.word_index import END, UNKNOWN

_USUAL_TOP_ORDER = 6
_ROWS_A_RUN = 1 << 15
_AHEAD = 16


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
    unknown = unknown_to_record(model.recipe, vocabulary.unknown)
    listing = plain_listing(model.table, threads, "written for KenLM")
    kept = vocabulary.listed_mask() | (np.arange(vocabulary.size) == UNKNOWN)
    if not kept.all():  # KenLM takes a missing marker for <unk>
        listing = listing.select([kept, *[None] * (len(listing.levels) - 1)], threads)
    header = Header(
        PROBING, listing.sizes, settings.multiplier, settings.with_words, model.recipe, unknown
    )
    stream.write(header.to_bytes() + np.array([0, listing.sizes[0]], "<u4").tobytes())
    stream.write(_word_table(hashes_of(vocabulary.spans)[kept], header).data)
    unigrams = _unigrams(listing, None if vocabulary.is_open else settings.missing_unknown)
    stream.write(unigrams.tobytes() + bytes(8))  # KenLM has room for one more
    with progress("Writing", sum(listing.sizes[1:])) as advance:
        orders = range(2, len(listing.levels) + 1)
        tables = ordered_map(lambda order: _table(listing, order, header), orders, threads)
        for size, table in zip(listing.sizes[1:], tables, strict=True):
            stream.write(table.data)
            advance(size)
    if settings.with_words:
        specials = compress([b"<unk>\0", b"<s>\0", b"</s>\0"], kept)
        others = vocabulary.spellings[vocabulary.spans.ends[END] + 1 :].tobytes()
        stream.write(b"".join(specials) + others.replace(b"\n", b"\0"))


def _word_table(hashes: Array, header: Header) -> Array:
    """From each word's hash to its id, which is its place. `<unk>`, at 0, is left out."""
    table = np.zeros((header.buckets(len(hashes)), 3), np.uint32)
    _insert(table, hashes[1:], np.arange(1, len(hashes), dtype=np.uint32).reshape(-1, 1))
    return table


def _unigrams(listing: Listing, unknown_log10: float | None) -> Array:
    unigrams = _values(listing, 1, slice(0, listing.sizes[0]))
    if unknown_log10 is not None:
        unigrams.view(np.float32)[UNKNOWN, 0] = unknown_log10
    unigrams[words_of(listing.keys[1]), 0] &= np.uint32(SIGN - 1)  # a bigram ends in these
    return unigrams


def _values(listing: Listing, order: int, rows: slice) -> Array:
    """Each row's log10 and any back-off, as uint32 with KenLM's flags."""
    _, log10s, backoffs = listing.levels[order - 1]
    values = np.column_stack([log10s[rows]] if backoffs is None else [log10s[rows], backoffs[rows]])
    values[values == -np.inf] = LOG10_ZERO
    bits = values.view(np.uint32)
    bits[:, 0] |= np.uint32(SIGN)
    if backoffs is not None:
        flags = (listing.successor_counts(order, rows) == 0) * np.uint32(NO_SUCCESSORS)
        bits[:, 1] = np.where(values[:, 1] == 0, flags, bits[:, 1])
    return bits


def _table(listing: Listing, order: int, header: Header) -> Array:
    is_top = order == len(listing.levels)
    table = np.zeros((header.buckets(listing.sizes[order - 1]), 3 if is_top else 4), np.uint32)
    for rows in slices(listing.sizes[order - 1], _ROWS_A_RUN):
        _insert(table, _keys(listing, order, rows, order), _values(listing, order, rows))
    for rows in slices(0 if is_top else listing.sizes[order], _ROWS_A_RUN):
        _mark_extended(table, _keys(listing, order + 1, rows, order))
    return table


def _keys(listing: Listing, order: int, rows: slice, length: int) -> Array:
    """KenLM's keys for the last `length` words of these rows."""
    words = spell_out(listing.keys[: order - 1], listing.keys[order - 1][rows])
    keys = words[-1].astype(np.int64)
    for earlier in words[-length:-1][::-1]:
        _extend_keys(keys, earlier)
    return keys


@kernel
def _extend_keys(keys: Array, words: Array) -> None:
    for at in range(len(keys)):
        keys[at] = extended_key(keys[at], words[at])


@inline
def _bucket_of(table: Array, keys: Array, at: int) -> int:
    """Where a key is, or would go. A bucket is uint32: the key's halves, then its values."""
    ahead = remainder(keys[unsigned(min(at + _AHEAD, len(keys) - 1))], len(table))
    prefetch(table, ahead * table.shape[1])
    prefetch(table, (ahead + 3) * table.shape[1])
    bucket = remainder(keys[at], len(table))
    while True:
        found = signed(table[unsigned(bucket), 1]) << 32 | table[unsigned(bucket), 0]
        if (found == 0) | (found == keys[at]):
            return bucket
        bucket = bucket + 1 if bucket + 1 < len(table) else 0


@kernel
def _insert(table: Array, keys: Array, values: Array) -> None:
    """Add each int64 key, with its row of uint32 `values`. The table must have room to spare."""
    for at in range(len(keys)):
        bucket = unsigned(_bucket_of(table, keys, at))
        table[bucket, 0], table[bucket, 1] = keys[at], keys[at] >> 32
        for column in range(values.shape[1]):
            table[bucket, 2 + column] = values[at, column]


@kernel
def _mark_extended(table: Array, keys: Array) -> None:
    """Clear SIGN on the log10 of each of `keys`."""
    for at in range(len(keys)):
        table[unsigned(_bucket_of(table, keys, at)), 2] &= SIGN - 1
