"""Open files by name: `-`, compression, and outputs that appear whole or not at all."""

import errno
import lzma
import os
import shutil
import stat
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from io import BufferedReader
from pathlib import Path
from typing import IO, Any, cast

from smoothgram.runtime.errors import SmoothgramError

FileName = str | os.PathLike[str]

COMPRESSIONS: dict[str, Any] = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}

_STANDARD_OUTPUT = 1
_MAX_LINKS = 40  # symbolic links followed in a row, as on Linux
_partials_list: ContextVar[Path | None] = ContextVar("partials_list", default=None)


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


def real_path(path: FileName) -> Path:
    """The absolute name, without links. A loop of links is an OSError on every Python."""
    _status(path)
    return Path(os.path.realpath(path))


def _status(path: FileName) -> os.stat_result | None:
    try:
        return Path(path).stat()
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_standard_output(path: FileName | None) -> bool:
    """Whether this output is `-`, or another name for it, such as /dev/stdout."""
    return path is not None and _descriptor(path) == _STANDARD_OUTPUT


def _descriptor(output: FileName) -> int | None:
    """The file descriptor that a name such as `-`, /dev/stderr or /dev/fd/3 stands for."""
    if os.fspath(output) == "-":
        return _STANDARD_OUTPUT
    fd_folders = {*map(os.path.realpath, ("/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"))}
    path = Path(output)
    for _ in range(_MAX_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) in fd_folders:
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _bytes_of(stream: Any, name: str) -> IO[bytes]:
    if stream is None:
        raise SmoothgramError(f"{name} is closed")
    return stream.buffer


def open_replaceable(path: FileName) -> IO[bytes]:
    """Open a file in order to map it, in such a way that `replacing` can still replace it."""
    if sys.platform == "win32":
        from smoothgram.runtime.windows import open_renamable

        return open(os.fspath(path), "rb", opener=open_renamable)
    return Path(path).open("rb")


def open_raw_input(path: FileName) -> AbstractContextManager[IO[bytes]]:
    """The file's bytes as they are."""
    if os.fspath(path) == "-":
        return nullcontext(_bytes_of(sys.stdin, "standard input"))
    if Path(path).is_dir():  # Windows would say "permission denied"
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
    return Path(path).open("rb")


@contextmanager
def open_input(path: FileName) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed."""
    from xopen import xopen

    try:
        # Given a name, xopen would open it twice, and so lose the start of a named pipe.
        with open_raw_input(path) as file:
            compression = COMPRESSIONS.get(Path(path).suffix)
            if compression and not cast(BufferedReader, file).peek(1):
                raise EOFError("it has no bytes")  # which gzip would read as an empty text
            yield xopen(file, "rb", threads=0, format=compression)
    except Exception as error:
        if not _is_decompression_error(error):
            raise
        raise SmoothgramError(
            f"{display_name(path)}: the archive is cut off or damaged ({error}); "
            "copy or compress it again"
        ) from None


def _is_decompression_error(error: Exception) -> bool:
    # Which gzip and zstd modules xopen uses depends on the platform, so match their names.
    return (
        isinstance(error, EOFError | zlib.error | lzma.LZMAError)
        or (isinstance(error, OSError) and error.errno is None)
        or any(name in repr(type(error)).lower() for name in ("isal", "zlib", "zstd"))
    )


@contextmanager
def open_output(path: FileName) -> Iterator[IO[bytes]]:
    """A stream that is compressed by `path`'s suffix, and replaces `path` only on success."""
    compression = COMPRESSIONS.get(Path(path).suffix)
    with open_raw_output(path) as stream:
        if compression is None:
            yield stream
        else:
            from xopen import xopen

            with xopen(stream, "wb", threads=0, format=compression) as compressed:
                yield compressed


@contextmanager
def open_raw_output(path: FileName) -> Iterator[IO[bytes]]:
    """Write to an open descriptor as it is, not by its name: the shell may be appending to it."""
    descriptor = _descriptor(path)
    if descriptor is None:
        # A new file is opened for reading too, or it could not be mapped.
        with replacing(path) as partial, partial.open("wb" if partial.exists() else "w+b") as file:
            yield file
    elif descriptor == _STANDARD_OUTPUT:
        stream = _bytes_of(sys.stdout, "standard output")
        sys.stdout.flush()  # what was printed comes first
        yield stream
        stream.flush()
    else:
        with naming_errors(path), os.fdopen(descriptor, "wb", closefd=False) as file:
            yield file


