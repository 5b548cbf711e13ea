"""Standard streams as a command may get them: closed, unbuffered or broken."""

import io
import os
import sys
from contextlib import suppress
from typing import Any, NoReturn, TextIO

from smoothgram.runtime.errors import SmoothgramError, printable


class _Closed(io.RawIOBase):
    """Stands for a stream that was closed at the start, and says so if it is used."""

    def __init__(self, name: str) -> None:
        self.name = name

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> NoReturn:
        raise SmoothgramError(f"{self.name} is closed")

    write = readinto


def prepare() -> None:
    """Make all three streams usable, and the output UTF-8 with \\n line ends on every system."""
    if None in (sys.stdin, sys.stdout, sys.stderr):
        # Occupy descriptors 0 to 2. Otherwise the next file opened would get one of them, and
        # whatever a library prints would be written into that file.
        while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
            pass
        os.close(descriptor)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BufferedReader(_Closed("standard input")))
    sys.stdout = sys.stdout or io.TextIOWrapper(_Closed("standard output"), write_through=True)
    sys.stderr = sys.stderr or io.StringIO()
    if isinstance(getattr(sys.stdout, "buffer", None), io.FileIO):
        # Under PYTHONUNBUFFERED, a write to a full disk would drop its end without an error.
        sys.stdout = os.fdopen(sys.stdout.fileno(), "w", buffering=1, closefd=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def say(message: str) -> None:
    """A line on standard error. The work goes on if that cannot be written."""
    try:
        print(f"smoothgram: {printable(message)}", file=sys.stderr)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Keep Python from reporting, as it exits, that it could not flush."""
    with suppress(io.UnsupportedOperation), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())
