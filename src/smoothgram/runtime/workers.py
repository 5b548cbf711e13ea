"""Run tasks on this process's threads, or on a Dask cluster."""

import logging
import os
import pickle
import shutil
import signal
import socket
import stat
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

from smoothgram.runtime.errors import SmoothgramError, option, quoted
from smoothgram.runtime.extras import require
from smoothgram.runtime.files import FileName, real_path, remove_partials
from smoothgram.runtime.messages import logger, notice
from smoothgram.runtime.threads import completed_map
from smoothgram.version import __version__

Item = TypeVar("Item")
Result = TypeVar("Result")

# An address, "local", or a `distributed.Client`.
Cluster = Any

PARTIALS = ".partials"  # in a task folder: see `files.listing_partials`

_CONNECT_SECONDS = 10
_LARGE_WORK_BYTES = 1 << 16  # it is sent to each worker once, and not with each task
_BATCHES_A_THREAD = 4  # so that none is left long with the last
_FEWEST_BATCHES_ON_DASK = 8  # its workers may not have started yet


class Workers:
    def __init__(self, threads: int, client: Any = None) -> None:
        self.threads, self.client = threads, client

    @property
    def batches(self) -> int:
        """How many tasks to divide a job into."""
        if self.client is None:
            return _BATCHES_A_THREAD * self.threads
        with _reporting_failures(self.client):
            threads = sum(self.client.nthreads().values())
        return max(_BATCHES_A_THREAD * threads, _FEWEST_BATCHES_ON_DASK)

    def map_in_batches(
        self, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[int, Result]]:
        """`map` for many small items, as each Dask task costs its caller milliseconds."""
        if self.client is None or not items:
            yield from self.map(work, items)
            return
        count = min(self.batches, len(items))
        batches = [items[first::count] for first in range(count)]
        for first, results in self.map(partial(_each, work), batches):
            yield from zip(range(first, len(items), count), results, strict=True)

    def map(
        self, work: Callable[[Item], Result], items: Sequence[Item], stop: Event | None = None
    ) -> Iterator[tuple[int, Result]]:
        """Each item's index and result, as they come. On a cluster a task may run twice."""
        if self.client is None or not items:
            yield from completed_map(work, items, self.threads, stop)
            return
        from distributed import as_completed

        # As bytes, which the scheduler passes on unopened: it may not see the files they name.
        shared = pickle.dumps(work)
        tasks = [pickle.dumps(item) for item in items]
        futures = []
        try:
            with _reporting_failures(self.client):
                # Dask would key a large keyword argument by its name, which every call shares.
                if len(shared) > _LARGE_WORK_BYTES:
                    shared = self.client.submit(bytes, shared, pure=False)
                same = [[value] * len(tasks) for value in (shared, __version__)]
                futures = self.client.map(_call, tasks, *same, pure=False)
                places = {future.key: place for place, future in enumerate(futures)}
                for future in as_completed(futures, loop=self.client.loop):
                    yield places[future.key], future.result()
                    future.release()  # or it would run again if its worker died
        finally:
            unfinished = [future for future in futures if future.status == "pending"]
            if unfinished and self.client.status == "running":
                self.client.cancel(unfinished)


@contextmanager
def _reporting_failures(client: Any) -> Iterator[None]:
    from distributed import CancelledError, KilledWorker

    try:
        yield
    except KilledWorker:
        raise SmoothgramError(
            "one task has killed several workers, so Dask gave it up; they may need more "
            "memory, and their logs will say"
        ) from None
    except (Exception, CancelledError) as error:
        if client.status == "running" and not isinstance(error, CancelledError):
            raise
        raise SmoothgramError(
            "the Dask scheduler has gone, or has cancelled the tasks; check it, and run again"
        ) from None


def _each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [*map(work, items)]


def _call(item: bytes, work: bytes, version: str) -> Any:
    if version != __version__:
        raise SmoothgramError(
            f"a worker has smoothgram {__version__}, and this is {version}; install the same on all"
        )
    return pickle.loads(work)(pickle.loads(item))


@contextmanager
def task_folder(parent: FileName | None, prefix: str, key: str | None = None) -> Iterator[Path]:
    """A private folder: the one that a killed run with this `key` left, or else a new one.

    Any others with this prefix that killed runs left are removed. A run holds a lock in its folder,
    and the system frees that lock however the run ends.
    """
    parent = real_path(parent or tempfile.gettempdir())
    folder = None
    with ExitStack() as stack:
        stack.callback(lambda: folder and _remove(folder))
        for other in list(parent.glob(f"{prefix}*")):
            with ExitStack() as lock:
                if not _take_if_abandoned(other, lock):
                    continue
                remove_partials(other / PARTIALS)
                if key and not folder and (other / f".key-{key}").exists():
                    folder = other
                    stack.push(lock.pop_all())
                    continue
                forget_key(other)
            _remove(other)
        if not folder:
            folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
            with suppress(OSError, NotImplementedError):  # a file system may have no locks
                stack.enter_context(_lock(folder))
                _claim(folder).touch()
                if key:
                    (folder / f".key-{key}").touch()
        stack.callback(forget_key, folder)
        yield folder


def forget_key(folder: Path) -> None:
    """Done under the lock, so that no run resumes in a folder that is being removed."""
    with suppress(OSError):
        for path in folder.glob(".key-*"):
            path.unlink()


def _lock(folder: Path) -> Any:
    from filelock import FileLock

    return FileLock(folder / ".lock", timeout=0, thread_local=False)


def _claim(folder: Path) -> Path:
    """A file made once the lock is held. It names the host, as other hosts may not see the lock."""
    return folder / f".locked-on-{socket.gethostname()}"


def _take_if_abandoned(folder: Path, stack: ExitStack) -> bool:
    """Hold its lock in `stack`. Only a folder that no other user can have written to is trusted."""
    with suppress(OSError, NotImplementedError):  # a held lock raises TimeoutError, an OSError
        status = folder.lstat()
        is_private = not hasattr(os, "getuid") or (
            status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        )
        if is_private and not folder.is_symlink() and _claim(folder).exists():
            stack.enter_context(_lock(folder))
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
