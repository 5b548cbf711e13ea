"""Run tasks on this process's threads, or on a Dask cluster."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from threading import Event
from typing import Any, TypeVar

from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.extras import require
from smoothgram.runtime.threads import completed_map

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
        """Each item's place and result, as they come. On a cluster a task may run twice."""
        if self.client is None:
            yield from completed_map(work, items, self.threads, stop)
            return
        from distributed import CancelledError, KilledWorker, as_completed

        futures = self.client.map(_call, [_Task(work, item) for item in items], pure=False)
        places = {future.key: place for place, future in enumerate(futures)}
        try:
            for future in as_completed(futures, loop=self.client.loop):
                yield places[future.key], future.result()
                future.release()  # or it would run again if its worker died
        except (KilledWorker, CancelledError) as error:
            raise SmoothgramError(f"the cluster lost a task: {error}") from None
        finally:
            if unfinished := [future for future in futures if future.status == "pending"]:
                self.client.cancel(unfinished)


class _Task:
    """Keeps Dask from looking inside a task's arguments."""

    def __init__(self, work: Callable[[Any], Any], item: Any) -> None:
        self.work, self.item = work, item


def _call(task: _Task) -> Any:
    return task.work(task.item)


@contextmanager
def workers_on(cluster: Cluster | None, threads: int) -> Iterator[Workers]:
    if not isinstance(cluster, str):
        yield Workers(threads, cluster)
        return
    distributed = require("distributed", "cluster", "--cluster")
    with ExitStack() as stack:
        if cluster == "local":
            cluster = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=threads,
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",
                    memory_limit=0,
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = distributed.Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SmoothgramError(
                f"no Dask scheduler answers at {quoted(cluster)}: {error}"
            ) from None
        yield Workers(threads, stack.enter_context(client))
