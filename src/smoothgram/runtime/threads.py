"""Run kernels side by side. Each pool ends with its call, so forking stays safe."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from itertools import chain, islice
from queue import Empty, SimpleQueue
from threading import Condition, Event, Thread
from typing import Generic, TypeVar

from smoothgram.runtime.address_space import address_space_left
from smoothgram.runtime.errors import SmoothgramError, option
from smoothgram.runtime.numbers import whole_number

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 1024
_ADDRESS_SPACE_PER_THREAD = 256 << 20  # bytes, for its stack, malloc arena and work


def thread_count(threads: int | None) -> int:
    """`threads`, or the number of cores that this process may use."""
    if threads is None:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    threads = whole_number(threads, option("threads"))
    if not 1 <= threads <= MAX_THREADS:
        raise SmoothgramError(f"{option('threads')} must be from 1 to {MAX_THREADS}, not {threads}")
    return threads


class _Pool(Generic[Item, Result]):
    """Up to `threads` threads, each of which ends when no item waits.

    Unlike `ThreadPoolExecutor`, it works after the main thread has ended, and makes do with the
    threads that the system allows: with none, the caller does the work.
    """

    def __init__(self, work: Callable[[Item], Result], threads: int) -> None:
        self._work = work
        self._threads = min(threads, address_space_left() // _ADDRESS_SPACE_PER_THREAD)
        self._waiting: deque[tuple[Item, Future[Result]]] = deque()
        self._running: set[object] = set()  # a token for each thread that is at work
        self._changed = Condition()

    def submit(self, item: Item) -> Future[Result]:
        future: Future[Result] = Future()
        with self._changed:
            self._waiting.append((item, future))
            if len(self._running) < self._threads:
                self._start_thread()
            if self._running:
                return future
            self._waiting.pop()
        future.set_result(self._work(item))
        return future

    def _start_thread(self) -> None:
        token = object()
        try:
            Thread(target=self._serve, args=[token], name="smoothgram").start()
        except RuntimeError:  # a limit on memory or processes, or Python is exiting
            self._threads = len(self._running)
        else:
            self._running.add(token)

    def _serve(self, token: object) -> None:
        while True:
            with self._changed:
                if not self._waiting:
                    self._running.discard(token)
                    self._changed.notify_all()
                    return
                item, future = self._waiting.popleft()
            try:
                future.set_result(self._work(item))
            except BaseException as error:
                future.set_exception(error)
            del item, future

    def close(self) -> None:
        """Drop the items that wait, and let those in hand finish."""
        with self._changed:
            self._waiting.clear()
            self._changed.wait_for(lambda: not self._running)


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Yield `work(item)` in order, holding only a few items and results at a time."""
    items = iter(items)
    first_two = list(islice(items, 2 if threads > 1 else 0))
    if len(first_two) < 2:
        yield from map(work, chain(first_two, items))
        return
    pending: deque[Future[Result]] = deque()
    with closing(_Pool(work, threads)) as pool:
        for item in chain(first_two, items):
            pending.append(pool.submit(item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def run_all(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`work(item)` for every item, in order. No thread waits for a slow neighbour."""
    items = list(items)
    if threads == 1 or len(items) < 2:
        return [work(item) for item in items]
    with closing(_Pool(work, threads)) as pool:
        futures = [pool.submit(item) for item in items]
        return [future.result() for future in futures]


def completed_map(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int, stop: Event | None = None
) -> Iterator[tuple[int, Result]]:
    """Each item's index and `work(item)`, as they finish. A failure sets `stop`, for long work."""
    with closing(_Pool(work, threads)) as pool:
        try:
            places = {pool.submit(item): place for place, item in enumerate(items)}
            finished: SimpleQueue[Future[Result]] = SimpleQueue()
            for future in places:
                future.add_done_callback(finished.put)
            while places:
                future = _next_in(finished)
                yield places.pop(future), future.result()
        except BaseException:
            if stop:
                stop.set()
            raise


def _next_in(queue: SimpleQueue[Item]) -> Item:
    """Waits in short steps, since on Windows Ctrl-C does not interrupt a wait."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.1)


def slices(length: int, size: int = 1 << 18) -> list[slice]:
    """`range(length)` in runs of at most `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
