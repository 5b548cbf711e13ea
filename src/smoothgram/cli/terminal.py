"""Messages and progress bars on standard error."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from smoothgram.cli import streams
from smoothgram.runtime import messages

_SECONDS_BEFORE_BARS = 0.3  # so that a quick command draws none
_started = time.monotonic()


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        streams.say(record.getMessage())


def set_up(quiet: bool) -> None:
    messages.logger.handlers = [logging.NullHandler() if quiet else _Notices()]
    if not quiet and sys.stderr.isatty():
        messages.show_progress_with(_bar)


def results_are_streaming() -> None:
    """Draw no progress bars if results go to the same terminal, since the two would mix."""
    if sys.stdout.isatty():
        messages.show_progress_with(None)


_bars: list[Any] = []


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[messages.Advance]:
    """Only the outermost stage that has been running for a while draws a bar."""
    done, bar = 0, None

    def advance(amount: int) -> None:
        nonlocal done, bar
        done += amount
        if bar:
            bar.update(bar.task_ids[0], completed=done)
        elif not _bars and time.monotonic() - _started > _SECONDS_BEFORE_BARS:
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(description, total=total, completed=done)
            _bars.append(stack.enter_context(bar))
            stack.callback(_bars.clear)

    with ExitStack() as stack:
        advance(0)
        yield advance
