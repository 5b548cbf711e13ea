"""Write ARPA that the strictest readers accept.

Fields are separated by tabs, every line below the top order has a back-off, every prefix and
suffix is listed, and n-grams are sorted as the unigrams are.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO

import numpy as np

from smoothgram.backoff.columns import Columns
from smoothgram.backoff.listing import Listing
from smoothgram.backoff.plain import plain_values, require_plain
from smoothgram.formats.arpa.header import format_header
from smoothgram.formats.decimals import MAX_NUMBER_BYTES, write_decimal
from smoothgram.formats.ngram_text import NgramSpeller, Speller
from smoothgram.formats.stored import StoredModel
from smoothgram.jit.kernel import inline, kernel
from smoothgram.rows.keys import spell_out
from smoothgram.runtime.arrays import Array, unsigned
from smoothgram.runtime.messages import progress
from smoothgram.runtime.threads import ordered_map
from smoothgram.text.word_index import BEGIN, UNKNOWN

LOG10_ZERO = -99.0
MISSING_UNKNOWN_LOG10 = -100.0  # what KenLM gives <unk> where a file lacks it

_TAB, _LF = b"\t\n"


# Gives some rows' words, an n-gram a column, their log10s, and their back-offs if they have any.
_Fetch = Callable[[], tuple[Array, Array, Array]]


def write(
    stream: IO[bytes], model: StoredModel, threads: int, as_lmplz: bool = False, bare: bool = False
) -> None:
    """`as_lmplz` gives <s> log-probability 0, and records no padding. `bare` records no setting."""
    table, vocabulary = model.table, model.table.vocabulary
    require_plain(table, "written as ARPA")
    rows, speller = table.listed(threads), NgramSpeller(vocabulary)
    # Decoders refuse a file with no markers, so a model without them gets impossible ones.
    sizes = [vocabulary.size - (not vocabulary.is_open), *rows.sizes[1:]]
    recorded = replace(vocabulary, padded_size=0) if as_lmplz else vocabulary
    header = format_header(sizes, model.recipe, recorded)
    stream.write(header[header.rindex(b"\\data\\") :] if bare else header)

    def format_run(fetch: _Fetch) -> tuple[int, Array]:
        words, *values = fetch()
        log10s, backoffs = plain_values(table, len(words), words[0] == BEGIN, words[-1], *values)
        if len(words) == 1 and as_lmplz:
            log10s = np.where(words[0] == BEGIN, np.float32(0), log10s)
        if len(words) == 1 and words[0, 0] == UNKNOWN and not vocabulary.is_open:
            words, log10s, backoffs = words[:, 1:], log10s[1:], backoffs[1:]
        text = speller.buffer(words, 2 * MAX_NUMBER_BYTES)
        return len(log10s), text[: _format_lines(speller.speller, words, log10s, backoffs, text)]

    with progress("Writing", sum(sizes)) as advance:
        for order in range(1, len(sizes) + 1):
            stream.write(f"\n\\{order}-grams:\n".encode())
            for count, text in ordered_map(format_run, _runs(rows, order, speller), threads):
                stream.write(text.data)
                advance(count)
    stream.write(b"\n\\end\\\n")


def _runs(rows: Listing | Columns, order: int, speller: NgramSpeller) -> Iterator[_Fetch]:
    if isinstance(rows, Listing):
        keys, log10s, backoffs = rows.levels[order - 1]
        backoffs = log10s[:0] if backoffs is None else backoffs

        def fetch_listed(run: slice) -> tuple[Array, Array, Array]:
            return spell_out(rows.keys[: order - 1], keys[run]), log10s[run], backoffs[run]

        yield from (partial(fetch_listed, run) for run in speller.pieces(order, len(keys)))
        return
    columns = rows.orders[order - 1]

    def fetch(words: Array, first: int) -> tuple[Array, Array, Array]:
        run = slice(first, first + words.shape[1])
        return np.ascontiguousarray(words), columns.log10s[run], columns.backoffs[run]

    for run, words in rows.spelled(order):
        for own in speller.pieces(order, words.shape[1]):
            yield partial(fetch, words[:, own], run.start + own.start)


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
