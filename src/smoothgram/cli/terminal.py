"""Messages and progress bars on standard error."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from smoothgram.runtime import messages
from smoothgram.runtime.errors import printable

_PATIENCE = 0.3  # seconds of a command that pass before any bar is worth drawing
_started = time.monotonic()


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"smoothgram: {printable(record.getMessage())}", file=sys.stderr)


def set_up(quiet: bool) -> None:
    messages.logger.handlers = [logging.NullHandler() if quiet else _Notices()]
    if not quiet and sys.stderr.isatty():
        messages.show_progress_with(_bar)


def results_are_streaming() -> None:
    """A bar would be torn up by results on the same screen."""
    if sys.stdout.isatty():
        messages.show_progress_with(None)


_bars: list[Any] = []


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[messages.Advance]:
    """Only the outermost stage that has been running for a while draws a bar."""
    done, own = 0, None

    def advance(amount: int) -> None:
        nonlocal done, own
        done += amount
        if own:
            own.update(own.task_ids[0], completed=done)
        elif not _bars and time.monotonic() - _started > _PATIENCE:
            from rich.console import Console
            from rich.progress import Progress

            own = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            own.add_task(description, total=total, completed=done)
            _bars.append(stack.enter_context(own))
            stack.callback(_bars.clear)

    with ExitStack() as stack:
        advance(0)
        yield advance
