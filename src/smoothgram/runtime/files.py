"""Open files by name: `-`, compression, and outputs that appear whole or not at all."""

import lzma
import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from io import BufferedReader
from pathlib import Path
from typing import IO, Any, cast

from smoothgram.runtime.errors import SmoothgramError

FileName = str | os.PathLike[str]

COMPRESSIONS: dict[str, Any] = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}


def display_name(path: FileName) -> str:
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)


def plain_suffix(path: FileName) -> str:
    """The suffix that tells what a file holds: `.arpa` for `model.arpa.gz`."""
    path = Path(path)
    return (path.with_suffix("") if path.suffix in COMPRESSIONS else path).suffix.lower()


def plain_size(path: FileName) -> int | None:
    """How many bytes reading will give, where that is known beforehand."""
    path = Path(path)
    return path.stat().st_size if path.is_file() and path.suffix not in COMPRESSIONS else None


@contextmanager
def open_input(path: FileName) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed."""
    from xopen import xopen

    try:
        # xopen would open a name twice, and lose the start of a pipe.
        raw = nullcontext(sys.stdin.buffer) if os.fspath(path) == "-" else Path(path).open("rb")  # noqa: SIM115
        with raw as file:
            compression = COMPRESSIONS.get(Path(path).suffix)
            if compression and not cast(BufferedReader, file).peek(1):
                raise EOFError("it has no bytes")  # which gzip would read as an empty text
            yield xopen(file, "rb", threads=0, format=compression)
    except Exception as error:
        if not _is_archive_fault(error):
            raise
        raise SmoothgramError(
            f"{display_name(path)}: the archive is cut off or damaged ({error}); "
            "copy or compress it again"
        ) from None


def _is_archive_fault(error: Exception) -> bool:
    # Which gzip and zstd modules xopen uses depends on the platform, so those go by name.
    return (
        isinstance(error, EOFError | zlib.error | lzma.LZMAError)
        or (isinstance(error, OSError) and error.errno is None)
        or any(name in repr(type(error)).lower() for name in ("isal", "zlib", "zstd"))
    )


@contextmanager
def open_output(path: FileName) -> Iterator[IO[bytes]]:
    """A stream that is compressed by `path`'s suffix, and replaces `path` only on success."""
    if os.fspath(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    compression = COMPRESSIONS.get(Path(path).suffix)
    with replacing(path) as partial, partial.open("wb") as stream:
        if compression is None:
            yield stream
        else:
            from xopen import xopen

            with xopen(stream, "wb", threads=0, format=compression) as compressed:
                yield compressed


@contextmanager
def replacing(path: FileName) -> Iterator[Path]:
    """A name to write under, which becomes `path` on success and is removed otherwise."""
    target = Path(path)
    in_place = target.exists() and not target.is_file()  # a pipe or a device
    if not in_place:
        target = target.resolve()
    partial = target if in_place else target.with_name(f".smoothgram-{os.urandom(8).hex()}.part")
    try:
        with naming_errors(path, partial):
            yield partial
            if not in_place:
                if target.exists():
                    shutil.copymode(target, partial)
                partial.replace(target)
    finally:
        if not in_place and partial.exists():
            partial.unlink()


@contextmanager
def naming_errors(path: FileName, stand_in: Path | None = None) -> Iterator[None]:
    """Put `path` in a system error that names no file, or only the one written in its stead."""
    try:
        yield
    except OSError as error:
        if error.errno is not None and error.filename in (None, stand_in and os.fspath(stand_in)):
            error.filename = os.fspath(path)
        raise


def check_output(path: FileName, *inputs: FileName) -> None:
    """Refuse, before long work starts, an output that cannot be written or would replace input."""
    target = Path(path)
    if os.fspath(path) == "-":
        return
    if target.is_dir():
        raise SmoothgramError(f"{path} is a folder; name a file to write")
    if target.is_file() and any(Path(name).exists() and target.samefile(name) for name in inputs):
        raise SmoothgramError(f"{path} is also an input; write to another name")
    if target.exists() and not target.is_file():
        return
    folder = target.resolve().parent
    if not folder.is_dir():
        raise SmoothgramError(f"cannot write {path}: there is no folder {folder}")
    if not os.access(folder, os.W_OK):
        raise SmoothgramError(f"cannot write {path}: no permission to write in {folder}")
