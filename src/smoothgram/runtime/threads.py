"""Run kernels side by side. Each pool ends with its call, so forking stays safe."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import chain, islice
from queue import Empty, SimpleQueue
from threading import Condition, Event, Lock, Thread, current_thread
from time import monotonic
from typing import Generic, TypeVar

from smoothgram.runtime import cgroups
from smoothgram.runtime.address_space import address_space_left
from smoothgram.runtime.errors import SmoothgramError, option
from smoothgram.runtime.numbers import whole_number

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 1024
_ADDRESS_SPACE_PER_THREAD = 256 << 20  # bytes, for its stack, malloc arena and work
_IDLE_SECONDS = 0.1


def thread_count(threads: int | None) -> int:
    """`threads`, or the cores that this process's affinity and CPU quota let it use."""
    if threads is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
        return min(cores, _cpu_quota(int(monotonic())), MAX_THREADS)
    threads = whole_number(threads, option("threads"))
    if not 1 <= threads <= MAX_THREADS:
        raise SmoothgramError(f"{option('threads')} must be from 1 to {MAX_THREADS}, not {threads}")
    return threads


@lru_cache(1)
def _cpu_quota(second: int) -> int:
    """Read at most once a second, since it takes longer than scoring a small batch."""
    return cgroups.cpu_limit() or MAX_THREADS


class _Task(Generic[Item, Result]):
    """A future that costs the calling thread a fraction of what the standard one does."""

    def __init__(self, item: Item) -> None:
        self._item, self._error, self._unfinished = item, list[BaseException](), Lock()
        self._unfinished.acquire()

    def run(self, work: Callable[[Item], Result]) -> None:
        try:
            self._result = work(self._item)
        except BaseException as error:
            self._error.append(error)
        del self._item
        self._unfinished.release()

    def result(self) -> Result:
        with self._unfinished:
            pass
        if self._error:
            raise self._error.pop()
        return self._result


class _Pool(Generic[Item, Result]):
    """Up to `threads` threads. They end when idle, so a pool left open cannot hold up the exit.

    Unlike `ThreadPoolExecutor`, it works after the main thread has ended, and makes do with the
    threads that the system allows: with none, the caller does the work.
    """

    def __init__(self, work: Callable[[Item], Result], threads: int) -> None:
        self._work = work
        self._threads = min(threads, address_space_left() // _ADDRESS_SPACE_PER_THREAD)
        self._waiting: deque[_Task[Item, Result]] = deque()
        self._running: set[Thread] = set()
        self._idle, self._is_closed = 0, False
        self._changed = Condition(Lock())

    def submit(self, items: Iterable[Item]) -> list[_Task[Item, Result]]:
        tasks: list[_Task[Item, Result]] = [_Task(item) for item in items]
        with self._changed:
            unserved = len(self._waiting) + len(tasks) - self._idle
            for _ in range(min(unserved, self._threads - len(self._running))):
                self._start_thread()
            if self._running:
                self._waiting += tasks
                self._changed.notify(len(tasks))
                return tasks
        for task in tasks:
            task.run(self._work)
            task.result()  # a failure, or Ctrl-C, must not wait for the other items
        return tasks

    def _start_thread(self) -> None:
        thread: Thread = Thread(target=lambda: self._serve(thread), name="smoothgram")
        try:
            thread.start()
        except RuntimeError:  # a limit on memory or processes, or Python is exiting
            self._threads = len(self._running)
        else:
            self._running.add(thread)

    def _serve(self, thread: Thread) -> None:
        while True:
            with self._changed:
                self._idle += 1
                self._changed.wait_for(lambda: self._waiting or self._is_closed, _IDLE_SECONDS)
                self._idle -= 1
                if not self._waiting:
                    self._running.discard(thread)
                    return
                task = self._waiting.popleft()
            task.run(self._work)
            del task

    def close(self) -> None:
        """Drop the items that wait, and let those in hand finish."""
        with self._changed:
            self._waiting.clear()
            self._is_closed, running = True, list(self._running)
            self._changed.notify_all()
        for thread in running:
            if thread is not current_thread():  # the garbage collector may close it from there
                thread.join()


class OrderedTasks(Generic[Item, Result]):
    """`ordered_map` for a caller that pushes the items. With no threads, it does the work."""

    def __init__(self, work: Callable[[Item], Result], threads: int) -> None:
        self._pool, self._most_pending = _Pool(work, threads), 2 * threads
        self._pending: deque[_Task[Item, Result]] = deque()

    def add(self, item: Item) -> list[Result]:
        """Start on an item. If too many are then pending, wait for the oldest and return it."""
        self._pending += self._pool.submit([item])
        return [self._pending.popleft().result()] if len(self._pending) > self._most_pending else []

    def rest(self) -> Iterator[Result]:
        while self._pending:
            yield self._pending.popleft().result()

    def close(self) -> None:
        self._pool.close()


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Yield `work(item)` in order, holding only a few items and results at a time."""
    items = iter(items)
    first_two = list(islice(items, 2 if threads > 1 else 0))
    if len(first_two) < 2:
        yield from map(work, chain(first_two, items))
        return
    with closing(OrderedTasks(work, threads)) as tasks:
        for item in chain(first_two, items):
            yield from tasks.add(item)
        yield from tasks.rest()


def run_all(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`work(item)` for every item, in order. No thread waits for a slow neighbour."""
    items = list(items)
    if threads == 1 or len(items) < 2:
        return [work(item) for item in items]
    with closing(_Pool(work, threads)) as pool:
        return [task.result() for task in pool.submit(items)]


def completed_map(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int, stop: Event | None = None
) -> Iterator[tuple[int, Result]]:
    """Each item's index and `work(item)`, as they finish. A failure sets `stop`, for long work."""
    finished: SimpleQueue[int] = SimpleQueue()

    def announcing(place: int) -> Result:
        try:
            return work(items[place])
        finally:
            finished.put(place)

    with closing(_Pool(announcing, threads)) as pool:
        try:
            tasks = dict(enumerate(pool.submit(range(len(items)))))
            while tasks:
                place = _next_in(finished)
                yield place, tasks.pop(place).result()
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
