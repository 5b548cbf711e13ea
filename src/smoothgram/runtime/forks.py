"""Keep a forked child from waiting for ever on a thread that only its parent has."""

import os
import sys
import threading
import time
from functools import cached_property
from types import FrameType

_PACKAGE = __name__.partition(".")[0]
_IMPORT_SECONDS = 20  # an import may itself be waiting for the thread that forks

# A fork waits for this lock. It guards what a child could not take over half done: LLVM's state.
no_fork = threading.RLock()


class ProcessLock:
    """A lock that starts free in each process, for work that a child can simply do again."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.Lock] = {}

    def __enter__(self) -> None:
        self._by_process.setdefault(os.getpid(), threading.Lock()).acquire()

    def __exit__(self, *error: object) -> None:
        self._by_process[os.getpid()].release()


def _before_fork() -> None:
    """Take `no_fork` between our imports, since a child can never finish one that has begun."""
    deadline = time.monotonic() + _IMPORT_SECONDS
    no_fork.acquire()
    while _another_thread_imports() and time.monotonic() < deadline:
        no_fork.release()
        time.sleep(0.01)
        no_fork.acquire()


def _another_thread_imports() -> bool:
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return any(map(_imports_for_us, frames.values()))


def _imports_for_us(frame: FrameType | None) -> bool:
    """Whether this stack holds an import that our code began."""
    is_importing = False
    while frame:
        is_importing |= frame.f_code.co_filename.startswith("<frozen importlib")
        if is_importing and _is_ours(frame.f_globals.get("__name__")):
            return True
        frame = frame.f_back
    return False


def _is_ours(module_name: object) -> bool:
    return str(module_name).partition(".")[0] == _PACKAGE


def _free_cached_properties() -> None:
    """Before Python 3.12, each `cached_property` holds a lock while it computes."""
    modules = [module for name, module in list(sys.modules.items()) if module and _is_ours(name)]
    items = [item for module in modules for item in vars(module).values()]
    for owner in {item for item in items if isinstance(item, type)}:
        for member in vars(owner).values():
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=no_fork.release, after_in_child=no_fork.release
    )
    if sys.version_info < (3, 12):
        os.register_at_fork(after_in_child=_free_cached_properties)
