"""How a model's tokens may be written in a text, and where in it they are.

Decoding needs only the forms, so it runs no tokenizer, and depends on no library's version.
"""

import re
from collections.abc import Callable
from typing import NamedTuple
from unicodedata import ucd_3_2_0

import numpy as np

from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed
from smoothgram.text.recipe import Recipe
from smoothgram.text.subwords import HUGGING_FACE
from smoothgram.text.tokenizers import WORD_GAP
from smoothgram.text.vocabulary import Vocabulary

# As in the vocabulary; with a capital; in capitals; and absent, which matches anywhere.
AS_LISTED, CAPITALISED, CAPITALS, ABSENT = range(4)
CASES = 4

_WORD_GAP = WORD_GAP.encode()
_BYTE_PIECE = re.compile(rb"<0x([0-9A-F]{2})>")
# Byte-level BPE writes the other bytes as the characters from U+0100 on.
_PRINTABLE_BYTES = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = dict(enumerate(sorted({*range(256)} - {*_PRINTABLE_BYTES}), 0x100))
_BYTE_LEVEL_SPACE = "\n\u0120".encode()

# What it costs a search to pass over each byte, and how much it may spend.
_SKIP_COSTS = np.array([4 if bytes([b]).isalnum() else int(b > 32) for b in range(256)], np.int64)
_ALLOWANCE, _ALLOWANCE_PER_LOST_BYTE, _FARTHEST = 3, 8, 256


class Forms(NamedTuple):
    """Word w in the case c is `text[offsets[CASES * w + c] : offsets[CASES * w + c + 1]]`."""

    text: Array  # uint8
    offsets: Array  # int64
    shapes: Array  # int64, by word: see `_shape`

    @classmethod
    def of(cls, spellings: list[bytes], as_text: Callable[[bytes], bytes]) -> "Forms":
        words = [as_text(word).decode(errors="surrogateescape") for word in spellings]
        upper = {ord(c): c.upper() for c in set("".join(words)) if _has_stable_capital(c)}
        forms = [
            form.encode(errors="surrogateescape")
            for word in words
            for form in (word, word[:1].translate(upper) + word[1:], word.translate(upper), "")
        ]
        shapes = [*map(_shape, spellings, words)]
        offsets = np.cumsum([0, *map(len, forms)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(forms), np.uint8), offsets, np.array(shapes, np.int64))

    @inline
    def length(self, word: int, case: int) -> int:
        return self.offsets[CASES * word + case + 1] - self.offsets[CASES * word + case]

    @inline
    def byte(self, word: int, case: int, at: int) -> int:
        return signed(self.text[self.offsets[CASES * word + case] + at])


def _shape(spelling: bytes, text: str) -> int:
    """A byte that tokens with like spacing share, such as all that start with a letter."""
    if not text:
        return 0
    if spelling.startswith(_WORD_GAP):
        return ord(" ")
    return ord("a") if spelling[:1].isalnum() else spelling[0]


def _has_stable_capital(character: str) -> bool:
    """Later versions of Unicode add capitals, which one Python would know and another not."""
    return all(ucd_3_2_0.category(c) != "Cn" for c in character + character.upper())


def piece_reader(recipe: Recipe, vocabulary: Vocabulary) -> Callable[[bytes], bytes]:
    """From a token's spelling to the text that it stands for, less the spaces before it."""
    if not recipe.subwords:
        is_gap = {_WORD_GAP: b""} if recipe.tokenizer == "chars" else {}
        return lambda token: is_gap.get(token, token)
    if recipe.tokenizer == HUGGING_FACE and _BYTE_LEVEL_SPACE in vocabulary.spellings.tobytes():
        return lambda piece: (
            piece.decode(errors="replace").translate(_BYTE_OF).encode("latin-1", "replace")
        ).lstrip(b" ")

    def as_text(piece: bytes) -> bytes:
        if byte := _BYTE_PIECE.fullmatch(piece):
            return bytes([int(byte[1], 16)])
        piece = piece.removeprefix(b"##").removesuffix(b"</w>")
        return piece.replace(_WORD_GAP, b" ").lstrip(b" ")

    return as_text


class Placement(NamedTuple):
    """Where each token is in a text. Tokens are in order, and do not overlap."""

    starts: Array  # int64
    cases: Array  # uint8

    @classmethod
    def empty(cls, tokens: int) -> "Placement":
        return cls(np.zeros(tokens, np.int64), np.full(tokens, ABSENT, np.uint8))


@inline
def _case_at(forms: Forms, word: int, text: Array) -> int:
    """The first of the word's cases that `text` starts with."""
    for case in range(ABSENT):
        length, same = forms.length(word, case), 0
        while same < min(length, len(text)) and forms.byte(word, case, same) == text[same]:
            same += 1
        if same == length:
            return case
    return ABSENT


@kernel
def place(forms: Forms, words: Array, line_starts: Array, text: Array, found: Placement) -> None:
    """Find each of `words` a little after the last, within its line. A miss only costs bits.

    `line_starts` has the index in `words` of each line's first. The search goes further after a
    token that is ABSENT, to pass whatever the recipe made that token from.
    """
    position = line = line_start = line_end = lost_bytes = 0
    for at in range(len(words)):
        while line < len(line_starts) and line_starts[line] <= at:
            line, line_start, lost_bytes = line + 1, line_end, 0
            while line_end < len(text) and text[line_end] != 10:
                line_end += 1
            line_end = min(line_end + 1, len(text))
        first, word = max(position, line_start), signed(words[at])
        if not forms.length(word, AS_LISTED) and first + 1 < line_end and text[first] == 32:
            first += 1  # the token stands for this space, so its gap is the place for it
        allowance = _ALLOWANCE + _ALLOWANCE_PER_LOST_BYTE * lost_bytes
        found.starts[at], found.cases[at] = position, ABSENT
        lost_bytes += forms.length(word, AS_LISTED)
        for start in range(first, min(first + _FARTHEST, line_end)):
            case = _case_at(forms, word, text[start:line_end])
            if case != ABSENT:
                found.starts[at], found.cases[at] = start, case
                position, lost_bytes = start + forms.length(word, case), 0
                break
            allowance -= _SKIP_COSTS[text[start]]
            if allowance < 0:
                break
