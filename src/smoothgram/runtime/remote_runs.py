"""Have a cluster's workers go through the runs of a model, and write them into its file."""

import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import xxhash

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.threads import slices

if TYPE_CHECKING:
    from smoothgram.runtime.workers import Workers

Run = TypeVar("Run")
Result = TypeVar("Result")

_BYTES_A_READ = 1 << 20


class RemoteRuns(NamedTuple):
    workers: "Workers"
    folder: Path  # that they all see

    def map(self, work: Callable[[Run], Result], runs: Sequence[Run]) -> list[Result]:
        """`work(run)` for each run, in order."""
        results = dict(self._tasks(partial(_each, work), self._batches(runs)))
        return [result for at in range(len(results)) for result in results[at]]

    def write(
        self,
        make: Callable[[Run], Array],
        size: Callable[[Run], int] | None,
        runs: Sequence[Run],
        path: Path,
        offset: int,
        done: Callable[[Run], object],
    ) -> int | None:
        """Write the bytes of `make(run)` for each run, from `offset`, and give where they end.

        Without `size`, each run is made twice, as a task must know where to start. The result is
        None, with nothing written, if the workers cannot write to the file.
        """
        batches = self._batches(runs)
        sizes = dict(self._tasks(partial(_size, size or partial(_made_size, make), path), batches))
        if None in sizes.values():
            return None
        starts = [*accumulate((sizes[at] for at in range(len(batches))), initial=offset)]
        for at, _ in self._tasks(
            partial(_write, make, path), [*zip(starts, batches, strict=False)]
        ):
            for run in batches[at]:
                done(run)
        return starts[-1]

    def digest(self, path: Path, span: range) -> bytes:
        """The XXH3 of some of a file's bytes, which cannot be divided among tasks."""
        return self.map(partial(_digest, path), [span])[0]

    def _batches(self, runs: Sequence[Run]) -> list[Sequence[Run]]:
        return [runs[batch] for batch in slices(len(runs), len(runs) // self.workers.batches + 1)]

    def _tasks(self, work: Callable[[Any], Any], items: list[Any]) -> Iterator[tuple[int, Any]]:
        """`work` travels in a file, since it may hold a vocabulary."""
        path = self.folder / os.urandom(8).hex()
        with path.open("wb") as file:
            pickle.dump(work, file, protocol=5)
        yield from self.workers.map(partial(_call_stored, path), items)
        path.unlink()


def _call_stored(path: Path, item: Any) -> Any:
    with path.open("rb") as file:
        work = pickle.load(file)
    return work(item)


def _each(work: Callable[[Run], Result], runs: Sequence[Run]) -> list[Result]:
    return [*map(work, runs)]


def _made_size(make: Callable[[Run], Array], run: Run) -> int:
    return make(run).nbytes


def _size(size: Callable[[Run], int], path: Path, runs: Sequence[Run]) -> int | None:
    return sum(map(size, runs)) if os.access(path, os.W_OK) else None


def _write(make: Callable[[Run], Array], path: Path, batch: tuple[int, Sequence[Run]]) -> None:
    offset, runs = batch
    with path.open("r+b") as file:
        file.seek(offset)
        for run in runs:
            file.write(make(run).reshape(-1).data)


def _digest(path: Path, span: range) -> bytes:
    digest = xxhash.xxh3_64()
    with path.open("rb") as file:
        file.seek(span.start)
        for run in slices(len(span), _BYTES_A_READ):
            digest.update(file.read(run.stop - run.start))
    return digest.digest()
