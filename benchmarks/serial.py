"""How much of one command's CPU time no further core could take, and where that is spent.

    python -m benchmarks.serial train text.txt -o model.sgram --threads 16

The serial time is the critical path: the calling thread's own CPU time, which includes all that
it reads, merges or writes in order, plus the longest task of each thread pool that it opens. A
task that opens pools is measured in the same way. So the result does not depend on how many cores
there are. Starting Python, importing and loading kernels are start-up, and are shown apart.
Time that tasks spend holding the GIL is not seen.
"""

import atexit
import importlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

_REPORT = "SERIAL_REPORT"  # names the file where the measured process leaves its findings


class Shares(NamedTuple):
    """In seconds."""

    wall: float
    cpu: float  # without start-up
    system: float  # the operating system's part of all the CPU time
    start_up: float
    places: dict[str, float]  # the serial time, by where it was spent

    @property
    def serial(self) -> float:
        return sum(self.places.values())


def measure(*arguments: object) -> Shares:
    """Run `smoothgram` with these arguments in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        report, start = Path(folder, "report"), time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-P", __file__, *map(str, arguments)],
            env=os.environ | {_REPORT: str(report), "OPENBLAS_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        if process.returncode:
            raise RuntimeError(f"smoothgram failed on {arguments}")
        start_up, before_exit, places = json.loads(report.read_text())
    cpu = usage.ru_utime + usage.ru_stime
    places["exit"] = cpu - before_exit
    return Shares(wall, cpu - start_up, usage.ru_stime, start_up, places)


class _Thread(threading.local):
    """The critical path of the task that this thread is running."""

    def __init__(self) -> None:
        self.path, self.clock, self.is_starting_up = Counter(), time.thread_time(), False

    def lap(self) -> float:
        before, self.clock = self.clock, time.thread_time()
        return self.clock - before


def _caller() -> str:
    frame = sys._getframe(2)
    while Path(frame.f_code.co_filename).name in ("threads.py", "contextlib.py"):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).stem}.{frame.f_code.co_name}"


def _run_measured(report: Path) -> None:
    from smoothgram import __main__
    from smoothgram.runtime import threads

    kernels = importlib.import_module("smoothgram.jit.kernel")
    thread, start_up = _Thread(), [time.process_time()]

    def as_start_up(function):
        def timed(*arguments):
            if thread.is_starting_up:
                return function(*arguments)
            thread.is_starting_up, start = True, time.thread_time()
            try:
                return function(*arguments)
            finally:
                start_up.append(spent := time.thread_time() - start)
                thread.is_starting_up, thread.clock = False, thread.clock + spent

        return timed

    class Pool(threads._Pool):
        def __init__(self, work, *arguments):
            self.name, self.paths = _caller(), [Counter()]
            thread.path[f"before {self.name}"] += thread.lap()

            def task(item):
                thread.path[f"caller during {self.name}"] += thread.lap()
                outer, thread.path = thread.path, Counter()
                try:
                    return work(item)
                finally:
                    thread.path[f"longest task of {self.name}"] += thread.lap()
                    self.paths.append(thread.path)
                    thread.path = outer

            super().__init__(task, *arguments)

        def close(self):
            super().close()
            thread.path[f"caller during {self.name}"] += thread.lap()
            thread.path.update(max(self.paths, key=Counter.total))

    def finish():
        thread.path["after the last pool"] += thread.lap()
        report.write_text(json.dumps([sum(start_up), time.process_time(), thread.path]))

    importlib._bootstrap._find_and_load = as_start_up(importlib._bootstrap._find_and_load)
    kernels.load, threads._Pool = as_start_up(kernels.load), Pool
    atexit.register(finish)
    __main__.run()


if __name__ == "__main__":
    if _REPORT in os.environ:
        _run_measured(Path(os.environ.pop(_REPORT)))
    else:
        found = measure(*sys.argv[1:])
        print(
            f"wall {found.wall:.2f} s, start-up {found.start_up:.2f} s, other CPU {found.cpu:.2f} "
            f"s, system {found.system:.2f} s, serial {found.serial / found.cpu:.1%}"
        )
        for place, seconds in Counter(found.places).most_common(14):
            print(f"{seconds * 1000:7.0f} ms  {place}")
