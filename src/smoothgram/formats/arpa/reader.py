"""Read ARPA, as KenLM, SRILM, IRSTLM, MITLM, Sphinx, Kaldi, OpenGrm, HTK and VariKN write it."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import IO, TypeVar, cast

import numpy as np

from smoothgram.backoff.table import Table
from smoothgram.formats.arpa.header import after, not_a_model, parse_header
from smoothgram.formats.arpa.lines import ROUNDING_NOISE, Lines, parse_lines
from smoothgram.formats.arpa.unigrams import Unigrams, read_unigrams
from smoothgram.formats.arpa.writer import LOG10_ZERO, MISSING_UNKNOWN_LOG10
from smoothgram.formats.building import ListingBuilder, Placed
from smoothgram.formats.quirks import Quirk, layout_quirks, section_quirks
from smoothgram.formats.stored import ArpaOptions, StoredModel
from smoothgram.rows.keys import MAX_ROWS
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.messages import notice
from smoothgram.runtime.threads import ordered_map
from smoothgram.text import word_index
from smoothgram.text.file_reading import stream_blocks
from smoothgram.text.sources import Block
from smoothgram.text.vocabulary import Vocabulary, spelling
from smoothgram.text.word_index import BEGIN, END, UNKNOWN
from smoothgram.text.word_list import resolve_aliases

Result = TypeVar("Result")

_NOT_BLANK = re.compile(rb"\S[^\n]*")


class _WatchedStream:
    """Remembers whether the last line had its line end, which `stream_blocks` would supply."""

    def __init__(self, stream: IO[bytes], head: bytes, advance: Callable[[int], object]) -> None:
        self._stream, self._advance, self._last = stream, advance, head

    @property
    def ends_line(self) -> bool:
        return self._last.rstrip(b"\0")[-1:].isspace()  # UTF-16 has a NUL after it

    def read(self, size: int = -1) -> bytes:
        return self._seen(self._stream.read(size))

    def readline(self, size: int = -1) -> bytes:
        return self._seen(self._stream.readline(size))

    def _seen(self, data: bytes) -> bytes:
        self._advance(len(data))
        self._last = self._last[-4:] + data[-4:]
        return data


def read(
    stream: IO[bytes],
    head: bytes,
    name: str,
    advance: Callable[[int], object],
    options: ArpaOptions,
    threads: int,
) -> StoredModel:
    """`head` has been read from `stream` already. `advance` is told of the bytes that follow."""
    watched, as_kenlm = _WatchedStream(stream, head, advance), options.as_kenlm
    blocks = stream_blocks(cast(IO[bytes], watched), name, options.encoding, head)
    first = next(blocks, None)
    if first is None:
        raise not_a_model(name)
    header, rest = parse_header(first)
    sections = _Sections(rest, blocks, header.sizes, options)
    pieces = list(sections.read(1, lambda lines: lines, threads))
    unigrams = read_unigrams(pieces, header, options.unknown, as_kenlm)
    del pieces
    vocabulary, values = unigrams.vocabulary, unigrams.values
    if as_kenlm and not vocabulary.is_open:
        values[0, UNKNOWN] = MISSING_UNKNOWN_LOG10
    builder = ListingBuilder(vocabulary, values, name, header.sizes, threads, as_kenlm)

    def place(lines: Lines) -> Placed:
        return builder.place(_word_ids(lines, unigrams), lines.values)

    for order in range(2, len(header.sizes) + 1):
        builder.add_order(sections.read(order, place, threads))
    sections.finish()
    quirks = layout_quirks(first.data) | sections.quirks
    if Quirk.NO_END in quirks and not watched.ends_line:
        _refuse_cut_word(sections.last_block, vocabulary, len(header.sizes))
    listing = builder.finish(Quirk.INTERPOLATED in quirks)
    quirks |= builder.quirks
    if unigrams.repeated:
        quirks.add(Quirk.REPEATED)
        notice(f"{name} lists {unigrams.repeated} twice; one line counts, the same as in KenLM")
    if BEGIN in unigrams.aliases.values():
        quirks.add(Quirk.OTHER_MARKERS)
    if Quirk.MISSING_PREFIX not in quirks and _overflows_kenlm(listing.sizes, header.sizes):
        quirks.add(Quirk.MANY_MISSING)
    if header.recipe.boundaries and not (vocabulary.listed[BEGIN] and vocabulary.listed[END]):
        quirks.add(Quirk.NO_MARKERS)
    recipe = replace(header.recipe, boundaries=header.recipe.boundaries and vocabulary.has_markers)
    return StoredModel(Table(vocabulary, listing), recipe, {}, "arpa", quirks=frozenset(quirks))


def _refuse_cut_word(last: Block, vocabulary: Vocabulary, order: int) -> None:
    """A file that stops within its last line may have lost the end of a word: `then` is `the`."""
    word = last.data.rsplit(maxsplit=1)[-1]
    if order == 1 or (b"\n" + vocabulary.spellings.tobytes()).count(b"\n" + word) > 1:
        raise SmoothgramError(
            f"{last.source} may be cut off: it stops at {quoted(word)}, with no line end and no "
            "\\end\\; copy it again, or add them"
        )


def _overflows_kenlm(completed: list[int], listed: list[int]) -> bool:
    """Whether the missing suffixes would not fit in the tables that KenLM sizes by the header."""
    pairs = zip(completed[1:], listed[1:], strict=True)
    return any(rows >= max(size + 1, size * 3 // 2) for rows, size in pairs)


class _Sections:
    """Parses each section in turn, and checks its number of n-grams against the header."""

    def __init__(
        self, first: Block, blocks: Iterator[Block], sizes: list[int], options: ArpaOptions
    ) -> None:
        self._waiting, self._blocks = deque([first]), blocks
        self._name, self._sizes = first.source, sizes
        self._log10_zero = -np.inf if options.as_kenlm else LOG10_ZERO
        self._most_clamped = np.inf if options.clamp_positive else ROUNDING_NOISE
        self.last_block = first  # that held an n-gram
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
            lines = parse_lines(block, order, self._log10_zero, self._most_clamped)
            return lines, work(lines)

        rows = 0
        with closing(ordered_map(parse, feed(), threads)) as parsed:
            for lines, result in parsed:
                started.popleft()
                if not rows:
                    self.quirks |= section_quirks(lines.block.data, order, len(self._sizes))
                if lines.size:
                    self.last_block = lines.block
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
        if self._is_exhausted():  # every n-gram that the header promised is there
            self.quirks.add(Quirk.NO_END)
        else:
            self._skip("\\end\\", optional=False)
        while block := self._next():  # to the end, since an archive's checksum comes last
            if block.data.strip():
                self.quirks.add(Quirk.EPILOGUE)
        if self._clamped:
            self.quirks.add(Quirk.POSITIVE)
            notice(f"{self._name}: log-probabilities above 0 were read as 0: {self._clamped:,}")

    def _next(self) -> Block | None:
        return self._waiting.popleft() if self._waiting else next(self._blocks, None)

    def _is_exhausted(self) -> bool:
        while block := self._next():
            if _NOT_BLANK.search(block.data):
                self._waiting.appendleft(block)
                return False
        return True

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


def _word_ids(lines: Lines, unigrams: Unigrams) -> Array:
    spans, vocabulary = lines.words.spans, unigrams.vocabulary
    ids = word_index.look_up(vocabulary.index, spans)
    if unigrams.aliases:
        resolve_aliases(unigrams.aliases, spans, ids)
    unlisted = ids >= vocabulary.size
    for special in np.flatnonzero(np.logical_not(vocabulary.listed)):
        unlisted |= ids == special
    if unlisted.any():
        first = int(min(np.flatnonzero(unlisted), key=lambda span: spans.starts[span]))
        repeat = f", which list {unigrams.repeated} twice" if unigrams.repeated else ""
        raise SmoothgramError(
            f"{after(lines.block, spans.starts[first]).place(0)}: {quoted(spelling(spans, first))} "
            f"is not among the 1-grams{repeat}; the file is damaged, or the line lacks a word"
        )
    return lines.words.spread(ids)
