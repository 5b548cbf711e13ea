"""The `smoothgram` command, and how it fails: a line or two, and no traceback."""

import errno
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from smoothgram.cli import filtering, kenlm_commands, making, scoring, studying
from smoothgram.runtime.errors import SmoothgramError, printable
from smoothgram.version import __version__

_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        # Click would print a blank line for Ctrl-C, and exit with 1 on a closed pipe.
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except KeyboardInterrupt:
            _fail("interrupted", _INTERRUPTED)
        except OSError as error:
            if not _is_closed_pipe(error):
                raise
            _discard_output()
            sys.exit(_PIPE_CLOSED)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="smoothgram")
def commands() -> None:
    """N-gram language models: count text, smooth the counts, and say how good the model is.

    Text is UTF-8, one sentence a line. `-` is standard input or output, and files may be
    compressed (.gz, .bz2, .xz, .zst). Start with `smoothgram demo`.
    """


for _module in (making, scoring, filtering, studying, kenlm_commands):
    for _command in _module.COMMANDS:
        commands.add_command(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, lambda number, _: _fail("terminated", 128 + number))
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # no nohup
        signal.signal(signal.SIGHUP, lambda number, _: _fail("hung up", 128 + number))
    if isinstance(getattr(sys.stdout, "buffer", None), io.FileIO):
        # Under PYTHONUNBUFFERED, a write to a full disk would drop its end without an error.
        sys.stdout = os.fdopen(sys.stdout.fileno(), "w", buffering=1, closefd=False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        sys.exit(commands.main(arguments, "smoothgram", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "smoothgram"
        _fail(f"{error.format_message()} See `{command} --help`.", error.exit_code)
    except click.Abort:
        _fail("interrupted", _INTERRUPTED)
    except SmoothgramError as error:
        _fail(str(error))
    except OSError as error:
        if error.filename is None:
            _discard_output()
        _fail(_describe(error))
    except MemoryError:
        _fail("out of memory; in training, pass --memory")


def _is_closed_pipe(error: OSError) -> bool:
    as_windows_says = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and as_windows_says)


def _describe(error: OSError) -> str:
    cause = (error.strerror or str(error)).lower()
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        name = error.filename or "the output"
        return f"cannot write {name}: {cause}; free some space, or write elsewhere"
    return f"{error.filename}: {cause}" if error.filename else cause


def _discard_output() -> None:
    """Keep Python from reporting, as it exits, that it could not flush."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"smoothgram: {printable(message)}", file=sys.stderr)
    sys.exit(status)
