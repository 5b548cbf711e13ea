"""Notices and progress. The library reports them here, and the command line shows them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

logger = logging.getLogger("smoothgram")


def notice(message: str) -> None:
    """Tell the user of something that is no error. It reaches standard error by default."""
    logger.warning("%s", message)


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
