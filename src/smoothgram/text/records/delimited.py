"""CSV and TSV as spreadsheets and scripts save them, through the `csv` module."""

import codecs
import csv
import io
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, filterfalse, islice
from typing import NamedTuple

import numpy as np

from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.threads import slices
from smoothgram.text import sources
from smoothgram.text.records.base import (
    DELIMITERS,
    BrokenRecord,
    Columns,
    InputFile,
    Parsed,
    Records,
    distinct_names,
    matching_fields,
    unclear_field,
)
from smoothgram.text.sources import MAX_LINE_BYTES, Block, encoding_fault, strings_block

_SAMPLED_ROWS, _LONG_CELL = 40, 1 << 13
_NO_DELIMITER = "\x1f"
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n', re.IGNORECASE)  # Excel's hint, on line 1
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"]++|"")*+)(?:"(?![^\t\r\n])|\Z)')
_BYTES_PER_CELL = 32  # the overhead of a cell, which limits the rows of a chunk


class CsvLayout(NamedTuple):
    delimiter: str
    header: list[str]  # the first row, whether or not it holds names
    lines_above: int  # how many lines precede the first record
    is_regular: bool  # whether most of the rows below are as long as the header


class CsvChunk(NamedTuple):
    rows: list[list[str]]
    lines: list[int]  # on which each row starts, counted from 1
    faults: dict[int, str]  # by line: why a row's quotes could not be read
    first_line: int = 0  # 1 in a file's first chunk, as a `Block` needs


class Delimited(Records):
    """A chunk's `records` are lists of cells. Empty rows and repeated headers are no records."""

    def __init__(self, source: InputFile, field: str | None, delimiters: str = DELIMITERS) -> None:
        super().__init__(source, field)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        self.has_header, self.has_mark = True, source.head.startswith(codecs.BOM_UTF8)
        self.is_quoted: bool | None = None  # a TSV file shows it at its first quote
        if layout := named_layout(source.sample, field, delimiters):
            found = matching_fields(layout.header, field)
        else:
            layout, found = likeliest_layout(source.sample, delimiters), []
            if str(field).isdecimal() and 1 <= int(str(field)) <= len(layout.header):
                layout, found = layout._replace(lines_above=0), [int(str(field)) - 1]
                self.has_header = False
        if len(found) != 1 and layout.header:
            raise SmoothgramError(
                f"{unclear_field(layout.header, field, source.name)}, or the column's number if "
                "the file has no header"
            )
        self.layout, self._column = layout, found[0] if found else 0
        self._width = len(layout.header) or 1
        if layout.delimiter != "\t":
            self.is_quoted = True

    def chunks(self, whole: bool = False) -> Iterator[CsvChunk]:
        is_first = True
        for rows, lines, faults, _ in self._chunks_from_the_top():
            above = bisect_right(lines, self.layout.lines_above)
            if above < len(rows):
                yield CsvChunk(rows[above:], lines[above:], faults, 1 if is_first else lines[0])
                is_first = False

    def _chunks_from_the_top(self) -> Iterator[CsvChunk]:
        # With one column, nothing says which delimiter its writer would have put in quotes.
        delimiter = self.layout.delimiter if self._width > 1 else _NO_DELIMITER
        max_lines = sources.BLOCK_BYTES // (_BYTES_PER_CELL * self._width) + 1
        blocks = self.source.blocks()
        for block in blocks:
            text = _decoded(block)
            if self.is_quoted is None and '"' in text:
                self.is_quoted = self._has_quoted_cells(text, block.first_line)
            if self.is_quoted:
                texts = chain([text], map(_decoded, blocks))
                yield from _quoted_chunks(texts, delimiter, block.first_line, max_lines)
                return
            lines = text.split("\n")[:-1]
            for run in slices(len(lines), max_lines):
                rows = [line.removesuffix("\r").split(delimiter) for line in lines[run]]
                first = block.first_line + run.start
                yield CsvChunk(rows, list(range(first, first + len(rows))), {})

    def _has_quoted_cells(self, text: str, first_line: int) -> bool:
        """Whether a TSV file's quotes wrap cells, as a spreadsheet's do, or belong to the text."""
        if '"' in _QUOTED_CELL.sub("", text):
            return False
        lines = text.split("\n")[max(0, self.layout.lines_above - first_line) : -1]
        tabs, cells = len(self.layout.header) - 1, _QUOTED_CELL.findall(text)
        if any(line.count("\t") != tabs for line in lines if line.strip()):
            return True
        if tabs and any("\n" in cell for cell in cells):  # though each line is a whole row
            return False
        names = self.layout.header if self.has_header else []
        return any(cell in names or not cell or re.search('[",\n\r]', cell) for cell in cells)

    def parse(self, chunk: CsvChunk) -> Parsed:
        header, width, column = self.layout.header, self._width, self._column
        names = ("", *header[column : column + 1])
        has_faults = bool(chunk.faults) or not _is_decoded(chain.from_iterable(chunk.rows))
        records, numbers, broken = [], [], []
        for line, cells in zip(chunk.lines, chunk.rows, strict=True):
            if (
                has_faults
                or len(cells) != width
                or cells[column] in names
                or cells[column].isspace()
            ):
                fault = chunk.faults.get(line, "")
                is_header = self.has_header and cells == header
                if not fault and width > 1 and (is_header or not "".join(cells).strip()):
                    continue
                if fault := self._fault_of(cells, fault):
                    record = self.layout.delimiter.join(cells).encode(errors="surrogateescape")
                    broken.append(BrokenRecord(f"{self.source.name}, line {line}", fault, record))
                    continue
                cells = [*cells, *[""] * width][:width]
            records.append(cells)
            numbers.append(line)
        block = replace(
            strings_block([cells[self._column] for cells in records]),
            source=self.source.name,
            first_line=chunk.first_line,
            record_numbers=np.array(numbers, np.int64),
        )
        return Parsed(block, records, broken)

    def columns(self, parsed: Parsed) -> Columns:
        """Every cell is a string. A column with neither a name nor a value is left out."""
        header = self.layout.header if self.has_header else [""] * self._width
        cells = ([row[at] for row in parsed.records] for at in range(self._width))
        return {
            name: column
            for name, given, column in zip(distinct_names(header), header, cells, strict=False)
            if given.strip() or any(column)
        }

    def _fault_of(self, cells: list[str], quoting_fault: str) -> str:
        """Why a row is broken, or "". It may lack cells after the text, or have empty extras."""
        if not _is_decoded(cells):
            return encoding_fault(self.source.encoding)
        if not quoting_fault and (any(cells[self._width :]) or 0 < len(cells) <= self._column):
            return f"the row has {len(cells)} cells, where the first has {self._width}"
        return quoting_fault


