"""Filter one file. A record of each finished step lets a rerun skip it."""

import json
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from smoothgram.model import Model
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.files import open_output, replacing
from smoothgram.runtime.threads import ordered_map
from smoothgram.tasks.filtering.documents import Parsed, PlainText, documents_in
from smoothgram.tasks.filtering.scoring import bits_per_token
from smoothgram.tasks.filtering.summary import Tally

PERPLEXITY, DIFFERENCE = "perplexity", "cross_entropy_difference"
RECORDS = ".smoothgram"  # a folder among the outputs


class Band(NamedTuple):
    """Both ends belong to it. None leaves that figure alone."""

    perplexity: tuple[float, float] | None = None
    ranked: tuple[float, float] | None = None


class Pair(NamedTuple):
    source: Path
    relative: Path


class _Stop(threading.Event):
    """Ends this process's tasks early. A worker's copy is never set."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Stop, ()


@dataclass(frozen=True)
class Run:
    models: tuple[Model, ...]  # the second, if any, is the one to rank against
    identity: str  # of the models
    folder: Path
    text_field: str
    encoding: str
    threads: int  # for each file
    stop: _Stop = field(default_factory=_Stop)

    @property
    def added(self) -> tuple[str, ...]:
        return (PERPLEXITY, DIFFERENCE)[: len(self.models)]

    def documents(self, pair: Pair) -> PlainText:
        return documents_in(pair.source, self.text_field, self.added, self.encoding)

    def record_path(self, kind: str, pair: Pair) -> Path:
        path = self.folder / RECORDS / kind / pair.relative
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _key(self, pair: Pair, band: Band | None) -> str:
        about = (self.identity, self.text_field, self.encoding, band, _stamp(pair.source))
        return xxhash.xxh3_128_hexdigest(repr(about).encode())

    def _scores_path(self, pair: Pair) -> Path:
        return self.record_path("scores", pair).with_name(
            f"{pair.source.name}.{self._key(pair, None)}"
        )

    def _score(self, parsed: Parsed) -> Array:
        """A row for each added field, and a column for each document."""
        bits = [bits_per_token(model.scorer, parsed.texts) for model in self.models]
        with np.errstate(over="ignore", invalid="ignore"):
            return np.array([np.exp2(bits[0]), *(bits[0] - other for other in bits[1:])])

    def _chunks(self, documents: PlainText) -> Iterator[Any]:
        for chunk in documents.chunks():
            if self.stop.is_set():
                raise InterruptedError
            yield chunk

    def store_scores(self, pair: Pair) -> None:
        """The first of two passes, where quantiles decide what is kept."""
        path, documents = self._scores_path(pair), self.documents(pair)
        if path.exists():
            return
        with open_output(path) as stream:
            chunks = self._chunks(documents)
            for scores in ordered_map(
                lambda own: self._score(documents.parse(own)), chunks, self.threads
            ):
                stream.write(np.array(scores.shape[1], np.int64).tobytes() + scores.tobytes())

    def stored_scores(self, pair: Pair) -> Iterator[Array]:
        with self._scores_path(pair).open("rb") as file:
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
        documents, tally, output = self.documents(pair), Tally(), self.folder / pair.relative
        stored = self.stored_scores(pair) if band.ranked else None

        def work(task: tuple[Any, Array | None]) -> tuple[Any, Parsed, Tally]:
            parsed = documents.parse(task[0])
            scores = self._score(parsed) if task[1] is None else task[1]
            keep = np.ones(scores.shape[1], bool)
            for values, ends in zip((scores[0], scores[-1]), band, strict=True):
                if ends:
                    keep &= (ends[0] <= values) & (values <= ends[1])
            bits = np.log2(scores[0]) if len(scores) == 1 else scores[1]
            places = [f"{broken.place}: {broken.cause}" for broken in parsed.broken]
            rendered = documents.render(parsed, dict(zip(self.added, scores, strict=True)), keep)
            return rendered, parsed, Tally.of(bits, keep, places)

        output.parent.mkdir(parents=True, exist_ok=True)
        (self.folder / RECORDS / "broken" / pair.relative).unlink(missing_ok=True)
        with ExitStack() as stack:
            write, aside = stack.enter_context(documents.writing(output)), None
            tasks = ((chunk, next(stored) if stored else None) for chunk in self._chunks(documents))
            for rendered, parsed, own in ordered_map(work, tasks, self.threads):
                write(rendered)
                tally.add(own)
                for broken in parsed.broken:
                    aside = aside or stack.enter_context(
                        open_output(self.record_path("broken", pair))
                    )
                    aside.write(
                        f"{broken.place}: {broken.cause}\t".encode() + broken.record + b"\n"
                    )
        record = {"key": [self._key(pair, band), _stamp(output)], "tally": vars(tally)}
        with replacing(self.record_path("done", pair)) as partial:
            partial.write_text(json.dumps(record))
        return tally


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"
