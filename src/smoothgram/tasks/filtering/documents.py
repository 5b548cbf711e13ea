"""Files of documents: JSON Lines, Parquet, and plain text with a document a line."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, printable, quoted
from smoothgram.runtime.extras import require
from smoothgram.runtime.files import open_input, open_output, plain_suffix
from smoothgram.tasks.filtering import json_records
from smoothgram.text.sources import Block, file_blocks

Scores = Mapping[str, Array]  # by the name of their field

_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
_PARQUET_ROWS = 1024
_ROW_GROUP_BYTES = 1 << 26


class Broken(NamedTuple):
    place: str
    cause: str
    record: bytes

    @property
    def report(self) -> str:
        return printable(f"{self.place}: {self.cause}")


class Parsed(NamedTuple):
    texts: list[str]
    records: Any  # what `render` needs to write them again
    broken: list[Broken]


@dataclass(frozen=True)
class Documents(ABC):
    """One file. Its chunks are read and written in order, and parsed and rendered on any thread."""

    path: Path
    field: str
    added: tuple[str, ...]  # the names of the scores
    encoding: str

    def chunks(self) -> Iterator[Any]:
        return file_blocks(self.path, self.encoding)

    @abstractmethod
    def parse(self, block: Any) -> Parsed: ...

    @abstractmethod
    def render(self, parsed: Parsed, scores: Scores, keep: Array) -> Any:
        """The documents that `keep` marks, with their scores, as `writing` takes them."""

    @contextmanager
    def writing(self, output: Path) -> Iterator[Callable[[Any], object]]:
        with open_output(output) as stream:
            yield stream.write


class PlainText(Documents):
    """The output has each score and a tab before the line."""

    def parse(self, block: Block) -> Parsed:
        parsed = Parsed([], [], [])
        for at, line in enumerate(block.data.split(b"\n")[:-1]):
            try:
                parsed.texts.append(line.decode())
                parsed.records.append(line.removeprefix(codecs.BOM_UTF8).removesuffix(b"\r"))
            except UnicodeDecodeError:
                parsed.broken.append(Broken(block.place(at), f"not valid {self.encoding}", line))
        return parsed

    def render(self, parsed: Parsed, scores: Scores, keep: Array) -> Any:
        columns = [
            [f"{value!r}\t".encode() for value in own[keep].tolist()] for own in scores.values()
        ]
        rows = zip(*columns, compress(parsed.records, keep.tolist()), strict=True)
        return b"".join([b"".join(row) + b"\n" for row in rows])


class JsonLines(Documents):
    """A record's bytes are copied as they are, with the scores before its closing brace."""

    def parse(self, block: Block) -> Parsed:
        usual = json_records.usual_texts(block.data, self.field, self.added)
        if None not in usual:
            return Parsed(cast(list[str], usual), block.data, [])
        texts, lines, broken = [], [], []
        for at, (text, line) in enumerate(zip(usual, block.data.split(b"\n")[:-1], strict=True)):
            try:
                if text is None and line.strip():
                    text, line = json_records.unusual_text(line, self.field, self.added)
            except UnicodeDecodeError:
                broken.append(Broken(block.place(at), f"not valid {self.encoding}", line))
            except SmoothgramError as error:
                broken.append(Broken(block.place(at), str(error), line))
            if text is not None:
                texts.append(text)
                lines.append(line)
        return Parsed(texts, b"\n".join([*lines, b""]), broken)

    def render(self, parsed: Parsed, scores: Scores, keep: Array) -> Any:
        return json_records.with_fields(parsed.records, scores, keep)


class Parquet(Documents):
    """The scores are new columns. A null text is an empty document."""

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        parquet = require("pyarrow.parquet", "parquet", "reading Parquet")
        import pyarrow

        try:
            with parquet.ParquetFile(self.path) as file:
                yield file
        except (pyarrow.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise SmoothgramError(f"{self.path} is not Parquet, or is damaged: {error}") from None

    def chunks(self) -> Iterator[Any]:
        with self._opened() as file:
            schema = file.schema_arrow
            if self.field not in schema.names or "string" not in str(schema.field(self.field).type):
                raise SmoothgramError(
                    f"{self.path} has no column of strings named {quoted(self.field)}; "
                    f"--field can be one of {json_records.listed(schema.names)}"
                )
            yield from file.iter_batches(_PARQUET_ROWS)

    def parse(self, block: Any) -> Parsed:
        try:
            texts = block.column(self.field).to_pylist()
        except UnicodeDecodeError:
            raise SmoothgramError(
                f"{self.path} is damaged: the column {quoted(self.field)} is not valid UTF-8"
            ) from None
        if not all(isinstance(text, str | None) for text in texts):
            raise SmoothgramError(
                f"{self.path}: the column {quoted(self.field)} is not plain strings"
            )
        return Parsed([text or "" for text in texts], block, [])

    def render(self, parsed: Parsed, scores: Scores, keep: Array) -> Any:
        import pyarrow

        table = pyarrow.Table.from_batches([parsed.records])
        table = table.drop_columns([name for name in scores if name in table.column_names])
        for name, own in scores.items():
            table = table.append_column(name, pyarrow.array(own, mask=np.isnan(own)))
        return table.filter(keep)

    @contextmanager
    def writing(self, output: Path) -> Iterator[Callable[[Any], object]]:
        with self._opened() as file:
            schema = file.schema_arrow
        from pyarrow import RecordBatch, concat_tables, parquet

        empty = Parsed([], RecordBatch.from_pylist([], schema), [])
        waiting = [self.render(empty, dict.fromkeys(self.added, np.zeros(0)), np.zeros(0, bool))]

        def write(table: Any, last: bool = False) -> None:
            waiting.append(table)
            if last or sum(own.nbytes for own in waiting) > _ROW_GROUP_BYTES:
                writer.write_table(concat_tables(waiting))
                del waiting[1:]

        with parquet.ParquetWriter(output, waiting[0].schema) as writer:
            yield write
            write(waiting[0], last=True)


def documents_in(path: Path, field: str, added: tuple[str, ...], encoding: str) -> Documents:
    """The format goes by the name; or, if that tells nothing, by a first line that is an object."""
    suffix = plain_suffix(path)
    if suffix in (".parquet", ".pq"):
        return Parquet(path, field, added, encoding)
    if suffix not in (*_JSON_SUFFIXES, ".txt"):
        with open_input(path) as stream:
            if stream.read(64).lstrip(codecs.BOM_UTF8 + b" \n").startswith(b'{"'):
                suffix = ".jsonl"
    return (JsonLines if suffix in _JSON_SUFFIXES else PlainText)(path, field, added, encoding)
