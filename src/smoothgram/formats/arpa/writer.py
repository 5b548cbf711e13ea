"""Write ARPA that the strictest readers accept.

Fields are separated by tabs, every line below the top order has a back-off, every prefix and
suffix is listed, and n-grams are sorted as the unigrams are.
"""

from dataclasses import replace
from functools import partial
from typing import IO

import numpy as np

from smoothgram.backoff.listing import SpelledRun
from smoothgram.backoff.plain import plain_values, require_plain
from smoothgram.formats.arpa.header import format_header
from smoothgram.formats.decimals import MAX_NUMBER_BYTES, write_decimal
from smoothgram.formats.ngram_text import NgramSpeller, Speller
from smoothgram.formats.stored import StoredModel
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, unsigned
from smoothgram.runtime.messages import progress
from smoothgram.runtime.threads import ordered_map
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
    stream.write(header[header.rindex(b"\\data\\") :] if bare else header)

    def format_run(run: SpelledRun) -> tuple[int, Array]:
        rows, spell = run
        words = spell()
        values = ngrams.values(len(words), rows)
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
            runs = ngrams.spelled(order, partial(speller.pieces, order))
            for count, text in ordered_map(format_run, runs, threads):
                stream.write(text.data)
                advance(count)
    stream.write(b"\n\\end\\\n")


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
