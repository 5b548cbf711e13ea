"""Divide a corpus of files into parts that different processes can read."""

import codecs
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from smoothgram.runtime.files import plain_size
from smoothgram.runtime.messages import silenced
from smoothgram.text import sources
from smoothgram.text.file_reading import stream_blocks
from smoothgram.text.records.folders import files_under
from smoothgram.text.records.opening import records_in
from smoothgram.text.records.plain import PlainText
from smoothgram.text.sources import Block, Corpus
from smoothgram.text.splitting import count_lines


class FileStamp(NamedTuple):
    """Tells whether a name still means the same file, here or on another machine."""

    path: Path  # absolute
    size: int
    modified: int
    changed: int  # unlike `modified`, no copying tool can set it back

    @classmethod
    def of(cls, path: Path) -> "FileStamp":
        status = path.stat()
        return cls(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def is_current(self) -> bool:
        return os.access(self.path, os.R_OK) and self == FileStamp.of(self.path)


class FileRange(NamedTuple):
    """The lines of a plain UTF-8 file that start within `span`; or without one, any whole file."""

    file: FileStamp
    span: range | None = None


class FilePart(NamedTuple):
    """Consecutive ranges of a corpus. It is a corpus itself."""

    ranges: list[FileRange]
    # Only an error needs its line's true number, which takes a pass over the text before it.
    numbers_lines: bool = False

    @property
    def size(self) -> int:
        return sum(file.size if span is None else len(span) for file, span in self.ranges)


def files_of(corpus: Corpus) -> list[FileStamp] | None:
    """The corpus's files, or None if any of it is in memory or comes through a pipe."""
    names = [Path(corpus)] if isinstance(corpus, str | os.PathLike) else corpus
    if not isinstance(names, list | tuple):
        return None
    files: list[Path] = []
    for name in names:
        if not isinstance(name, os.PathLike) or os.fspath(name) == "-":
            return None
        with silenced():  # reading reports what a folder leaves out
            found = files_under(Path(name)) if Path(name).is_dir() else [Path(name)]
        if not found or not all(map(Path.is_file, found)):
            return None
        files += found
    return [*map(FileStamp.of, files)] or None


def divide(
    files: list[FileStamp], count: int, field: str | None, encoding: str, cuts_files: bool = True
) -> list[FilePart]:
    """Up to `count` parts, as even as the files allow that cannot be cut."""
    size = max(sum(file.size for file in files) // count + 1, sources.BLOCK_BYTES)
    parts: dict[int, list[FileRange]] = {}
    before = 0
    for file in files:
        if cuts_files and file.size > size and _can_be_cut(file.path, field, encoding):
            for start in range(0, file.size, size):
                span = range(start, min(start + size, file.size))
                parts.setdefault((before + start) // size, []).append(FileRange(file, span))
        else:
            parts.setdefault(before // size, []).append(FileRange(file))
        before += file.size
    return [*map(FilePart, parts.values())]


def _can_be_cut(path: Path, field: str | None, encoding: str) -> bool:
    records = records_in(path, field, encoding)
    if not (isinstance(records, PlainText) and plain_size(path)):
        return False
    with path.open("rb") as file:  # an archive need not have its suffix
        is_archive = file.read(len(records.source.head)) != records.source.head
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig") and not is_archive


def range_blocks(
    path: Path, span: range, encoding: str, numbers_lines: bool, cuts_lines: bool
) -> Iterator[Block]:
    with path.open("rb") as file:
        start, stop = _next_line(file, span.start), _next_line(file, span.stop)
        line = 1 + (start > 0)
        if numbers_lines:
            before = stream_blocks(_limited(file, 0, start), str(path), cuts_lines=True)
            line = 1 + sum(count_lines(block.data) - block.joins_next for block in before)
        stream = _limited(file, start, stop)
        yield from stream_blocks(stream, str(path), encoding, line=line, cuts_lines=cuts_lines)


def _next_line(file: IO[bytes], offset: int) -> int:
    """Where the first line starts that does so at or after `offset`."""
    if not offset:
        return 0
    file.seek(offset - 1)
    while (rest := file.readline(sources.BLOCK_BYTES)) and not rest.endswith(b"\n"):
        pass
    return file.tell()


def _limited(file: IO[bytes], start: int, stop: int) -> IO[bytes]:
    class Limited(io.RawIOBase):
        def readable(self) -> bool:
            return True

        def readinto(self, buffer: Any) -> int:
            wanted = memoryview(buffer)[: stop - file.tell()]
            return cast(io.BufferedReader, file).readinto(wanted)

    file.seek(start)
    return io.BufferedReader(Limited())
