"""Gather the distinct words of a text as it is read, from any number of threads."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import prefetch
from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.text import word_index
from smoothgram.text.joining import COPY_SLACK, copy_bytes
from smoothgram.text.splitting import Spans, line_spans
from smoothgram.text.vocabulary import DEFAULT_UNKNOWN, word_spans
from smoothgram.text.word_index import (
    BEGIN,
    END,
    LINE_END,
    MISSING,
    SPECIAL_WORDS,
    UNKNOWN,
    WordIndex,
    find_or_add,
    home_slot,
    word_key,
)

MAX_WORDS = 1 << 30
MAX_SPELLING_BYTES = (1 << 32) - 1
_WORDS, _BYTES = 0, 1
_RUN, _PREFETCH = 64, 16  # in words


class WordCollector:
    """Ids go by arrival, so they differ between runs; `vocabulary.arrange` gives final ones."""

    def __init__(self, unknown: str = DEFAULT_UNKNOWN, also_unknown: Sequence[str] = ()) -> None:
        self._lock = threading.Lock()
        self._room = 1 << 14
        self._index = _index_for(self._room)
        self._spellings = np.frombuffer(f"{unknown}\n<s>\n</s>\n".encode(), np.uint8).copy()
        self._used = np.array([SPECIAL_WORDS, len(self._spellings)], np.int64)
        fixed = dict.fromkeys([unknown, *also_unknown], UNKNOWN)
        fixed |= {"<s>": BEGIN, "</s>": END, "\n": LINE_END}
        word_index.add_words(self._index, word_spans(fixed), np.array([*fixed.values()], np.uint32))

    def ids(self, spans: Spans) -> Array:
        """The uint32 id of each span, or LINE_END."""
        # Reading needs no lock: a word that is being added looks missing, and is looked up again.
        ids = word_index.look_up(self._index, spans)
        missing = np.empty(len(ids), np.uint32)
        missing = missing[: _list_missing(ids, missing)]
        keys = np.empty((len(missing), 2), np.int64)
        _find_keys(spans, missing, keys)
        with self._lock:
            while len(missing):
                words = _Words(self._index, self._room, self._spellings, self._used)
                done = _add_missing(words, spans, missing, keys, ids)
                missing, keys = missing[done:], keys[done:]
                if len(missing):
                    self._grow(int(spans.ends[missing[0]] - spans.starts[missing[0]]) + 1)
        return ids

    def words(self) -> Spans:
        """The words in order of id. This ends the collecting, and frees its memory."""
        spellings, self._spellings = self._spellings, np.zeros(0, np.uint8)
        self._index = _index_for(1)
        return line_spans(spellings[: self._used[_BYTES]])

    @property
    def size(self) -> int:
        return int(self._used[_WORDS])

    @property
    def spelling_bytes(self) -> int:
        return int(self._used[_BYTES])

    def _grow(self, more_bytes: int) -> None:
        needed = int(self._used[_BYTES]) + more_bytes + COPY_SLACK
        check_room(self.size, needed)
        if needed > len(self._spellings):
            larger = np.empty(min(max(2 * needed, 1 << 20), MAX_SPELLING_BYTES), np.uint8)
            larger[: len(self._spellings)] = self._spellings
            self._spellings = larger
        elif self.size >= self._room:
            self._room *= 2
            index = _index_for(self._room)
            word_index.move_words(self._index, index)
            self._index = index
        else:
            raise shared_hash()


def check_room(words: int, spelling_bytes: int) -> None:
    if spelling_bytes > MAX_SPELLING_BYTES or words >= MAX_WORDS:
        raise SmoothgramError(
            "the vocabulary is past the limit of 2^30 words or 4 GiB of spelling; "
            "use a subword tokenizer"
        )


def shared_hash() -> SmoothgramError:
    return SmoothgramError("thousands of these words were made to share one hash")


def _index_for(room: int) -> WordIndex:
    """A sparse index is faster, as long as its size is no burden."""
    return word_index.empty_index(room + min(room, 1 << 20), grows=True)


class _Words(NamedTuple):
    lookup: WordIndex
    room: int  # for so many words
    spellings: Array  # uint8: each word, and an LF after it
    used: Array  # the number of words so far, and the number of bytes that they fill


@kernel
def _list_missing(ids: Array, missing: Array) -> int:
    """List where `ids` is MISSING, and give how often. Most runs of ids have none."""
    count = 0
    for first in range(0, len(ids), _RUN):
        run, found = ids[first : first + _RUN], False
        for at in range(len(run)):
            found |= run[at] == MISSING
        for at in range(len(run) if found else 0):
            missing[unsigned(count)] = first + at
            count += run[at] == MISSING
    return count


@kernel
def _find_keys(spans: Spans, which: Array, keys: Array) -> None:
    for at in range(len(which)):
        start, end = spans.starts[which[at]], spans.ends[which[at]]
        keys[at, 0], keys[at, 1] = word_key(spans.text, start, end)


@kernel
def _add_missing(words: _Words, spans: Spans, missing: Array, keys: Array, ids: Array) -> int:
    """Give an id to each of the spans `missing`. Returns how many there was room for."""
    index, room, spellings, used = words
    for at in range(len(missing)):
        ahead = min(at + _PREFETCH, len(missing) - 1)
        prefetch(index.slots, home_slot(index, keys[ahead, 0], keys[ahead, 1]))
        span = missing[at]
        start, end = signed(spans.starts[span]), signed(spans.ends[span])
        if used[_WORDS] >= room or used[_BYTES] + end - start + COPY_SLACK >= len(spellings):
            return at
        ids[span] = find_or_add(index, keys[at, 0], keys[at, 1], used[_WORDS])
        if ids[span] == MISSING:
            return at
        if ids[span] == used[_WORDS]:
            line_end = copy_bytes(spans.text, start, end, spellings, used[_BYTES])
            spellings[line_end] = 10
            used[_WORDS], used[_BYTES] = used[_WORDS] + 1, line_end + 1
    return len(missing)
