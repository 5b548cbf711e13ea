"""Write ARPA that the strictest readers accept.

Fields are separated by tabs, every line below the top order has a back-off, every prefix and
suffix is listed, and n-grams are sorted as the unigrams are.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import IO

import numpy as np

from smoothgram.backoff.listing import Level, Listing
from smoothgram.backoff.plain import plain_listing
from smoothgram.formats.arpa_header import format_header
from smoothgram.formats.decimals import MAX_NUMBER_BYTES, write_decimal
from smoothgram.formats.ngram_text import NgramSpeller, Speller
from smoothgram.formats.stored import StoredModel
from smoothgram.rows.keys import spell_out
from smoothgram.runtime.arrays import Array, unsigned
from smoothgram.runtime.jit import inline, kernel
from smoothgram.runtime.messages import progress
from smoothgram.runtime.threads import ordered_map
from smoothgram.text.word_index import BEGIN

LOG10_ZERO = -99.0
MISSING_UNKNOWN_LOG10 = -100.0  # what KenLM gives <unk> where a file lacks it

_TAB, _LF = b"\t\n"


def write(stream: IO[bytes], model: StoredModel, threads: int, as_lmplz: bool = False) -> None:
    """`as_lmplz` gives <s> log-probability 0, and records no padding."""
    vocabulary = model.table.vocabulary
    listing = plain_listing(model.table, threads, "written as ARPA")
    if as_lmplz:
        keys, log10s, backoffs = listing.levels[0]
        unigrams = Level(keys, np.where(keys == BEGIN, np.float32(0), log10s), backoffs)
        listing, vocabulary = (
            Listing([unigrams, *listing.levels[1:]]),
            replace(vocabulary, padded_size=0),
        )
    # Decoders refuse a file with no markers, so a model without them gets impossible ones.
    first_word = 0 if vocabulary.is_open else 1
    sizes = [vocabulary.size - first_word, *listing.sizes[1:]]
    stream.write(format_header(sizes, model.recipe, vocabulary))
    speller = NgramSpeller(vocabulary)
    with progress("Writing", sum(sizes)) as advance:
        for order in range(1, len(sizes) + 1):
            stream.write(f"\n\\{order}-grams:\n".encode())
            for rows, text in _section(listing, order, first_word, speller, threads):
                stream.write(text.data)
                advance(rows)
    stream.write(b"\n\\end\\\n")


def _section(
    listing: Listing, order: int, first_word: int, speller: NgramSpeller, threads: int
) -> Iterator[tuple[int, Array]]:
    keys, log10s, backoffs = listing.levels[order - 1]
    first = first_word if order == 1 else 0
    columns = keys[first:], log10s[first:], log10s[:0] if backoffs is None else backoffs[first:]

    def format_piece(keys: Array, log10s: Array, backoffs: Array, rows: slice) -> tuple[int, Array]:
        words = spell_out(listing.keys[: order - 1], keys[rows])
        text = speller.buffer(words, 2 * MAX_NUMBER_BYTES)
        size = _format_lines(speller.speller, words, log10s[rows], backoffs[rows], text)
        return words.shape[1], text[:size]

    pieces = speller.pieces(order, len(keys) - first)
    return ordered_map(partial(format_piece, *columns), pieces, threads)


@inline
def _write_log10(value: float, out: Array, at: int) -> int:
    return write_decimal(value if value > -np.inf else LOG10_ZERO, out, at)


@kernel
def _format_lines(
    speller: Speller, words: Array, log10s: Array, backoffs: Array, out: Array
) -> int:
    """`words` has an n-gram a column. `backoffs` is empty at the top order."""
    at = 0
    for row in range(len(log10s)):
        speller.prefetch_row(words, row + 8)
        at = _write_log10(min(log10s[row], 0), out, at)
        out[unsigned(at)] = _TAB
        at = speller.spell(words, row, out, at + 1)
        if len(backoffs):
            out[unsigned(at)] = _TAB
            at = _write_log10(backoffs[row], out, at + 1)
        out[unsigned(at)] = _LF
        at += 1
    return at