def named_layout(sample: str, field: str | None, delimiters: str) -> CsvLayout | None:
    """The likeliest layout whose header has the text's field."""
    named = [one for one in _layouts(sample, delimiters) if matching_fields(one.header, field)]
    return max(named, key=_likelihood, default=None)


def likeliest_layout(sample: str, delimiters: str) -> CsvLayout:
    nothing = CsvLayout(delimiters[0], [], 0, is_regular=False)
    return max(_layouts(sample, delimiters), key=_likelihood, default=nothing)


def _likelihood(layout: CsvLayout) -> tuple[bool, bool, int]:
    return layout.is_regular, len(layout.header) > 1, _filled(layout.header)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _layouts(sample: str, delimiters: str) -> Iterator[CsvLayout]:
    """Each row that could be the header: it fills more cells than any title above it."""
    declared = _DECLARED.match(sample)
    for delimiter in declared[1] if declared else delimiters:
        reader = csv.reader(io.StringIO(sample, "\n"), delimiter=delimiter)
        rows: list[tuple[list[str], int]] = []
        with suppress(csv.Error):
            for cells in islice(reader, int(bool(declared)), _SAMPLED_ROWS):
                rows.append((cells, reader.line_num))
        widest_title = 0
        for at, (cells, end) in enumerate(rows):
            if _filled(cells) > widest_title or _filled(cells) == widest_title == 1:
                below = [_fits(other, cells) for other, _ in rows[at + 1 :] if other]
                yield CsvLayout(delimiter, cells, end, 2 * sum(below) >= len(below) > 0)
                widest_title = _filled(cells)


def _fits(row: list[str], header: list[str]) -> bool:
    """A long cell may be where the sample was cut, in mid-row."""
    return len(row) == len(header) or (len(row) < len(header) and len(row[-1]) > _LONG_CELL)


def _decoded(block: Block) -> str:
    return sources.without_marks(block.data).decode(errors="surrogateescape")


def _is_decoded(cells: Iterable[str]) -> bool:
    """Whether `_decoded` met no invalid byte in them, for which it leaves a lone surrogate."""
    try:
        "".join(filterfalse(str.isascii, cells)).encode()
    except UnicodeEncodeError:
        return False
    return True


def _quoted_chunks(
    texts: Iterable[str], delimiter: str, first_line: int, max_lines: int
) -> Iterator[CsvChunk]:
    """A chunk has the rows that start on its lines. The last may go on into later texts."""
    batches = (io.StringIO(text, "\n").readlines() for text in texts)
    unread: list[str] = []

    def later_lines() -> Iterator[str]:
        for batch in batches:
            unread.extend(batch)
            yield from batch

    while unread or (unread := next(batches, [])):
        reader = csv.reader(chain(unread.copy(), later_lines()), delimiter=delimiter, strict=True)
        rows, lines, faults, end = [], [], {}, min(len(unread), max_lines)
        while (start := reader.line_num) < end:
            lines.append(first_line + start)
            try:
                rows.append(next(reader))
            except csv.Error as error:
                rows.append(["".join(unread[start : reader.line_num]).rstrip("\n")])
                faults[lines[-1]] = f"the row's quotes are not as CSV has them ({error})"
        yield CsvChunk(rows, lines, faults)
        del unread[:start]
        first_line += start
