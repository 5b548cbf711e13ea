"""Count in memory if the job fits there, and in shards if not."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from smoothgram.counts.counting import count_ngrams
from smoothgram.rows.keys import check_order
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.files import FileName
from smoothgram.runtime.memory import OutOfRoom, Spool, available_memory, spooled
from smoothgram.runtime.messages import notice
from smoothgram.runtime.workers import Cluster, workers_on
from smoothgram.smoothing.base import Smoother
from smoothgram.smoothing.learned.method import Learned
from smoothgram.text.sources import Corpus
from smoothgram.text.training_text import MAX_TOKENS_IN_MEMORY, TextReader, join_pieces
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.text.word_index import WordIndex
from smoothgram.training.counted import Counted, TextOptions

if TYPE_CHECKING:
    from smoothgram.training.shards.sharded import Sharded

MEGABYTE = 1 << 20
LEAST_MEMORY = 200 * MEGABYTE
FEWEST_WINDOWS, MOST_WINDOWS = 1 << 15, 1 << 20  # in a shard; larger ones are no faster

_INTERPRETER = 110 * MEGABYTE  # with our libraries and buffers
_COMPILER = 200 * MEGABYTE  # more, on a first run
_ALWAYS_FITS = 1 << 18  # tokens for which the machine need not be asked
_LEARNED_IN_MEMORY = 900 * MEGABYTE  # the examples, which shards keep in files
_BYTES_A_TOKEN = 32  # while counting in memory


@dataclass(frozen=True)
class Appetite:
    """A method's peak bytes: for each n-gram in memory, for each word, and besides."""

    row: int = 52
    word: int = 110
    fixed: int = 0
    bursts: bool = False
    recounts: bool = False  # whether it needs the text again


def appetite_of(smoother: Smoother, has_valid: bool) -> Appetite:
    if isinstance(smoother, Learned):
        return Appetite(row=140, word=300, fixed=150 * MEGABYTE, bursts=True, recounts=True)
    is_tuned = has_valid or smoother.needs_held_out
    return Appetite(row=104, fixed=150 * MEGABYTE, recounts=True) if is_tuned else Appetite()


@dataclass(frozen=True)
class Limits:
    memory: int | None = None
    temp: FileName | None = None
    cluster: Cluster | None = None

    def __post_init__(self) -> None:
        if self.memory is not None and self.memory < LEAST_MEMORY:
            raise SmoothgramError(
                "--memory must be at least 200M, as Python and NumPy take half that"
            )
        if self.temp is not None and not Path(self.temp).is_dir():
            raise SmoothgramError(f"--temp {self.temp} is not a folder")

    @property
    def are_given(self) -> bool:
        return self.memory is not None or self.cluster is not None

    def total(self) -> int:
        return self.memory or int(0.8 * available_memory()) + _INTERPRETER


@contextmanager
def counted_within(
    limits: Limits,
    corpus: Corpus,
    order: int,
    options: TextOptions,
    appetite: Appetite,
    threads: int,
) -> Iterator["Counted | Sharded"]:
    check_order(order)
    with ExitStack() as stack:
        workers = stack.enter_context(workers_on(limits.cluster, threads))
        total = cache(limits.total)
        reader = options.reader()
        threads = (
            threads
            if limits.memory is None
            else min(threads, 1 + limits.memory // (250 * MEGABYTE))
        )
        pieces = _watching_vocabulary(reader, reader.pieces(corpus, threads), total, appetite)

        def room() -> int:
            fixed = _INTERPRETER + _COMPILER + appetite.fixed + appetite.bursts * _LEARNED_IN_MEMORY
            return total() - fixed - _vocabulary_bytes(reader, appetite)

        early, size, fits = [], 0, limits.cluster is None
        for piece in pieces:
            early.append(piece)
            size += len(piece)
            is_small = size <= _ALWAYS_FITS and not limits.are_given
            fits = (
                fits
                and size <= MAX_TOKENS_IN_MEMORY
                and (is_small or size * _BYTES_A_TOKEN < room())
            )
            if not fits:
                break
        ids = None
        if fits:
            text = join_pieces(early, reader, threads)
            most_rows = (
                None
                if size <= _ALWAYS_FITS and not limits.are_given
                else (room() - 16 * size) // appetite.row
            )
            with suppress(OutOfRoom):
                counts = count_ngrams(
                    text.tokens, text.vocabulary, order, threads, appetite.bursts, most_rows
                )
                stack.close()
                tokens = text.tokens if appetite.recounts else None
                del text
                yield Counted(counts, reader.recipe, tokens, _history(reader))
                return
            early, vocabulary = [text.tokens], text.vocabulary
            ids = np.arange(vocabulary.size + 1, dtype=np.uint32)
            del text
        if not limits.are_given:
            notice(
                "this will not fit in memory, so it is trained in shards; --temp says where they go"
            )
        from smoothgram.training.shards.sharded import Sharded
        from smoothgram.training.shards.token_file import TokenFile
        from smoothgram.training.shards.tree import Job
        from smoothgram.training.shards.workspace import workspace

        folder = stack.enter_context(workspace(limits.temp))
        spool = Spool(np.uint32, folder.parent)
        while early:
            spool.append(early.pop(0))
        for piece in pieces:
            spool.append(piece)
        spare = total() - _INTERPRETER - appetite.fixed - 0.4 * _vocabulary_bytes(reader, appetite)
        if ids is None:
            vocabulary, ids = reader.finish()
        vocabulary = _spooled(vocabulary, folder.parent)
        windows = int(max(spare - _COMPILER, spare / 4)) // (threads * (order + 1) * appetite.row)
        windows = min(max(windows, FEWEST_WINDOWS), MOST_WINDOWS)
        job = Job(folder, order, vocabulary.size, windows, appetite.bursts)
        workers.threads = threads
        yield Sharded(
            job, workers, TokenFile(spool, ids, vocabulary), reader.recipe, _history(reader)
        )


def _history(reader: TextReader) -> dict[str, int]:
    return {"sentences": reader.sentences, "words": reader.words}


def _vocabulary_bytes(reader: TextReader, appetite: Appetite) -> int:
    return appetite.word * reader.collector.size + 2 * reader.collector.spelling_bytes


def _watching_vocabulary(
    reader: TextReader, pieces: Iterator[Array], total: Callable[[], int], appetite: Appetite
) -> Iterator[Array]:
    for piece in pieces:
        needed = _INTERPRETER + appetite.fixed + _vocabulary_bytes(reader, appetite)
        if needed > LEAST_MEMORY and needed > total():
            raise SmoothgramError(
                f"this job and its {reader.collector.size:,} distinct words so far need more than "
                f"{total() // MEGABYTE:,}M of memory; raise --memory, or use a subword --tokenizer"
            )
        yield piece


def _spooled(vocabulary: Vocabulary, folder: FileName) -> Vocabulary:
    index = WordIndex(spooled(vocabulary.index.slots, folder))
    return replace(vocabulary, spellings=spooled(vocabulary.spellings, folder), index=index)
