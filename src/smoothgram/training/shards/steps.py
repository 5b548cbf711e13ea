"""Run a job's steps so that a killed run can resume.

Each task saves its result under its step's number and its own, and only then deletes the files
that it has used up. A run that resumes asks for the same steps in the same order, and is given the
saved results. So what a step does must depend only on the run's key and on earlier results, and
never on which task finished first.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from smoothgram.runtime.messages import Advance
from smoothgram.runtime.workers import Workers
from smoothgram.training.shards import workspace

Item = TypeVar("Item")
Result = TypeVar("Result")


class Steps:
    def __init__(self, folder: Path, workers: Workers) -> None:
        self.folder, self.workers, self._numbers = folder, workers, count()

    @property
    def is_resuming(self) -> bool:
        return (self.folder / "step-0").exists()

    def run(
        self,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        used_up: Callable[[Item], Iterable[Path]] = lambda item: (),
        advance: Advance = lambda amount: None,
    ) -> list[Result]:
        """`work(item)` for each item, in order, on the workers."""
        step = self._next_step()
        tasks = [(f"{step}-{at}", item, [*used_up(item)]) for at, item in enumerate(items)]
        results = {}
        for at, result in self.workers.map_in_batches(partial(_task, work), tasks):
            results[at] = result
            advance(1)
        return [results[at] for at in range(len(items))]

    def run_here(self, work: Callable[[], Result]) -> Result:
        """A step that only the calling process can do."""
        return _once(work, self._next_step())

    def remove(self, paths: Sequence[Path]) -> None:
        """Freeing a large file takes time, so that too is left to the workers."""
        list(self.workers.map_in_batches(_remove, paths))

    def _next_step(self) -> Path:
        return self.folder / f"step-{next(self._numbers)}"


def _task(work: Callable[[Any], Result], task: tuple[str, Any, list[Path]]) -> Result:
    record, item, used_up = task
    result = _once(partial(work, item), Path(record))
    for path in used_up:
        _remove(path)
    return result


def _once(work: Callable[[], Result], record: Path) -> Result:
    if not record.exists():
        try:
            result = work()
        except FileNotFoundError:
            if not record.exists():  # or else the same task has finished on another worker
                raise
        else:
            workspace.save(record.parent, result).replace(record)
            return result
    return workspace.load(record)


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
