"""Cut an ARPA file into blocks of whole lines, which threads read for themselves if they can."""

import io
import os
import stat
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, cast

from smoothgram.runtime.errors import SmoothgramError
from smoothgram.text import sources
from smoothgram.text.file_reading import stream_blocks

# Gives a block's bytes, in UTF-8 and ending in LF. Any thread may call it, and more than once.
LazyBlock = Callable[[], bytes]


class BlockSource:
    def __init__(
        self, stream: IO[bytes], head: bytes, name: str, advance: Callable[[int], object]
    ) -> None:
        """`head` has been read from `stream` already. `advance` is told of the later bytes."""
        self._stream, self._name, self._advance = stream, name, advance
        self._head = self._last_bytes = head

    @property
    def ends_line(self) -> bool:
        """Whether the file's last line had its line end, which the last block has in any case."""
        return self._last_bytes.rstrip(b"\0")[-1:].isspace()  # UTF-16 has a NUL after it

    def blocks(self, encoding: str) -> Iterator[LazyBlock]:
        for block in stream_blocks(cast(IO[bytes], self), self._name, encoding, self._head):
            yield partial(bytes, block.data)
            if encoding == "utf-8" and _is_plain_file(self._stream):
                yield from self._rest_by_offset()
                return

    def read(self, size: int = -1) -> bytes:
        return self._seen(self._stream.read(size))

    def readline(self, size: int = -1) -> bytes:
        return self._seen(self._stream.readline(size))

    def _seen(self, data: bytes) -> bytes:
        self._advance(len(data))
        self._last_bytes = self._last_bytes[-4:] + data[-4:]
        return data

    def _rest_by_offset(self) -> Iterator[LazyBlock]:
        """Only the line at the end of each block is read here. Long blocks halve even that."""
        start, size = self._stream.tell(), os.fstat(self._stream.fileno()).st_size
        while start < size:
            skipped = min(2 * sources.BLOCK_BYTES, size - start - 1)
            self._stream.seek(start + skipped)
            self._advance(skipped)
            length = skipped + len(self.readline(sources.MAX_LINE_BYTES))
            if length > sources.MAX_LINE_BYTES:
                raise SmoothgramError(f"{self._name}: a line is past the limit of 1 GiB")
            yield partial(self._read_at, start, max(length, 1))
            start += max(length, 1)

    def _read_at(self, offset: int, length: int) -> bytes:
        data = os.pread(self._stream.fileno(), length, offset)
        if len(data) < length:
            raise SmoothgramError(f"{self._name} was cut short while it was being read")
        return data if data.endswith(b"\n") else data + b"\n"


def _is_plain_file(stream: IO[bytes]) -> bool:
    """Whether it is neither a pipe nor an archive, on a system that can read at an offset."""
    file = stream.raw if isinstance(stream, io.BufferedReader) else None
    is_file = isinstance(file, io.FileIO) and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    return is_file and hasattr(os, "pread")
