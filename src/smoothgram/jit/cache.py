"""Keep compiled kernels on disk.

A file is named by all that went into it, so it is never stale, and any number of versions,
environments and machines can share a folder. It holds a checksum, a line with the numbers of the
arrays that the kernel may write, and an object file.
"""

import os
import stat
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import xxhash

from smoothgram.jit.declared import ObjectCode
from smoothgram.runtime.files import replacing
from smoothgram.runtime.messages import notice

_CHECKSUM_BYTES = 16


class Folders(NamedTuple):
    readable: list[Path]
    writable: Path | None


@cache
def folders() -> Folders:
    """The folder under NUMBA_CACHE_DIR, and the user's unless that one can be written."""
    named = os.environ.get("NUMBA_CACHE_DIR")
    readable = []
    candidates = [Path(named, "smoothgram").absolute() if named else None, _user_folder()]
    for folder in filter(None, candidates):
        try:
            _make(folder)
            status = folder.stat()
        except OSError:
            continue
        if not _is_trusted(status):
            notice(
                f"ignoring the compiled code in {folder}, which another user owns or can write; "
                "it must be yours or root's, with `chmod go-w`"
            )
        elif stat.S_ISDIR(status.st_mode):
            readable.append(folder)
            if os.access(folder, os.W_OK):
                return Folders(readable, folder)
    return Folders(readable, None)


def read(name: str) -> ObjectCode | None:
    for folder in folders().readable:
        with suppress(OSError), (folder / name).open("rb", buffering=0) as file:
            if _is_trusted(os.fstat(file.fileno())):
                checksum, stored = file.read(_CHECKSUM_BYTES), file.read()
                if checksum == _checksum(name, stored):
                    numbers, _, content = stored.partition(b"\n")
                    return ObjectCode(content, tuple(map(int, numbers.split())))
    return None


def write(name: str, code: ObjectCode) -> None:
    if folder := folders().writable:
        stored = " ".join(map(str, code.may_write)).encode() + b"\n" + code.content
        (folder / name).unlink(missing_ok=True)  # or its permissions would carry over
        with replacing(folder / name) as partial:
            partial.touch(mode=0o644)
            partial.write_bytes(_checksum(name, stored) + stored)


def _make(folder: Path) -> None:
    """Make it and its parents readable by other users, if the umask allows, and never writable."""
    if folder != folder.parent and not folder.exists():
        _make(folder.parent)
        folder.mkdir(mode=0o755, exist_ok=True)


def _checksum(name: str, stored: bytes) -> bytes:
    return xxhash.xxh3_128_digest(name.encode() + stored)


def _is_trusted(status: os.stat_result) -> bool:
    """Whoever can write a kernel's file can run code as the user who loads it."""
    if sys.platform == "win32":  # it has access lists, and a user's profile is private
        return True
    others_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid in (0, os.geteuid()) and not others_write


def _user_folder() -> Path | None:
    """None for a user who has no home, as in some containers."""
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    usual = {"win32": "AppData/Local", "darwin": "Library/Caches"}.get(sys.platform, ".cache")
    try:
        return Path(os.environ.get(variable) or Path.home() / usual, "smoothgram").absolute()
    except RuntimeError:
        return None
