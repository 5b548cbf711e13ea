"""The one reader of corpora: files, folders, tables and iterables become blocks of documents."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from operator import length_hint
from pathlib import Path
from typing import Any

from smoothgram.runtime.errors import SmoothgramError, option, quoted
from smoothgram.runtime.files import plain_size, plain_suffix
from smoothgram.runtime.messages import progress
from smoothgram.runtime.threads import ordered_map
from smoothgram.text import sources
from smoothgram.text.file_parts import FilePart, range_blocks
from smoothgram.text.paragraphs import running_text
from smoothgram.text.records import tables
from smoothgram.text.records.base import Parsed, Records
from smoothgram.text.records.folders import files_under
from smoothgram.text.records.opening import RECORD_SUFFIXES, records_in
from smoothgram.text.records.plain import PlainText
from smoothgram.text.sources import Block, Corpus, join_tokens, strings_block

_MOST_ITEMS_A_BLOCK = 1 << 15
_SAMPLE_ITEMS = 64
_BYTES_A_UNIT = 4  # a guess, for a character or a token


def read_blocks(
    corpus: Corpus,
    encoding: str = "utf-8",
    doing: str = "Reading",
    field: str | None = None,
    threads: int = 1,
    skip_broken: bool = False,
    cuts_lines: bool = False,
    as_prose: bool = False,
) -> Iterator[Block]:
    """The corpus in one pass. A `str` is a file or a folder, but within an iterable a document.

    With `cuts_lines`, a very long line of a plain file comes in several blocks.
    With `as_prose`, a plain file is running text, and not a document on each line.
    """
    reader = _CorpusReader(encoding, field, threads, skip_broken, cuts_lines, as_prose)
    if isinstance(corpus, FilePart):
        yield from reader.part_blocks(corpus)
        return
    items = _items(corpus, field)
    with progress(doing, _size(items)) as advance:
        for block in reader.blocks(items):
            yield block
            advance(len(block.data))


def item_blocks(items: Iterable[Any]) -> Iterator[Block]:
    """The blocks of strings and of token lists that do not change, with no progress shown."""
    return _CorpusReader().blocks(items)


def whole_records(path: Path, field: str | None, encoding: str) -> Iterator[tuple[Records, Parsed]]:
    """Each chunk of a file or a folder, with all its fields, and the format that parsed it."""
    reader = _CorpusReader(encoding, field)
    for file in _files_at(path):
        records = records_in(file, field, encoding)
        for parsed in map(records.parse, records.chunks(whole=True)):
            yield records, replace(parsed, block=reader.valid_block(parsed))


def document_block(document: Any) -> Block:
    """The block of one string, token list or row."""
    if isinstance(document, os.PathLike) or (
        tables.is_table(document) and not isinstance(document, Mapping)
    ):
        raise SmoothgramError(
            f"this takes one string or token list, not a {type(document).__name__}; "
            "score_batch, score_tokens_batch and evaluate take a corpus"
        )
    (item,) = _plain_items([document], None)
    if isinstance(item, str):
        return strings_block([item])
    return strings_block([join_tokens(item)], tokenized=True)


def _items(corpus: Any, field: str | None) -> Iterable[Any]:
    if isinstance(corpus, str | os.PathLike):
        return [Path(corpus)]
    if tables.is_table(corpus):
        return tables.column_of(corpus, field)
    if isinstance(corpus, bytes) or not isinstance(corpus, Iterable):
        raise TypeError(f"a corpus is a file name or an iterable, not {type(corpus).__name__}")
    if isinstance(corpus, io.TextIOBase):
        name = str(getattr(corpus, "name", ""))
        if plain_suffix(name) in RECORD_SUFFIXES:
            raise SmoothgramError(f"an open file is read as plain text; pass {quoted(name)} itself")
        return (line.removesuffix("\n") for line in corpus)
    if isinstance(corpus, list | tuple) and not any(map(tables.is_table, corpus[:1])):
        _refuse_file_names(corpus[:_SAMPLE_ITEMS])
        return corpus
    items = _plain_items(tables.values_of(corpus), field)
    first = list(islice(items, _SAMPLE_ITEMS))
    _refuse_file_names(first)
    return chain(first, items)


def _files_at(path: Path) -> list[Path]:
    files = files_under(path) if str(path) != "-" and path.is_dir() else [path]
    if not files:
        raise SmoothgramError(f"there are no files in the folder {path}")
    return files


def _refuse_file_names(first: Any) -> None:
    # os.path, unlike Path, accepts sentences that are too long for a name.
    exist = all(isinstance(item, str) and os.path.exists(item) for item in first)  # noqa: PTH110
    if exist and any(map(os.path.isfile, first)):
        raise SmoothgramError(
            f"strings in a list are sentences, but these name files, such as {quoted(first[0])}; "
            "wrap each in pathlib.Path"
        )


def _size(items: Iterable[Any]) -> int | None:
    """The size of a list of plain text files. A missing one fails here, before any work."""
    if not isinstance(items, list | tuple):
        return None
    total: int | None = 0
    for item in items:
        if not isinstance(item, os.PathLike) or os.fspath(item) == "-":
            return None
        Path(item).stat()
        size = None if plain_suffix(item) in RECORD_SUFFIXES else plain_size(item)
        total = None if total is None or size is None else total + size
    return total


def _plain_items(items: Iterable[Any], field: str | None) -> Iterator[Any]:
    """Each item as a string, a path or a tuple. Lists are copied, as a generator may reuse one."""
    for item in items:
        kind = type(item)
        if kind is str or kind is tuple:
            yield item
        elif kind is list:
            yield tuple(item)
        elif kind is dict and type(text := tables.text_of(item, field)) is str:
            yield text
        else:
            yield from _other_item(item, field)


def _other_item(item: Any, field: str | None) -> Iterable[Any]:
    if isinstance(item, str | os.PathLike):
        return [str(item) if isinstance(item, str) else Path(item)]
    if tables.is_null(item):
        return [""]
    if hasattr(item, "as_py"):  # a PyArrow scalar
        return _plain_items([item.as_py()], field)
    item = tables.as_row(item)
    if isinstance(item, Mapping):
        return _plain_items([tables.text_of(item, field)], field)
    if tables.is_table(item):
        return _plain_items(tables.column_of(item, field), field)
    if isinstance(item, Iterable) and not isinstance(item, bytes):
        return [tuple(item)]
    raise TypeError(f"a sentence is a str or a list of str, not {quoted(repr(item))}")


@dataclass(frozen=True)
class _CorpusReader:
    encoding: str = "utf-8"
    field: str | None = None
    threads: int = 1
    skip_broken: bool = False
    cuts_lines: bool = False
    as_prose: bool = False

    def blocks(self, items: Iterable[Any]) -> Iterator[Block]:
        number = 1
        for part in self._parts(items):
            if isinstance(part, Block):
                yield part if number == 1 else replace(part, first_line=number)
                number += part.documents
                continue
            yield from chain.from_iterable(map(self._file_blocks, _files_at(part)))
            number = 1

    def part_blocks(self, part: FilePart) -> Iterator[Block]:
        for file, span in part.ranges:
            if span is None:
                yield from self._file_blocks(file.path)
            else:
                yield from range_blocks(
                    file.path, span, self.encoding, part.numbers_lines, self.cuts_lines
                )

    def _file_blocks(self, path: Path) -> Iterator[Block]:
        records = records_in(path, self.field, self.encoding)
        if isinstance(records, PlainText):  # its blocks are checked by the threads that use them
            lines = records.source.blocks(self.cuts_lines)
            blocks = (replace(block, is_plain_file=True) for block in lines)
            return running_text(blocks) if self.as_prose else blocks
        return map(self.valid_block, ordered_map(records.parse, records.chunks(), self.threads))

    def valid_block(self, parsed: Parsed) -> Block:
        if parsed.broken and not self.skip_broken:
            raise SmoothgramError(
                f"{parsed.broken[0].report}; check the record and {option('field')}, or in "
                f"training pass {option('bad_lines', 'skip')}"
            )
        return replace(parsed.block, left_out=len(parsed.broken))

    def _parts(self, items: Iterable[Any]) -> Iterator[Block | Path]:
        """An item may be a word or a book, so each batch's size sets the length of the next."""
        items = iter(items)
        first = list(islice(items, _SAMPLE_ITEMS))
        items = chain(first, items)
        size = _next_batch_size(len(first), _BYTES_A_UNIT * sum(map(length_hint, first)))
        while batch := list(islice(items, size)):
            size = 0
            for part in self._runs(batch):
                if isinstance(part, Block):
                    size += len(part.data)
                    yield from part.cut_evenly()
                else:
                    yield part
            size = _next_batch_size(len(batch), size)

    def _runs(self, batch: list[Any]) -> Iterable[Block | Path]:
        try:
            return [strings_block(batch)]  # joining is the quickest test that all are strings
        except TypeError:
            runs: list[Block | Path] = []
        for kind, run in groupby(_plain_items(batch, self.field), type):
            if kind is str:
                runs.append(strings_block(list(run)))
            elif kind is tuple:
                runs.append(strings_block([*map(join_tokens, run)], tokenized=True))
            else:
                runs += run
        return runs


def _next_batch_size(items: int, their_bytes: int) -> int:
    return max(1, min(_MOST_ITEMS_A_BLOCK, items * sources.BLOCK_BYTES // 2 // (their_bytes + 1)))
