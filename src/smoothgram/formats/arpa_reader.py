"""Read ARPA, as KenLM, SRILM, IRSTLM, MITLM, Sphinx, Kaldi and OpenGrm write it."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

import numpy as np

from smoothgram.backoff.closure import Orphans, complete
from smoothgram.backoff.listing import Level, Listing
from smoothgram.backoff.table import Table
from smoothgram.formats.arpa_header import USUAL_UNKNOWNS, Header, after, not_a_model, parse_header
from smoothgram.formats.arpa_lines import Lines, parse_lines
from smoothgram.formats.arpa_writer import LOG10_ZERO
from smoothgram.formats.quirks import Quirk, layout_quirks
from smoothgram.formats.stored import StoredModel
from smoothgram.rows.index import ABSENT, RowIndex, find_ngrams, link_suffixes
from smoothgram.rows.keys import MAX_ROWS, make_keys, spell_out
from smoothgram.rows.sorting import sort_rows
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.messages import notice
from smoothgram.runtime.threads import ordered_map
from smoothgram.text import word_index
from smoothgram.text.collector import WordCollector
from smoothgram.text.selection import check_unknown
from smoothgram.text.sources import Block
from smoothgram.text.vocabulary import Vocabulary, arrange, spelling, word_spans
from smoothgram.text.word_index import BEGIN, END, SPECIAL_WORDS, UNKNOWN

Result = TypeVar("Result")

_NOT_BLANK = re.compile(rb"\S[^\n]*")


def read(
    blocks: Iterator[Block], name: str, unknown: str | None, keep_minus_99: bool, threads: int
) -> StoredModel:
    """`unknown` is the unknown word's spelling, if the user gave one."""
    first = next(blocks, None)
    if first is None:
        raise not_a_model(name)
    header, rest = parse_header(first)
    sections = _Sections(rest, blocks, header.sizes, -np.inf if keep_minus_99 else LOG10_ZERO)
    vocabulary, unigrams = _read_unigrams(sections, header, unknown, threads)
    builder = _Builder(vocabulary, unigrams, name, len(header.sizes), threads)
    for order in range(2, len(header.sizes) + 1):
        builder.add_order(sections.read(order, builder.resolve, threads))
    sections.finish()
    listing = builder.finish()
    quirks = layout_quirks(first.data) | sections.quirks | builder.quirks
    if (
        Quirk.MISSING_PREFIX not in quirks
        and any(
            rows >= max(size + 1, size * 3 // 2)  # KenLM's tables have no more room
            for rows, size in zip(listing.sizes[1:], header.sizes[1:], strict=True)
        )
    ):
        quirks.add(Quirk.MANY_MISSING)
    if header.recipe.boundaries and not (vocabulary.listed[BEGIN] and vocabulary.listed[END]):
        quirks.add(Quirk.NO_MARKERS)
    recipe = replace(header.recipe, boundaries=header.recipe.boundaries and vocabulary.has_markers)
    return StoredModel(Table(vocabulary, listing), recipe, {}, "arpa", quirks=frozenset(quirks))


class _Sections:
    """Hands out the blocks of each section in turn, and holds them to the header."""

    def __init__(
        self, first: Block, blocks: Iterator[Block], sizes: list[int], log10_zero: float
    ) -> None:
        self._waiting, self._blocks = deque([first]), blocks
        self._name, self._sizes, self._log10_zero = first.source, sizes, log10_zero
        self._clamped = 0
        self.quirks: set[Quirk] = set()

    def read(self, order: int, work: Callable[[Lines], Result], threads: int) -> list[Result]:
        expected = self._sizes[order - 1]
        if not self._skip(f"\\{order}-grams:", optional=not expected):
            return []
        started: deque[Block] = deque()

        def feed() -> Iterator[Block]:
            while block := self._next():
                started.append(block)
                yield block

        def parse(block: Block) -> tuple[Lines, Result]:
            lines = parse_lines(block, order, self._log10_zero)
            return lines, work(lines)

        results, rows = [], 0
        with closing(ordered_map(parse, feed(), threads)) as parsed:
            for lines, result in parsed:
                started.popleft()
                results.append(result)
                rows, self._clamped = rows + len(lines.values), self._clamped + lines.clamped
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
        return results

    def finish(self) -> None:
        self._skip("\\end\\", optional=False)
        for _ in self._blocks:  # an archive's checksum comes last
            pass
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


def _read_unigrams(
    sections: _Sections, header: Header, unknown: str | None, threads: int
) -> tuple[Vocabulary, Array]:
    """The vocabulary, and a row of values for each id."""
    pieces = sections.read(1, lambda lines: lines, threads)
    unknown = unknown or header.unknown or _usual_unknown(pieces)
    check_unknown(unknown)
    collector = WordCollector(unknown)
    arrivals = np.concatenate([collector.ids(lines.words[0]) for lines in pieces])
    vocabulary, ids = arrange(collector.words())
    ids, name = ids[arrivals], pieces[0].block.source
    times = np.bincount(ids, minlength=vocabulary.size)
    if times.max() > 1:
        raise _listed_twice(name, vocabulary, [int(times.argmax())])
    values = np.tile(np.array([-np.inf, 0], np.float32), (vocabulary.size, 1))
    values[ids] = np.concatenate([lines.values for lines in pieces])
    listed = times[:SPECIAL_WORDS] > 0
    if not header.recipe.boundaries and (values[[BEGIN, END], 0] <= LOG10_ZERO).all():
        listed[[BEGIN, END]] = False
    if not listed[UNKNOWN] and unknown != USUAL_UNKNOWNS[0] and unknown != header.unknown:
        raise SmoothgramError(f"{name} does not list {quoted(unknown)}; check --unk")
    if listed[BEGIN] and not listed[END]:
        notice(f"{name} has no </s>, so no sentence can end; pass --no-boundaries to score with it")
    try:
        vocabulary.spellings.tobytes().decode()
    except UnicodeDecodeError:
        notice(
            f"{name} has words that are not UTF-8, which no text will match; if the file is in "
            "another encoding, run `smoothgram convert --encoding`"
        )
    return replace(
        vocabulary, listed=tuple(listed.tolist()), padded_size=header.padded_size
    ), values


def _usual_unknown(pieces: list[Lines]) -> str:
    index = word_index.empty_index(len(USUAL_UNKNOWNS) * 8)
    word_index.add_words(index, word_spans(USUAL_UNKNOWNS), np.arange(2, dtype=np.uint32))
    first = min(word_index.look_up(index, lines.words[0]).min(initial=2) for lines in pieces)
    return USUAL_UNKNOWNS[first % 2]


def _listed_twice(name: str, vocabulary: Vocabulary, words: list[int]) -> SmoothgramError:
    ngram = b" ".join(spelling(vocabulary.spans, word) for word in words)
    return SmoothgramError(f"{name} lists {quoted(ngram)} twice; remove one of the lines")


class _Builder:
    """Sorts each order into rows. It can find the rows of the orders that it has."""

    def __init__(
        self, vocabulary: Vocabulary, unigrams: Array, name: str, top: int, threads: int
    ) -> None:
        self._vocabulary, self._name, self._top, self._threads = vocabulary, name, top, threads
        self._known = np.append(vocabulary.listed_mask(), False)
        self._levels: list[Level] = []
        self._indexes: list[RowIndex] = []
        self._orphans: list[Orphans] = []
        self._suffixes: Array | None = None
        self.quirks: set[Quirk] = set()
        self._append(np.arange(vocabulary.size), unigrams)

    def resolve(self, lines: Lines) -> tuple[Array, Array, Orphans | None]:
        """The keys and values of the lines, less those whose prefix is missing."""
        words = np.empty((len(lines.words), len(lines.values)), np.uint32)
        for spans, ids in zip(lines.words, words, strict=True):
            word_index.look_up(self._vocabulary.index, spans, ids)
        if words.size and (
            words.max() >= self._vocabulary.size or not all(self._vocabulary.listed)
        ):
            self._refuse_unlisted(lines, words)
        prefixes = find_ngrams(self._indexes, words[:-1])
        keys, values = make_keys(prefixes, words[-1]), lines.values.view(np.int64).reshape(-1)
        if prefixes.min(initial=0) != ABSENT:
            return keys, values.copy(), None
        lost = prefixes == ABSENT
        return keys[~lost], values[~lost], Orphans(words[:, lost], *lines.values[lost].T)

    def _refuse_unlisted(self, lines: Lines, words: Array) -> None:
        unlisted = np.argwhere(~self._known.take(words.T, mode="clip"))
        if len(unlisted):
            row, place = unlisted[0].tolist()
            raise SmoothgramError(
                f"{lines.place_of(row)}: {quoted(spelling(lines.words[place], row))} is not among "
                "the 1-grams; the file is damaged, or the line lacks a word"
            )

    def add_order(self, pieces: list[tuple[Array, Array, Orphans | None]]) -> None:
        if orphans := [piece[2] for piece in pieces if piece[2]]:
            joined = Orphans(*(np.concatenate(c, axis=-1) for c in zip(*orphans, strict=True)))
            distinct, times = np.unique(joined.words, axis=1, return_counts=True)
            if times.max() > 1:
                raise _listed_twice(
                    self._name, self._vocabulary, distinct[:, times.argmax()].tolist()
                )
            self._orphans.append(joined)
            self.quirks.add(Quirk.MISSING_PREFIX)
        contexts = len(self._levels[-1].keys)
        keys, values = sort_rows([piece[:2] for piece in pieces], contexts, self._threads)
        pieces.clear()
        if len(twice := keys[1:][keys[1:] == keys[:-1]]):
            words = spell_out([level.keys for level in self._levels], twice[:1])
            raise _listed_twice(self._name, self._vocabulary, words[:, 0].tolist())
        self._append(keys, values.view(np.float32).reshape(-1, 2))
        if self._is_complete:
            lower = self._indexes[-1] if self._indexes else None
            self._suffixes = link_suffixes(keys, self._suffixes, lower, self._threads)
            if self._suffixes.min(initial=0) == ABSENT:
                self.quirks.add(Quirk.MISSING_SUFFIX)
        if len(self._levels) < self._top:
            self._indexes.append(RowIndex(keys, self._vocabulary.size, self._threads))

    def _append(self, keys: Array, values: Array) -> None:
        is_top = len(self._levels) + 1 == self._top
        if is_top and values[:, 1].any():
            self.quirks.add(Quirk.TOP_BACKOFF)
            notice(f"{self._name}: back-off weights on the top order have no use, and are ignored")
        self._levels.append(
            Level(keys, values[:, 0].copy(), None if is_top else values[:, 1].copy())
        )

    @property
    def _is_complete(self) -> bool:
        return not self.quirks & {Quirk.MISSING_PREFIX, Quirk.MISSING_SUFFIX}

    def finish(self) -> Listing:
        self._indexes.clear()
        if self._is_complete:
            return Listing(self._levels)
        return complete(self._levels, self._orphans, self._threads)
