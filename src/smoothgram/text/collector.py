"""Gather the distinct words of a text as it is read, from any number of threads."""

import threading
from collections.abc import Sequence

import numpy as np

from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.text import word_index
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
    word_key,
)

MAX_WORDS = 1 << 30
MAX_SPELLING_BYTES = (1 << 32) - 1
_WORDS, _BYTES = 0, 1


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
        with self._lock:
            done = 0
            while done < len(ids):
                done = _add_missing(
                    self._index, self._room, self._spellings, self._used, spans, ids, done
                )
                if done < len(ids):
                    self._grow(int(spans.ends[done] - spans.starts[done]) + 1)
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
        needed = int(self._used[_BYTES]) + more_bytes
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


@kernel
def _add_missing(
    index: WordIndex, room: int, spellings: Array, used: Array, spans: Spans, ids: Array, done: int
) -> int:
    """Give an id to each MISSING span from `done` on. Returns where it ran out of room.

    `used` holds the number of words so far, and the number of bytes that they fill in `spellings`.
    """
    for at in range(done, len(ids)):
        if ids[unsigned(at)] != MISSING:
            continue
        start, end = signed(spans.starts[at]), signed(spans.ends[at])
        if used[_WORDS] >= room or used[_BYTES] + end - start >= len(spellings):
            return at
        low, high = word_key(spans.text, start, end)
        ids[at] = find_or_add(index, low, high, used[_WORDS])
        if ids[at] == MISSING:
            return at
        if ids[at] == used[_WORDS]:
            for offset in range(end - start):
                spellings[used[_BYTES] + offset] = spans.text[start + offset]
            used[_WORDS] += 1
            used[_BYTES] += end - start + 1
            spellings[used[_BYTES] - 1] = 10
    return len(ids)