@contextmanager
def replacing(path: FileName) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` on success and removed otherwise."""
    target = Path(path)
    in_place = target.exists() and not target.is_file()  # a pipe or a device
    if not in_place:
        target = real_path(target)
    partial = target if in_place else target.with_name(f".smoothgram-{os.urandom(8).hex()}.part")
    if not in_place and (listing := _partials_list.get()):
        with suppress(OSError), listing.open("ab") as file:
            file.write(os.fsencode(partial) + b"\0")
    try:
        with naming_errors(path, partial):
            yield partial
            if not in_place:
                if target.exists():
                    shutil.copymode(target, partial)
                _rename_over(partial, target)
    finally:
        if not in_place and partial.exists():
            partial.unlink()


@contextmanager
def listing_partials(listing: Path) -> Iterator[None]:
    """Within, `replacing` lists its temporary files, so that they can be removed after a kill."""
    token = _partials_list.set(listing)
    try:
        yield
    finally:
        _partials_list.reset(token)


def remove_partials(listing: Path) -> None:
    with suppress(OSError):
        for name in listing.read_bytes().split(b"\0")[:-1]:
            if (path := Path(os.fsdecode(name))).match(".smoothgram-*.part"):
                path.unlink(missing_ok=True)


def _rename_over(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except PermissionError:
        if sys.platform == "win32" and target.is_file():
            from smoothgram.runtime.windows import replace_in_use

            replace_in_use(source, target)
        else:
            raise


@contextmanager
def naming_errors(path: FileName, partial: Path | None = None) -> Iterator[None]:
    """Make an OSError name `path`, if it names no file or names the temporary file `partial`."""
    try:
        yield
    except OSError as error:
        if error.errno is not None and error.filename in (None, partial and os.fspath(partial)):
            error.filename = os.fspath(path)
        raise


def check_output(path: FileName, *inputs: FileName) -> None:
    """Refuse, before long work starts, an output that cannot be written or would harm an input.

    An input is a file, a folder or `-`.
    """
    descriptor = _descriptor(path)
    if descriptor is None:
        status = _status(path)
    elif descriptor == _STANDARD_OUTPUT:
        _bytes_of(sys.stdout, "standard output").write(b"")  # fails if it is closed
        status = _stream_status(sys.stdout)
    else:
        with naming_errors(path):
            status = os.fstat(descriptor)
    if status and stat.S_ISDIR(status.st_mode):
        raise SmoothgramError(f"{path} is a folder; name a file to write")
    if status and not stat.S_ISREG(status.st_mode):
        return  # a pipe or a device
    if status and any(os.path.samestat(status, other) for other in _input_files(inputs)):
        name = "standard output" if descriptor == _STANDARD_OUTPUT else path
        raise SmoothgramError(f"{name} is also an input; write to another name")
    if descriptor is None:
        _check_folder_of(path, inputs)


def _check_folder_of(path: FileName, inputs: Sequence[FileName]) -> None:
    folder = real_path(path).parent
    if not folder.is_dir():
        raise SmoothgramError(f"cannot write {path}: there is no folder {folder}")
    if not os.access(folder, os.W_OK):
        raise SmoothgramError(f"cannot write {path}: no permission to write in {folder}")
    for name in inputs:
        if Path(name).is_dir() and folder.is_relative_to(real_path(name)):
            raise SmoothgramError(f"{path} is inside the input folder {name}; write outside it")


def _stream_status(stream: Any) -> os.stat_result | None:
    try:
        return os.fstat(stream.fileno())
    except (AttributeError, OSError, ValueError):  # it is closed, or no file is behind it
        return None


def _input_files(inputs: Sequence[FileName]) -> Iterator[os.stat_result]:
    """The status of each file that these names lead to, through folders and links."""
    waiting, visited = list(inputs), set()
    while waiting:
        name = waiting.pop()
        with suppress(OSError):  # reported later, when the file is read
            status = _stream_status(sys.stdin) if os.fspath(name) == "-" else _status(name)
            if status and not stat.S_ISDIR(status.st_mode):
                yield status
            elif status and (folder := real_path(name)) not in visited:
                visited.add(folder)
                waiting += folder.iterdir()
