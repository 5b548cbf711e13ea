"""Run tasks on this process's threads, or on a Dask cluster."""

import logging
import os
import pickle
import shutil
import signal
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

from smoothgram.runtime.errors import SmoothgramError, option, quoted
from smoothgram.runtime.extras import require
from smoothgram.runtime.files import FileName, real_path
from smoothgram.runtime.messages import logger, notice
from smoothgram.runtime.threads import completed_map
from smoothgram.version import __version__

Item = TypeVar("Item")
Result = TypeVar("Result")

# An address, "local", or a `distributed.Client`.
Cluster = Any

_CONNECT_SECONDS = 10


class Workers:
    def __init__(self, threads: int, client: Any = None) -> None:
        self.threads, self.client = threads, client

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], stop: Event | None = None
    ) -> Iterator[tuple[int, Result]]:
        """Each item's index and result, as they come. On a cluster a task may run twice."""
        if self.client is None:
            yield from completed_map(work, items, self.threads, stop)
            return
        from distributed import CancelledError, KilledWorker, as_completed

        # As bytes, which the scheduler passes on unopened: it may not see the files they name.
        shared = pickle.dumps(work)
        tasks = [pickle.dumps(item) for item in items]
        futures = []
        try:
            futures = self.client.map(_call, tasks, work=shared, version=__version__, pure=False)
            places = {future.key: place for place, future in enumerate(futures)}
            for future in as_completed(futures, loop=self.client.loop):
                yield places[future.key], future.result()
                future.release()  # or it would run again if its worker died
        except KilledWorker:
            raise SmoothgramError(
                "one task has killed several workers, so Dask gave it up; they may need more "
                "memory, and their logs will say"
            ) from None
        except (Exception, CancelledError) as error:
            if self.client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise SmoothgramError(
                "the Dask scheduler has gone, or has cancelled the tasks; check it, and run again"
            ) from None
        finally:
            unfinished = [future for future in futures if future.status == "pending"]
            if unfinished and self.client.status == "running":
                self.client.cancel(unfinished)


def _call(item: bytes, work: bytes, version: str) -> Any:
    if version != __version__:
        raise SmoothgramError(
            f"a worker has smoothgram {__version__}, and this is {version}; install the same on all"
        )
    return pickle.loads(work)(pickle.loads(item))


@contextmanager
def task_folder(parent: FileName | None, prefix: str) -> Iterator[Path]:
    """A new private folder. Those with this prefix that killed runs left are removed first.

    A run holds a lock in its folder, and the system frees that lock however the run ends.
    """
    parent = real_path(parent or tempfile.gettempdir())
    for other in list(parent.glob(f"{prefix}*")):
        if _is_abandoned(other):
            _remove(other)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    with ExitStack() as stack:
        stack.callback(_remove, folder)
        with suppress(OSError, NotImplementedError):  # a file system may have no locks
            stack.enter_context(_lock(folder))
            _claim(folder).touch()
        yield folder


def _lock(folder: Path) -> Any:
    from filelock import FileLock

    return FileLock(folder / ".lock", timeout=0, thread_local=False)


def _claim(folder: Path) -> Path:
    """A file made once the lock is held. It names the host, as other hosts may not see the lock."""
    return folder / f".locked-on-{socket.gethostname()}"


def _is_abandoned(folder: Path) -> bool:
    with suppress(OSError, NotImplementedError):  # a held lock raises TimeoutError, an OSError
        is_mine = not hasattr(os, "getuid") or folder.lstat().st_uid == os.getuid()
        if is_mine and not folder.is_symlink() and _claim(folder).exists():
            with _lock(folder):
                return True
    return False


def _remove(folder: Path) -> None:
    """Remove the folder even while tasks write to it, since Dask cannot stop a running task."""
    with suppress(OSError):  # under another name, no task can add to it
        folder = folder.rename(folder.with_name(f"{folder.name}-ended"))
    try:
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        shutil.rmtree(folder, ignore_errors=True)  # Ctrl-C may have cut the first short


@contextmanager
def workers_on(cluster: Cluster | None, threads: int) -> Iterator[Workers]:
    if cluster is None:
        yield Workers(threads)
        return
    distributed = require("distributed", "cluster", option("cluster"))
    with ExitStack() as stack:
        is_ours = cluster == "local"
        if is_ours:
            cluster = stack.enter_context(_local_cluster(threads))
        client = cluster
        if not isinstance(cluster, distributed.Client):
            log = logging.getLogger("distributed.client")  # it prints tracebacks of what we report
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)
            try:
                client = distributed.Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise SmoothgramError(
                    f"no Dask scheduler answers at {quoted(str(cluster))} ({error}); "
                    f"give the address that `dask scheduler` prints, "
                    f"or {option('cluster', 'local')}"
                ) from None
            stack.enter_context(client)
        if is_ours:  # its workers share our terminal, but not --quiet
            client.run(logger.setLevel, logging.ERROR)
        if not client.nthreads():
            notice("the cluster has no workers yet, so its tasks will wait for one")
        yield Workers(threads, client)


@contextmanager
def _local_cluster(workers: int) -> Iterator[Any]:
    import dask
    import distributed

    with ExitStack() as stack:
        scratch = stack.enter_context(task_folder(None, "smoothgram-dask-"))  # Dask would leave it
        stack.enter_context(dask.config.set(temporary_directory=str(scratch)))
        with _children_deaf_to_ctrl_c():
            cluster = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=workers,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",
                    memory_limit=0,
                    silence_logs=logging.CRITICAL,
                )
            )
        yield cluster


@contextmanager
def _children_deaf_to_ctrl_c() -> Iterator[None]:
    """A terminal signals the workers too, and each would print a traceback. We end them anyway."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # starting it later would unblock the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
