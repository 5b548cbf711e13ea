"""KenLM's words: their hashes, and the way from our ids to its own."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smoothgram.formats.kenlm_binary.header import Cursor, Header
from smoothgram.jit.intrinsics import load64, multiply_low, shift_right
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, frozen, signed, unsigned
from smoothgram.text.markers import MARKER_SPELLINGS, announce_markers, markers_among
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
def kenlm_id(kenlm_ids: Array, word: int) -> int:
    """KenLM's id for one of ours. Any `word` is safe."""
    return signed(kenlm_ids[unsigned(min(word, len(kenlm_ids) - 1))])


def hashes_of(words: Spans) -> Array:
    hashes = np.empty(len(words.starts), np.int64)
    _hash_all(words, hashes)
    return hashes


def find_sorted(hashes: Array, key: int) -> int:
    """The id of a hash in a trie's vocabulary, or 0. From id 1, `hashes` ascend as unsigned.

    Of equal hashes KenLM uses the first that its interpolation search meets, so this guesses as it
    does: in float32, in proportion to where the key lies between the bounds.
    """
    key %= 1 << 64
    below, above, lowest, highest = 0, len(hashes), 0, (1 << 64) - 1
    while (between := above - below - 1) > 0:
        offset, span, width = np.array([key - lowest, highest - lowest, between], np.uint64)
        guess = int(np.float32(offset) / np.float32(span) * np.float32(width))
        middle = below + 1 + min(guess, between - 1)
        met = int(hashes[middle]) % (1 << 64)
        if met == key:
            return middle
        if met < key:
            below, lowest = middle, met
        else:
            above, highest = middle, met
    return 0


def read_vocabulary(
    file: Cursor, header: Header, hashes: Array, find: Callable[[int], int]
) -> tuple[Vocabulary, Array]:
    """Also KenLM's id for each of ours. `hashes` go by its ids, and `file` stands at the words.

    `find` gives the id that KenLM would find for a hash, or 0. That matters where an ARPA file
    listed a word twice: it then has two ids, and only that one is ever used.
    """
    spellings = [spelling for pair in MARKER_SPELLINGS for spelling in pair]
    found = dict(zip(spellings, map(find, hashes_of(word_spans(spellings)).tolist()), strict=True))
    present = {spelling for spelling in spellings if found[spelling] and header.recipe.boundaries}
    begin, end = markers = markers_among(present)
    if markers != MARKER_SPELLINGS[0]:
        announce_markers(file.name, markers)
    if header.has_words:
        aliases = {begin: BEGIN, end: END} if markers != MARKER_SPELLINGS[0] else {}
        vocabulary, ours = _from_words(file, hashes, aliases)
    else:
        vocabulary, ours = _from_hashes(hashes, found[begin], found[end], find)
    theirs = np.zeros(vocabulary.size, np.uint32)  # it takes a missing marker for <unk>
    theirs[ours] = np.arange(len(ours))
    for repeated in np.flatnonzero(np.bincount(ours) > 1):
        theirs[repeated] = find(int(hashes[theirs[repeated]]))
    listed = (True, bool(found[begin]), bool(found[end]))
    return replace(vocabulary, listed=listed), frozen(theirs)


def _from_words(file: Cursor, hashes: Array, aliases: dict[str, int]) -> tuple[Vocabulary, Array]:
    """Also our id for each of KenLM's, as from `_from_hashes`."""
    text = file.take(len(file.data) - file.at)
    words = line_spans(np.where(text == 0, np.uint8(10), text))
    is_whole = len(words.starts) == len(hashes) and not text[-1]
    if is_whole and (hashes_of(words)[1:] == hashes[1:]).all():
        vocabulary, ids = number_words([words.text], DEFAULT_UNKNOWN, aliases)
        if ids[0] == UNKNOWN and ids[1:].all():
            return vocabulary, ids
    raise file.damaged("the words at its end are not those that it indexes")


def _from_hashes(
    hashes: Array, begin: int, end: int, find: Callable[[int], int]
) -> tuple[Vocabulary, Array]:
    """`begin` and `end` are KenLM's ids for the markers, or 0."""
    ours = np.zeros(len(hashes), np.int64)
    ours[begin], ours[end], ours[0] = BEGIN, END, UNKNOWN
    ordinary = np.flatnonzero(ours == 0)[1:]
    ours[ordinary] = SPECIAL_WORDS + np.arange(len(ordinary))
    ascending = np.sort(hashes[1:])
    for repeated in np.unique(ascending[1:][ascending[1:] == ascending[:-1]]).tolist():
        ours[1:][hashes[1:] == repeated] = ours[find(repeated)]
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
