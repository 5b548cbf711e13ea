"""KenLM's words: their hashes, and the way from our ids to its own."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smoothgram.formats.kenlm_binary.header import Cursor
from smoothgram.runtime.arrays import Array, frozen, signed, unsigned
from smoothgram.runtime.intrinsics import load64, multiply_low, shift_right
from smoothgram.runtime.jit import inline, kernel
from smoothgram.text.splitting import Spans, line_spans
from smoothgram.text.vocabulary import DEFAULT_UNKNOWN, Vocabulary, word_spans
from smoothgram.text.word_index import (
    BEGIN,
    END,
    LINE_END,
    SPECIAL_WORDS,
    UNKNOWN,
    WordIndex,
    empty_index,
    find_or_add,
    home_slot,
    probe,
)
from smoothgram.text.word_list import number_words

_MURMUR = 0xC6A4A7935BD1E995 - (1 << 64)
_OCCUPIED = 1  # stands for the rest of a key
_SPECIALS = b"<unk>\n<s>\n</s>\n"


class HashedWords(NamedTuple):
    """A word index for a file that has only its words' hashes."""

    slots: Array  # as in `WordIndex`, keyed by those hashes

    @inline
    def look_up(self, spans: Spans, ids: Array) -> None:
        for at in range(len(spans.starts)):
            key = _murmur(spans.text[spans.starts[at] : spans.ends[at]])
            home = home_slot(WordIndex(self.slots, 1), key, _OCCUPIED)
            ids[at] = probe(self.slots, home, key, _OCCUPIED)[1]


@inline
def their_id(their_ids: Array, word: int) -> int:
    """KenLM's id for one of ours. Any `word` is safe."""
    return signed(their_ids[unsigned(min(word, len(their_ids) - 1))])


def hashes_of(words: Spans) -> Array:
    hashes = np.empty(len(words.starts), np.int64)
    _hash_all(words, hashes)
    return hashes


def read_vocabulary(file: Cursor, hashes: Array, has_words: bool) -> tuple[Vocabulary, Array]:
    """Also KenLM's id for each of ours. `hashes` go by its ids, and `file` stands at the words."""
    markers = [
        np.flatnonzero(hashes[1:] == key) + 1 for key in hashes_of(word_spans(["<s>", "</s>"]))
    ]
    listed = (True, bool(len(markers[0])), bool(len(markers[1])))
    if has_words:
        vocabulary, ours = _from_words(file, hashes)
    else:
        vocabulary, ours = _from_hashes(hashes, markers)
    theirs = np.zeros(vocabulary.size, np.uint32)  # it takes a missing marker for <unk>
    theirs[ours] = np.arange(len(ours))
    return replace(vocabulary, listed=listed), frozen(theirs)


def _from_words(file: Cursor, hashes: Array) -> tuple[Vocabulary, Array]:
    """Also our id for each of KenLM's, as from `_from_hashes`."""
    text = file.take(len(file.data) - file.at)
    words = line_spans(np.where(text == 0, np.uint8(10), text))
    if len(words.starts) != len(hashes) or text[-1] or (hashes_of(words)[1:] != hashes[1:]).any():
        raise file.damaged("the words at its end are not those that it indexes")
    vocabulary, ids = number_words([words.text], DEFAULT_UNKNOWN)
    if ids[0] != UNKNOWN or np.bincount(ids).max() > 1:
        raise file.damaged("it lists a word twice")
    return vocabulary, ids


def _from_hashes(hashes: Array, markers: list[Array]) -> tuple[Vocabulary, Array]:
    ours = np.zeros(len(hashes), np.int64)
    ours[markers[0][:1]], ours[markers[1][:1]] = BEGIN, END
    ordinary = np.flatnonzero(ours == 0)[1:]
    ours[ordinary] = SPECIAL_WORDS + np.arange(len(ordinary))
    slots = empty_index(len(hashes) + 1).slots
    keys = np.concatenate([hashes_of(word_spans(["\n"])), hashes[1:]])
    _add_hashes(slots, keys, np.concatenate([[LINE_END], ours[1:]]))
    spellings = np.frombuffer(_SPECIALS, np.uint8)
    return Vocabulary(spellings, HashedWords(frozen(slots)), SPECIAL_WORDS + len(ordinary)), ours


@inline
def _murmur(word: Array) -> int:
    """Appleby's MurmurHash64A, with seed 0."""
    state, whole = multiply_low(len(word), _MURMUR), len(word) & ~7
    for at in range(0, whole, 8):
        eight = multiply_low(load64(word, at), _MURMUR)
        state = multiply_low(state ^ multiply_low(eight ^ shift_right(eight, 47), _MURMUR), _MURMUR)
    if whole < len(word):
        rest = 0
        for at in range(len(word) - 1, whole - 1, -1):
            rest = rest << 8 | word[unsigned(at)]
        state = multiply_low(state ^ rest, _MURMUR)
    state = multiply_low(state ^ shift_right(state, 47), _MURMUR)
    return state ^ shift_right(state, 47)


@kernel
def _hash_all(words: Spans, hashes: Array) -> None:
    for at in range(len(hashes)):
        hashes[at] = _murmur(words.text[words.starts[at] : words.ends[at]])


@kernel
def _add_hashes(slots: Array, hashes: Array, ids: Array) -> None:
    for at in range(len(hashes)):
        find_or_add(WordIndex(slots, 1), hashes[at], _OCCUPIED, ids[at])
