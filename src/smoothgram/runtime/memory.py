"""How much memory there is, and arrays that live in a file so as not to use it."""

import math
import mmap
import os
import re
import tempfile
import weakref
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from smoothgram.runtime.address_space import address_space_left
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.files import FileName
from smoothgram.runtime.forks import ProcessLock

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([KMGT])i?B?", re.IGNORECASE)
_HUGE_PAGE = 1 << 21
_SLAB_BYTES = 1 << 25
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUP_LIMITS = (
    ("/sys/fs/cgroup", "memory.max"),
    ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
)


class OutOfRoom(Exception):
    """Work in memory would pass the bytes that it was given."""


def parse_size(size: str | float) -> int:
    """Bytes, from a number of them or from text such as 500M or 2G."""
    if isinstance(size, Real) and math.isfinite(size):
        return int(size)
    if not isinstance(size, str):
        raise SmoothgramError(f"--memory {quoted(repr(size))} is not a size such as 500M or 2G")
    if size.isascii() and size.isdigit():
        return int(size)
    if not (found := _SIZE.fullmatch(size.strip())):
        raise SmoothgramError(f"--memory {quoted(size)} is not a size such as 500M or 2G")
    return int(float(found[1]) * 1024 ** (1 + "KMGT".index(found[2].upper())))


def available_memory() -> int:
    """What this process can still take of the machine, its container and its own limit."""
    import psutil

    process = psutil.Process().memory_info()
    limits = [psutil.virtual_memory().available]
    for path in _cgroup_limit_files():
        with suppress(OSError, ValueError):
            limits.append(int(path.read_text()) - process.rss)
    return min(*limits, address_space_left())


def _cgroup_limit_files() -> list[Path]:
    """Those of this process's control groups and their parents, as Docker and Slurm set them."""
    groups = {Path("/")}
    with suppress(OSError):
        for line in _CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):
                groups |= {Path(group), *Path(group).parents}
    return [Path(f"{root}{group}", name) for root, name in _CGROUP_LIMITS for group in groups]


class Slabs:
    """Keeps many small arrays in a few large ones. A slab goes when its last array does.

    Unlike the heap, slabs get huge pages, and return to the system.
    """

    def __init__(self) -> None:
        self._rest, self._kept = np.empty(0, np.uint8), 0

    def copy(self, array: Array) -> Array:
        self._kept += array.nbytes
        if self._kept < _HUGE_PAGE // 4:
            return array.copy()
        if array.nbytes > len(self._rest):
            self._rest = np.empty(max(array.nbytes, _SLAB_BYTES), np.uint8)
        copied = np.ndarray(array.shape, array.dtype, self._rest)
        copied[...], self._rest = array, self._rest[array.nbytes :]
        return copied


class Spool:
    """An array that grows by pieces, in a file with no name. It goes when nothing uses it."""

    def __init__(self, dtype: Any, folder: FileName | None) -> None:
        self.dtype, self.length = np.dtype(dtype), 0
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._folder, self._lock = folder or tempfile.gettempdir(), ProcessLock()
        weakref.finalize(self, self._file.close).atexit = False  # exit handlers may read

    def append(self, piece: Array) -> None:
        rest = np.ascontiguousarray(piece, self.dtype).reshape(-1).view(np.uint8)
        with self._lock:
            self._file.seek(self.length * self.dtype.itemsize)
            try:
                while len(rest):
                    rest = rest[self._file.write(rest.data) :]
            except OSError as error:
                error.filename = f"temporary files in {self._folder}"
                raise
            self.length += piece.size

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, run: slice) -> Array:
        start, stop, _ = run.indices(self.length)
        piece = np.empty(max(stop - start, 0), self.dtype)
        rest, offset = piece.view(np.uint8), start * self.dtype.itemsize
        while len(rest):
            if not (count := self._read_at(offset, rest.data)):
                raise SmoothgramError(f"a temporary file in {self._folder} was cut short")
            rest, offset = rest[count:], offset + count
        return piece

    def _read_at(self, offset: int, buffer: memoryview) -> int:
        """Forked processes share the file's position, so it is used only where none can fork."""
        if hasattr(os, "preadv"):
            return os.preadv(self._file.fileno(), [buffer], offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.readinto(buffer)

    def mapped(self) -> Array:
        """The whole, read-only. See `forget_pages`."""
        if not self.length:
            return np.frombuffer(b"", self.dtype)
        return np.frombuffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ), self.dtype)


def spooled(array: Array, folder: FileName | None) -> Array:
    """A copy that takes no memory until it is read."""
    spool = Spool(array.dtype, folder)
    spool.append(array)
    return spool.mapped().reshape(array.shape)


def forget_pages(array: Array) -> None:
    """If a contiguous array is mapped, stop its pages counting as memory. It stays readable."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED") and array.size:
        start = array.ctypes.data - np.frombuffer(owner, np.uint8).ctypes.data
        before = start % _HUGE_PAGE  # a fault may have mapped this much more
        owner.madvise(mmap.MADV_DONTNEED, start - before, before + array.nbytes + _HUGE_PAGE)
