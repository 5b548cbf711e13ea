"""Run kernels side by side. Each pool ends with its call, so forking stays safe."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from itertools import chain, islice
from threading import Event
from typing import TypeVar

from smoothgram.runtime.errors import SmoothgramError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 1024


def thread_count(threads: int | None) -> int:
    """`threads`, or the number of cores that this process may use."""
    if threads is None:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    if not 1 <= threads <= MAX_THREADS:
        raise SmoothgramError(f"--threads must be from 1 to {MAX_THREADS}, not {threads}")
    return threads


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Yield `work(item)` in order, holding only a few items and results at a time."""
    items = iter(items)
    first_two = list(islice(items, 2 if threads > 1 else 0))
    if len(first_two) < 2:
        yield from map(work, chain(first_two, items))
        return
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in chain(first_two, items):
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def run_all(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`work(item)` for every item, in order. No thread waits for a slow neighbour."""
    items = list(items)
    if threads == 1 or len(items) < 2:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def completed_map(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int, stop: Event | None = None
) -> Iterator[tuple[int, Result]]:
    """Each item's place and `work(item)`, as they finish. A failure sets `stop`, for long work."""
    pool = ThreadPoolExecutor(threads)
    try:
        places = {pool.submit(work, item): place for place, item in enumerate(items)}
        for future in as_completed(places):
            yield places.pop(future), future.result()
    except BaseException:
        if stop:
            stop.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def slices(length: int, size: int = 1 << 18) -> list[slice]:
    """`range(length)` in runs of at most `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
