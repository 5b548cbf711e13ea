"""SRILM's count files: a line is an n-gram, a tab and its count. Repeated lines add up."""

from dataclasses import replace
from functools import partial
from typing import IO

import numpy as np

from smoothgram.counts.merging import MAX_TOTAL, CountMerger, Piece
from smoothgram.counts.table import Counts
from smoothgram.formats.decimals import MAX_NUMBER_BYTES, read_decimal, read_integer, write_integer
from smoothgram.formats.ngram_text import NgramSpeller, Speller
from smoothgram.rows.keys import MAX_ORDER, spell_out
from smoothgram.runtime.arrays import Array, signed
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.files import FileName, display_name
from smoothgram.runtime.jit import kernel
from smoothgram.runtime.messages import progress
from smoothgram.runtime.threads import ordered_map
from smoothgram.text.sources import Block, checked, file_blocks
from smoothgram.text.splitting import Spans, split
from smoothgram.text.vocabulary import DEFAULT_UNKNOWN
from smoothgram.text.word_index import BEGIN, END

_TAB, _LF = b"\t\n"


def write(stream: IO[bytes], counts: Counts, threads: int) -> None:
    speller, keys = NgramSpeller(counts.vocabulary), [rows.keys for rows in counts.orders]

    def format_piece(below: int, run: slice) -> tuple[int, Array]:
        words = spell_out(keys[:below], keys[below][run])
        text = speller.buffer(words, MAX_NUMBER_BYTES)
        size = _format_lines(speller.speller, words, counts.orders[below].counts[run], text)
        return words.shape[1], text[:size]

    with progress("Writing", sum(map(len, keys))) as advance:
        for below, own in enumerate(keys):
            pieces = speller.pieces(below + 1, len(own))
            for rows, text in ordered_map(partial(format_piece, below), pieces, threads):
                stream.write(text.data)
                advance(rows)


def read(path: FileName, merger: CountMerger, encoding: str, threads: int) -> None:
    with progress("Reading counts") as advance:
        for pieces in ordered_map(partial(_parse, merger), file_blocks(path, encoding), threads):
            for piece in pieces:
                merger.add(piece, display_name(path))
            advance(1)


def _parse(merger: CountMerger, block: Block) -> list[Piece]:
    block = checked(block)[0]
    fields = split(merger.recipe.apply(replace(block, tokenized=True), DEFAULT_UNKNOWN))
    line_ends = np.flatnonzero(fields.text[fields.starts] == _LF)
    lengths = np.diff(line_ends, prepend=-1) - 2  # -1 for a blank line
    counts = np.zeros(len(line_ends), np.int64)
    _read_counts(fields, line_ends, lengths, counts)

    def refuse(lines: Array, cause: str) -> None:
        if len(lines):
            line = quoted(block.data.split(b"\n")[lines[0]].strip())
            raise SmoothgramError(f"{block.place(int(lines[0]))}: {line} {cause}")

    refuse(np.flatnonzero(counts < 0), "is not words and a whole count; is this a count file?")
    refuse(np.flatnonzero(lengths > MAX_ORDER), f"is past the limit of {MAX_ORDER} words")
    pieces = []
    for length in np.unique(lengths[(counts > 0) & (lengths <= merger.most_words)]).tolist():
        lines = np.flatnonzero((lengths == length) & (counts > 0))
        places = (line_ends[lines] + np.arange(-length - 1, -1)[:, None]).ravel()
        ids = merger.collector.ids(Spans(fields.text, fields.starts[places], fields.ends[places]))
        words = ids.reshape(length, -1)
        misplaced = (words[1:] == BEGIN).any(axis=0) | (words[:-1] == END).any(axis=0)
        refuse(lines[misplaced], "has <s> or </s> inside it; count with one of each a sentence")
        pieces.append(Piece(words, counts[lines]))
    return pieces


@kernel
def _read_counts(fields: Spans, line_ends: Array, lengths: Array, counts: Array) -> None:
    """Each line's last field, or -1 if that is no count or is all there is."""
    for line in range(len(line_ends)):
        if lengths[line] >= 0:
            field = line_ends[line] - 1
            start, end = signed(fields.starts[field]), signed(fields.ends[field])
            count, stop = read_integer(fields.text, start, end)
            if stop < end:  # scripts write 3.0, or 3e+06
                value = read_decimal(fields.text[start:end])
                count = int(value) if 0 <= value < MAX_TOTAL else -1
                count = count if count == value else -1
            counts[line] = count if lengths[line] else -1


@kernel
def _format_lines(speller: Speller, words: Array, counts: Array, out: Array) -> int:
    at = 0
    for row in range(len(counts)):
        speller.prefetch_row(words, row + 8)
        if counts[row]:
            at = speller.spell(words, row, out, at)
            out[at] = _TAB
            at = write_integer(signed(counts[row]), out, at + 1)
            out[at] = _LF
            at += 1
    return at
