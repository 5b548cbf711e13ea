"""Write a large file from runs of bytes that threads make independently."""

import io
import mmap
import os
import stat
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.memory import forget_pages
from smoothgram.runtime.remote_runs import RemoteRuns
from smoothgram.runtime.threads import OrderedTasks, ordered_map

# Linux caches a huge page that is written whole as one page, which makes look-ups in it faster.
_PAGE_BYTES = 1 << 21
_MOST_PARTS = 512  # that one system call takes
_GROWTH_BYTES = 1 << 28
_FEWEST_THREADS_TO_MAP = 4  # one writer keeps up with fewer, and takes less CPU time than maps do
_MADV_HUGEPAGE, _MADV_POPULATE_WRITE = 14, 23


class Runs(NamedTuple):
    """The bytes of `make(run)` for each run in turn. All of it can be pickled."""

    make: Callable[[Any], Array]
    runs: Sequence[Any]
    size: Callable[[Any], int] | None = None  # a run's bytes, if that is quicker than making them
    remote: RemoteRuns | None = None  # workers that can make them too


class _Page(NamedTuple):
    offset: int
    parts: list[Array]  # uint8


class Output:
    """Writes to a stream. What it is given must not change until its `with` block has ended.

    A file system takes one `write` to a file at a time. So on Linux, many threads each map a page
    of a regular file and copy into that. Pipes and compressed streams are written in order.
    """

    def __init__(self, stream: IO[bytes], threads: int) -> None:
        self.stream, self.threads = stream, threads
        self._is_file = _takes_writes_anywhere(stream)
        if self._is_file:
            stream.flush()
        self.offset = stream.tell() if self._is_file else 0  # of the next byte
        self._page, self._file_size = _Page(self.offset, []), self.offset
        self._maps = self._is_file and sys.platform == "linux" and threads >= _FEWEST_THREADS_TO_MAP
        self._copies = OrderedTasks(self._store, threads if self._maps else 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *error: object) -> None:
        with closing(self._copies):
            if error_type is None and self._is_file:
                self._end_page()
                list(self._copies.rest())
        if self._file_size > self.offset:
            os.ftruncate(self.stream.fileno(), self.offset)
        if self._is_file:
            self.stream.seek(self.offset)

    def write(self, data: Array | bytes) -> None:
        rest = np.frombuffer(data, np.uint8) if isinstance(data, bytes) else as_bytes(data)
        if not self._is_file:
            self.stream.write(rest.data)
            self.offset += len(rest)
            forget_pages(rest)
            return
        while len(rest):
            room = _PAGE_BYTES - self.offset % _PAGE_BYTES
            part, rest = rest[:room], rest[room:]
            self._page.parts.append(part)
            self.offset += len(part)
            if len(part) == room or len(self._page.parts) == _MOST_PARTS:
                self._end_page()

    def write_runs(self, runs: Runs, observe: Callable[[Any, Array | None], object]) -> None:
        """`observe` is shown each run and its array, in order; or None where workers wrote it."""
        if runs.remote and (path := self.shared_path()):
            make, items, size, _ = runs
            end = runs.remote.write(
                make, size, items, path, self.offset, lambda run: observe(run, None)
            )
            if end is not None:
                self.offset, self._page = end, _Page(end, [])
                self._file_size = max(self._file_size, end)
                return
        with closing(ordered_map(runs.make, runs.runs, self.threads)) as arrays:
            for run, array in zip(runs.runs, arrays, strict=True):
                observe(run, array)
                self.write(array)

    def shared_path(self) -> Path | None:
        """The file's name, if it has one, once other machines can read all that was written."""
        if not (
            self._is_file
            and isinstance(self.stream.name, str)
            and Path(self.stream.name).is_absolute()
        ):
            return None
        self._end_page()
        list(self._copies.rest())
        os.close(os.dup(self.stream.fileno()))  # NFS sends a file's changes when it is closed
        return Path(self.stream.name)

    def _end_page(self) -> None:
        page, self._page = self._page, _Page(self.offset, [])
        if self._maps and self.offset > self._file_size and _is_whole(page):
            try:  # a map cannot make a file longer
                os.ftruncate(self.stream.fileno(), self.offset + _GROWTH_BYTES)
                self._file_size = self.offset + _GROWTH_BYTES
            except OSError:
                self._maps = False
        self._copies.add(page)

    def _store(self, page: _Page) -> None:
        descriptor = self.stream.fileno()
        if not (self._maps and _is_whole(page)):
            _write_page(descriptor, page)
        elif not _copy_through_map(descriptor, page):
            self._maps = False
            _write_page(descriptor, page)  # if the cause is a full disk, this will say so
        for part in page.parts:
            forget_pages(part)


def as_bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _takes_writes_anywhere(stream: IO[bytes]) -> bool:
    """Whether this is a regular file, open at its end to read and write but not to append.

    Standard output never is: others may be writing to it too.
    """
    if sys.platform == "win32" or not hasattr(os, "pwritev"):
        return False
    import fcntl

    if not isinstance(getattr(stream, "raw", stream), io.FileIO) or not stream.readable():
        return False
    status, flags = os.fstat(stream.fileno()), fcntl.fcntl(stream, fcntl.F_GETFL)
    is_regular = stat.S_ISREG(status.st_mode) and not flags & os.O_APPEND
    return is_regular and status.st_size <= stream.tell()


def _is_whole(page: _Page) -> bool:
    return sum(map(len, page.parts)) == _PAGE_BYTES


def _write_page(descriptor: int, page: _Page) -> None:
    offset, parts = page
    while parts and sys.platform != "win32":
        written = os.pwritev(descriptor, [part.data for part in parts], offset)
        is_complete = written == sum(map(len, parts))
        offset, parts = offset + written, [] if is_complete else [np.concatenate(parts)[written:]]


def _copy_through_map(descriptor: int, page: _Page) -> bool:
    """Returns whether that was possible."""
    try:
        target = np.frombuffer(mmap.mmap(descriptor, _PAGE_BYTES, offset=page.offset), np.uint8)
    except OSError:
        return False
    _madvise()(target.ctypes.data, _PAGE_BYTES, _MADV_HUGEPAGE)
    # This reserves the space, so that a full disk fails here and is not a SIGBUS later.
    if _madvise()(target.ctypes.data, _PAGE_BYTES, _MADV_POPULATE_WRITE):
        return False
    np.concatenate(page.parts, out=target)
    return True


@cache
def _madvise() -> Callable[[int, int, int], int]:
    """The C library's, since Python's holds the GIL."""
    from ctypes import CDLL, CFUNCTYPE, c_int, c_size_t, c_void_p

    return CFUNCTYPE(c_int, c_void_p, c_size_t, c_int)(("madvise", CDLL(None)))
