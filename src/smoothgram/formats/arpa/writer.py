"""Write ARPA that the strictest readers accept.

Fields are separated by tabs, every line below the top order has a back-off, every prefix and
suffix is listed, and n-grams are sorted as the unigrams are.
"""

from dataclasses import replace
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.listing import NgramRows, WordReader
from smoothgram.backoff.plain import plain_values, require_plain
from smoothgram.formats.arpa.header import format_header
from smoothgram.formats.decimals import MAX_NUMBER_BYTES, write_decimal
from smoothgram.formats.ngram_text import NgramSpeller, Speller
from smoothgram.formats.stored import StoredModel
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, unsigned
from smoothgram.runtime.messages import progress
from smoothgram.runtime.output import Output, Runs
from smoothgram.text.word_index import BEGIN, UNKNOWN

LOG10_ZERO = -99.0
MISSING_UNKNOWN_LOG10 = -100.0  # what KenLM gives <unk> where a file lacks it

_TAB, _LF = b"\t\n"


def write(
    stream: IO[bytes], model: StoredModel, threads: int, as_lmplz: bool = False, bare: bool = False
) -> None:
    """`as_lmplz` gives <s> log-probability 0, and records no padding. `bare` records no setting."""
    table, vocabulary = model.table, model.table.vocabulary
    require_plain(table, "written as ARPA")
    ngrams, speller = table.listed(threads), NgramSpeller(vocabulary)
    # Decoders refuse a file with no markers, so a model without them gets impossible ones.
    sizes = [vocabulary.size - (not vocabulary.is_open), *ngrams.sizes[1:]]
    recorded = replace(vocabulary, padded_size=0) if as_lmplz else vocabulary
    header = format_header(sizes, model.recipe, recorded)
    lines = _Lines(
        ngrams, ngrams.word_reader(threads), speller, table.fallback, vocabulary.is_open, as_lmplz
    )
    with Output(stream, threads) as output, progress("Writing", sum(ngrams.sizes)) as advance:
        output.write(header[header.rindex(b"\\data\\") :] if bare else header)
        for order, size in enumerate(ngrams.sizes, 1):
            output.write(f"\n\\{order}-grams:\n".encode())
            runs = Runs(partial(lines.text, order), speller.pieces(order, size))
            output.write_runs(runs, lambda rows, _: advance(rows.stop - rows.start))
        output.write(b"\n\\end\\\n")


class _Lines(NamedTuple):
    """All that it takes to write any run of rows."""

    ngrams: NgramRows
    words_of: WordReader
    speller: NgramSpeller
    fallback: Fallback
    lists_unknown: bool
    as_lmplz: bool

    def text(self, order: int, rows: slice) -> Array:
        words, values = self.words_of(order, rows), self.ngrams.values(order, rows)
        orders_above, is_initial = len(self.ngrams.sizes) - order, words[0] == BEGIN
        log10s, backoffs = plain_values(self.fallback, orders_above, is_initial, words[-1], *values)
        if order == 1 and self.as_lmplz:
            log10s = np.where(is_initial, np.float32(0), log10s)
        if order == 1 and words[0, 0] == UNKNOWN and not self.lists_unknown:
            words, log10s, backoffs = words[:, 1:], log10s[1:], backoffs[1:]
        text = self.speller.buffer(words, 2 * MAX_NUMBER_BYTES)
        return text[: _format_lines(self.speller.speller, words, log10s, backoffs, text)]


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
