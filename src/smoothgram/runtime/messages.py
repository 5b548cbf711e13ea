"""Notices and progress. The library reports them here, and the command line shows them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

logger = logging.getLogger("smoothgram")
_prefix: ContextVar[str | None] = ContextVar("prefix", default="")


def notice(message: str) -> None:
    """Tell the user of something that is no error. It reaches standard error by default."""
    if (prefix := _prefix.get()) is not None:
        logger.warning("%s%s", prefix, message)


@contextmanager
def prefixed(subject: str | None) -> Iterator[None]:
    """Say what the notices within are about. None, here or further out, drops them."""
    quiet = subject is None or _prefix.get() is None
    token = _prefix.set(None if quiet else f"{subject}: ")
    try:
        yield
    finally:
        _prefix.reset(token)


def silenced() -> AbstractContextManager[None]:
    return prefixed(None)


@contextmanager
def _no_display(description: str, total: int | None) -> Iterator[Advance]:
    yield lambda amount: None


_display: Display = _no_display


def show_progress_with(display: Display | None) -> None:
    global _display
    _display = display or _no_display


def progress(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """A stage of work. Call what it yields with each amount done, out of `total` if known."""
    return _display(description, total)
