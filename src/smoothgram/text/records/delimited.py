"""CSV and TSV as spreadsheets and scripts save them, through the `csv` module."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from smoothgram.runtime.errors import SmoothgramError
from smoothgram.text import sources
from smoothgram.text.records.base import (
    DELIMITERS,
    Broken,
    Parsed,
    Records,
    Source,
    matching_fields,
    unclear_field,
)
from smoothgram.text.sources import MAX_LINE_BYTES, Block, encoding_fault, strings_block

_SAMPLED_ROWS, _LONG_CELL = 40, 1 << 13
_NO_DELIMITER = "\x1f"
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n', re.IGNORECASE)  # Excel's hint, on line 1
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"]++|"")*+)(?:"(?![^\t\r\n])|\Z)')
_UNDECODABLE = re.compile("[\udc80-\udcff]")


class Layout(NamedTuple):
    delimiter: str
    header: list[str]  # the first row, whether or not it holds names
    lines_above: int  # the first record
    is_regular: bool  # whether most of the rows below are as long as the header


class Row(NamedTuple):
    line: int  # where it starts, counted from 1
    cells: list[str]
    fault: str = ""


class Rows(NamedTuple):
    rows: list[Row]
    first_line: int


class Delimited(Records):
    """A chunk's `records` are lists of cells. Empty rows and repeated headers are no records."""

    def __init__(self, source: Source, field: str | None, delimiters: str = DELIMITERS) -> None:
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
        if layout.delimiter != "\t":
            self.is_quoted = True

    def chunks(self, whole: bool = False) -> Iterator[Rows]:
        rows: list[Row] = []
        first_line, size = 1, 0
        for row in self._rows():
            if row.line > self.layout.lines_above:
                rows.append(row)
                size += 32 * len(row.cells) + sum(map(len, row.cells)) + 1
            if size >= sources.BLOCK_BYTES:
                yield Rows(rows, first_line)
                rows, first_line, size = [], row.line + 1, 0
        if rows:
            yield Rows(rows, first_line)

    def _rows(self) -> Iterator[Row]:
        # With one column, nothing says which delimiter its writer would have put in quotes.
        delimiter = self.layout.delimiter if len(self.layout.header) > 1 else _NO_DELIMITER
        blocks = self.source.blocks()
        for block in blocks:
            text = _decoded(block)
            if self.is_quoted is None and '"' in text:
                self.is_quoted = self._has_quoted_cells(text, block.first_line)
            if self.is_quoted:
                texts = chain([text], map(_decoded, blocks))
                yield from _quoted_rows(texts, delimiter, block.first_line)
                return
            for number, line in enumerate(text.split("\n")[:-1], block.first_line):
                yield Row(number, line.removesuffix("\r").split(delimiter))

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

    def parse(self, chunk: Rows) -> Parsed:
        header, width = self.layout.header, len(self.layout.header)
        records, numbers, broken = [], [], []
        for line, cells, fault in chunk.rows:
            together = "".join(cells)
            is_header = self.has_header and cells == header
            if not fault and width > 1 and (is_header or not together.strip()):
                continue
            if not together.isascii() and _UNDECODABLE.search(together):
                fault = encoding_fault(self.source.encoding)
            elif len(cells) != width and not fault:
                if any(cells[width:]) or 0 < len(cells) <= self._column:
                    fault = f"the row has {len(cells)} cells, where the first has {width}"
                else:
                    cells = [*cells, *[""] * width][:width]
            if fault:
                record = self.layout.delimiter.join(cells).encode(errors="surrogateescape")
                broken.append(Broken(f"{self.source.name}, line {line}", fault, record))
            else:
                records.append(cells)
                numbers.append(line)
        block = replace(
            strings_block([cells[self._column] for cells in records]),
            source=self.source.name,
            first_line=chunk.first_line,
            record_numbers=np.array(numbers, np.int64),
        )
        return Parsed(block, records, broken)


def named_layout(sample: str, field: str | None, delimiters: str) -> Layout | None:
    """The likeliest layout whose header has the text's field."""
    named = [one for one in _layouts(sample, delimiters) if matching_fields(one.header, field)]
    return max(named, key=_likelihood, default=None)


def likeliest_layout(sample: str, delimiters: str) -> Layout:
    nothing = Layout(delimiters[0], [], 0, is_regular=False)
    return max(_layouts(sample, delimiters), key=_likelihood, default=nothing)


def _likelihood(layout: Layout) -> tuple[bool, bool, int]:
    return layout.is_regular, len(layout.header) > 1, _filled(layout.header)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _layouts(sample: str, delimiters: str) -> Iterator[Layout]:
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
                yield Layout(delimiter, cells, end, 2 * sum(below) >= len(below) > 0)
                widest_title = _filled(cells)


def _fits(row: list[str], header: list[str]) -> bool:
    """A long cell may be where the sample was cut, in mid-row."""
    return len(row) == len(header) or (len(row) < len(header) and len(row[-1]) > _LONG_CELL)


def _decoded(block: Block) -> str:
    return sources.without_marks(block.data).decode(errors="surrogateescape")


def _quoted_rows(texts: Iterable[str], delimiter: str, first_line: int) -> Iterator[Row]:
    taken: list[str] = []  # the lines of the row in hand

    def lines() -> Iterator[str]:
        for text in texts:
            for line in io.StringIO(text, "\n"):
                taken.append(line)
                yield line

    reader = csv.reader(lines(), delimiter=delimiter, strict=True)
    while True:
        line = first_line + reader.line_num
        taken.clear()
        try:
            yield Row(line, next(reader))
        except StopIteration:
            return
        except csv.Error as error:
            fault = f"the row's quotes are not as CSV has them ({error})"
            yield Row(line, ["".join(taken).rstrip("\n")], fault)
