"""Filter one file. A record of each finished step lets a rerun skip it."""

import errno
import json
import os
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.files import naming_errors, open_output
from smoothgram.runtime.threads import ordered_map
from smoothgram.tasks.filtering.documents import BrokenRecord, Documents, documents_in
from smoothgram.tasks.filtering.inputs import Pair
from smoothgram.tasks.filtering.scoring import PERPLEXITY, Judge, ranked
from smoothgram.tasks.filtering.summary import Tally

RECORDS = ".smoothgram"  # a folder among the outputs


class Band(NamedTuple):
    """Both ends belong to it. None leaves that figure alone."""

    perplexity: tuple[float, float] | None = None
    ranked: tuple[float, float] | None = None  # the difference if there is one, or the perplexity

    def holds(self, scores: Array) -> Array:
        """Whether each document is in it. `scores` has a row for each added field."""
        inside = np.ones(scores.shape[1], bool)
        for values, ends in ((scores[PERPLEXITY], self.perplexity), (ranked(scores), self.ranked)):
            if ends:
                inside &= (ends[0] <= values) & (values <= ends[1])
        return inside


class _Stop(threading.Event):
    """Ends this process's tasks early. A worker's copy is never set."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Stop, ()


@dataclass(frozen=True)
class Run:
    judge: Judge
    identity: str  # a digest of the judge
    folder: Path
    text_field: str | None
    encoding: str
    threads: int
    total_bytes: int = 0  # of the files, if they are filtered side by side and share the threads
    staging: Path = Path()  # files grow here, so that a killed task leaves none among the outputs
    stop: _Stop = field(default_factory=_Stop)

    @property
    def added(self) -> tuple[str, ...]:
        return self.judge.fields

    def documents(self, pair: Pair) -> Documents:
        return documents_in(pair.source, self.text_field, self.added, self.encoding)

    def _threads_for(self, pair: Pair) -> int:
        share = pair.source.stat().st_size / self.total_bytes if self.total_bytes else 1
        return max(1, round(self.threads * min(share, 1)))

    def record_path(self, kind: str, pair: Pair) -> Path:
        return self.folder / RECORDS / kind / pair.relative

    def _key(self, pair: Pair, band: Band | None) -> str:
        source = os.fspath(pair.source), _stamp(pair.source)
        about = (self.identity, self.text_field, self.encoding, band, source)
        return xxhash.xxh3_128_hexdigest(repr(about).encode())

    @contextmanager
    def _staged(self, path: Path) -> Iterator[Path]:
        """A name to write under, with the same suffix. It becomes `path` on success."""
        staged = self.staging / f"{os.urandom(8).hex()}{path.suffix}"
        with naming_errors(path, staged):
            yield staged
            path.parent.mkdir(parents=True, exist_ok=True)
            staged.replace(path)

    def _while_running(self, chunks: Iterable[Any]) -> Iterator[Any]:
        for chunk in chunks:
            if self.stop.is_set() or not self.staging.is_dir():  # as a worker sees the run end
                raise FileNotFoundError(errno.ENOENT, "the run has ended", os.fspath(self.staging))
            yield chunk

    def store_scores(self, pair: Pair) -> None:
        """The first of two passes, where quantiles decide what is kept.

        The file holds the key, then for each chunk its number of documents and their scores.
        """
        path, documents = self.record_path("scores", pair), self.documents(pair)
        key = self._key(pair, None).encode()
        with suppress(FileNotFoundError), path.open("rb") as file:
            if file.read(len(key)) == key:
                return

        def score(chunk: Any) -> Array:
            return self.judge.scores(documents.parse(chunk).block)

        with self._staged(path) as staged, staged.open("wb") as stream:
            stream.write(key)
            chunks = self._while_running(documents.chunks())
            for scores in ordered_map(score, chunks, self._threads_for(pair)):
                stream.write(np.array(scores.shape[1], np.int64).tobytes() + scores.tobytes())

    def stored_scores(self, pair: Pair) -> Iterator[Array]:
        key = self._key(pair, None).encode()
        with self.record_path("scores", pair).open("rb") as file:
            if file.read(len(key)) != key:
                raise _changed(pair)
            while size := file.read(8):
                count = int(np.frombuffer(size, np.int64)[0]) * len(self.added)
                yield np.frombuffer(file.read(8 * count)).reshape(len(self.added), -1)

    def finished(self, band: Band, pair: Pair) -> Tally | None:
        """What an earlier run found, if its output still stands."""
        try:
            record = json.loads(self.record_path("done", pair).read_bytes())
            if record["key"] == [self._key(pair, band), _stamp(self.folder / pair.relative)]:
                return Tally(**record["tally"])
        except (OSError, ValueError, KeyError, TypeError):
            pass
        return None

    def write(self, band: Band, pair: Pair) -> Tally:
        """Write the output, and record that the file is done."""
        documents, key = self.documents(pair), self._key(pair, band)
        output = self.folder / pair.relative
        with self._staged(output) as staged, naming_errors(output, staged):
            tally = self.copy(band, pair, documents, documents.chunks(), staged)
            if key != self._key(pair, band):
                raise _changed(pair)
        with self._staged(self.record_path("done", pair)) as staged:
            staged.write_text(json.dumps({"key": [key, _stamp(output)], "tally": vars(tally)}))
        return tally

    def copy(
        self, band: Band, pair: Pair, documents: Documents, chunks: Iterable[Any], output: Path
    ) -> Tally:
        """Write the band's documents among `chunks` to `output`, and set broken records aside."""
        tally, broken_path, aside = Tally(), self.record_path("broken", pair), None
        with ExitStack() as stack:
            write = stack.enter_context(documents.writing(output, self._threads_for(pair)))
            results = stack.enter_context(closing(self._filtered(band, pair, documents, chunks)))
            for rendered, broken, part in results:
                write(rendered)
                tally.add(part)
                for record in broken:
                    if aside is None:
                        staged = stack.enter_context(self._staged(broken_path))
                        aside = stack.enter_context(open_output(staged))
                    aside.write(f"{record.report}\t".encode() + record.record + b"\n")
        if not tally.broken:
            broken_path.unlink(missing_ok=True)
        return tally

    def _filtered(
        self, band: Band, pair: Pair, documents: Documents, chunks: Iterable[Any]
    ) -> Generator[tuple[Any, list[BrokenRecord], Tally], None, None]:
        """Each chunk as it will be written, with its broken records and its tally."""
        stored = self.stored_scores(pair) if band.ranked else repeat(None)
        none_left = np.zeros((len(self.added), 0))

        def work(task: tuple[Any, Array | None]) -> tuple[Any, list[BrokenRecord], Tally]:
            chunk, scores = task
            parsed = documents.parse(chunk)
            if scores is None:
                scores = self.judge.scores(parsed.block)
            elif scores.shape[1] != parsed.count:
                raise _changed(pair)
            keep, reports = band.holds(scores), [one.report for one in parsed.broken]
            rendered = documents.render(parsed, dict(zip(self.added, scores, strict=True)), keep)
            return rendered, list(parsed.broken), Tally.of(scores, keep, reports)

        tasks = ((chunk, next(stored, none_left)) for chunk in self._while_running(chunks))
        return ordered_map(work, tasks, self._threads_for(pair))


def _changed(pair: Pair) -> SmoothgramError:
    return SmoothgramError(f"{pair.source} changed during the run; run it again")


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"
