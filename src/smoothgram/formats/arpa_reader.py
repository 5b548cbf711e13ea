"""Read ARPA, as KenLM, SRILM, IRSTLM, MITLM, Sphinx, Kaldi and OpenGrm write it."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

import numpy as np

from smoothgram.backoff.table import Table
from smoothgram.formats.arpa_header import after, not_a_model, parse_header
from smoothgram.formats.arpa_lines import Lines, parse_lines
from smoothgram.formats.arpa_unigrams import read_unigrams
from smoothgram.formats.arpa_writer import LOG10_ZERO, MISSING_UNKNOWN_LOG10
from smoothgram.formats.building import ListingBuilder, Placed
from smoothgram.formats.quirks import Quirk, layout_quirks, section_quirks
from smoothgram.formats.stored import StoredModel
from smoothgram.rows.keys import MAX_ROWS
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.messages import notice
from smoothgram.runtime.threads import ordered_map
from smoothgram.text import word_index
from smoothgram.text.sources import Block
from smoothgram.text.vocabulary import Vocabulary, spelling
from smoothgram.text.word_index import BEGIN, END, UNKNOWN

Result = TypeVar("Result")

_NOT_BLANK = re.compile(rb"\S[^\n]*")


def read(
    blocks: Iterator[Block], name: str, unknown: str | None, as_kenlm: bool, threads: int
) -> StoredModel:
    """`unknown` is the unknown word's spelling, if the user gave one.

    `as_kenlm` takes -99 for the number that it is, and gives a missing `<unk>` -100.
    """
    first = next(blocks, None)
    if first is None:
        raise not_a_model(name)
    header, rest = parse_header(first)
    sections = _Sections(rest, blocks, header.sizes, -np.inf if as_kenlm else LOG10_ZERO)
    pieces = list(sections.read(1, lambda lines: lines, threads))
    vocabulary, unigrams = read_unigrams(pieces, header, unknown)
    del pieces
    if as_kenlm and not vocabulary.is_open:
        unigrams[0, UNKNOWN] = MISSING_UNKNOWN_LOG10
    builder = ListingBuilder(vocabulary, unigrams, name, header.sizes, threads)

    def place(lines: Lines) -> Placed:
        return builder.place(_word_ids(lines, vocabulary), lines.values)

    for order in range(2, len(header.sizes) + 1):
        builder.add_order(sections.read(order, place, threads))
    sections.finish()
    listing = builder.finish()
    quirks = layout_quirks(first.data) | sections.quirks | builder.quirks
    if Quirk.MISSING_PREFIX not in quirks and _overflows_kenlm(listing.sizes, header.sizes):
        quirks.add(Quirk.MANY_MISSING)
    if header.recipe.boundaries and not (vocabulary.listed[BEGIN] and vocabulary.listed[END]):
        quirks.add(Quirk.NO_MARKERS)
    recipe = replace(header.recipe, boundaries=header.recipe.boundaries and vocabulary.has_markers)
    return StoredModel(Table(vocabulary, listing), recipe, {}, "arpa", quirks=frozenset(quirks))


def _overflows_kenlm(completed: list[int], listed: list[int]) -> bool:
    """Whether the missing suffixes would not fit in the tables that KenLM sizes by the header."""
    pairs = zip(completed[1:], listed[1:], strict=True)
    return any(rows >= max(size + 1, size * 3 // 2) for rows, size in pairs)


class _Sections:
    """Hands out the blocks of each section in turn, and holds them to the header."""

    def __init__(
        self, first: Block, blocks: Iterator[Block], sizes: list[int], log10_zero: float
    ) -> None:
        self._waiting, self._blocks = deque([first]), blocks
        self._name, self._sizes, self._log10_zero = first.source, sizes, log10_zero
        self._clamped = 0
        self.quirks: set[Quirk] = set()

    def read(self, order: int, work: Callable[[Lines], Result], threads: int) -> Iterator[Result]:
        expected = self._sizes[order - 1]
        if not self._skip(f"\\{order}-grams:", optional=not expected):
            return
        started: deque[Block] = deque()

        def feed() -> Iterator[Block]:
            while block := self._next():
                started.append(block)
                yield block

        def parse(block: Block) -> tuple[Lines, Result]:
            lines = parse_lines(block, order, self._log10_zero)
            return lines, work(lines)

        rows = 0
        with closing(ordered_map(parse, feed(), threads)) as parsed:
            for lines, result in parsed:
                started.popleft()
                if not rows:
                    self.quirks |= section_quirks(lines.block.data, order, len(self._sizes))
                yield result
                rows, self._clamped = rows + lines.size, self._clamped + lines.clamped
                if rows > MAX_ROWS:
                    raise SmoothgramError(f"{self._name}: past the limit of 2^31 n-grams an order")
                if lines.section_end is not None:
                    # Blocks that were started ahead belong to the next section.
                    self._waiting.extendleft(
                        reversed([after(lines.block, lines.section_end), *started])
                    )
                    break
        if rows != expected:
            raise SmoothgramError(
                f"{self._name}: the header promises {expected:,} {order}-grams, but there are "
                f"{rows:,}; the file is cut off or edited, so copy it again or mend the header"
            )

    def finish(self) -> None:
        self._skip("\\end\\", optional=False)
        while block := self._next():  # to the end, since an archive's checksum comes last
            if block.data.strip():
                self.quirks.add(Quirk.EPILOGUE)
        if self._clamped:
            self.quirks.add(Quirk.POSITIVE)
            notice(
                f"{self._name}: log-probabilities just above 0 were read as 0: {self._clamped:,}"
            )

    def _next(self) -> Block | None:
        return self._waiting.popleft() if self._waiting else next(self._blocks, None)

    def _skip(self, heading: str, optional: bool) -> bool:
        while block := self._next():
            if line := _NOT_BLANK.search(block.data):
                found = line[0].rstrip() == heading.encode()
                if not found and not optional:
                    place = after(block, line.start()).place(0)
                    raise SmoothgramError(f"{place}: expected {heading}, not {quoted(line[0])}")
                self._waiting.appendleft(after(block, line.end()) if found else block)
                return found
        raise SmoothgramError(f"{self._name} is cut off: it ends before {heading}; copy it again")


def _word_ids(lines: Lines, vocabulary: Vocabulary) -> Array:
    spans = lines.words.spans
    ids = word_index.look_up(vocabulary.index, spans)
    unlisted = ids >= vocabulary.size
    for special in np.flatnonzero(np.logical_not(vocabulary.listed)):
        unlisted |= ids == special
    if unlisted.any():
        first = int(min(np.flatnonzero(unlisted), key=lambda span: spans.starts[span]))
        raise SmoothgramError(
            f"{after(lines.block, spans.starts[first]).place(0)}: {quoted(spelling(spans, first))} "
            "is not among the 1-grams; the file is damaged, or the line lacks a word"
        )
    return lines.words.spread(ids)
