r"""The `words` and `chars` tokenizers. Each rewrites UTF-8 text with spaces between its tokens.

`words` finds `\w+|[^\w\s]+`, and keeps a combining mark with what it follows. `chars` gives each
code point, and U+2581 for the white space between two words.

From revision 2, each letter of a script without spaces is a token of `words`, and `<s>` and `</s>`
are markers only around a line.
"""

import re
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, unsigned

REVISION = 2
MARKERS = ("<s>", "</s>")
WORD_GAP = "\u2581"
GROWTH = 4  # tokenized text is at most this many times as long

# The classes of characters. _ALONE is a letter that is a token, and _ATTACHED a mark after one.
_UNSEEN, _WANTED, _SPACE, _LINE_END, _WORD, _OTHER, _MARK, _ATTACHED, _WHOLE, _ALONE = range(10)
_WORD_GAP = np.frombuffer(f" {WORD_GAP}".encode(), np.uint8)
_MARKERS = np.frombuffer(b"<s> </s> ", np.uint8)
_END_MARKER = np.frombuffer(b"</s> ", np.uint8)
_LESS_THAN = ord("<")
_WITHOUT_SPACES = (
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Myanmar, Khmer
    "\u1950-\u19df\u1a20-\u1aaf\u1b00-\u1b7f\ua980-\ua9ff\uaa60-\uaadf"  # Tai, Bali, Java
    "\u3005-\u312f\u31a0-\u31ff\uff66-\uff9f\U0001aff0-\U0001b16f"  # kana, Bopomofo
    "\u3400-\ua48f\uf900-\ufaff\U00020000-\U0003ffff]"  # Han, Yi
)


class Rules(NamedTuple):
    by_character: bool
    whole: Array  # uint8: the tokens that are never split, each followed by a space
    unknown_start: int  # the first byte of the unknown word; the others start with "<"
    classes: Array
    revision: int


@cache
def _classes(revision: int) -> Array:
    """The class of each code point, filled in as they are met: all of them would take 0.3 s."""
    return np.zeros(0x110000, np.uint8)


@lru_cache(maxsize=16)
def rules_for(name: str, unknown: str, revision: int) -> Rules:
    whole = dict.fromkeys(["<s>", "</s>", "<unk>", unknown, unknown.lower()])
    spelled = "".join(f"{token} " for token in whole).encode()
    tokens = np.frombuffer(spelled, np.uint8)
    return Rules(name == "chars", tokens, unknown.encode()[0], _classes(revision), revision)


def tokenize(rules: Rules, data: bytes) -> bytes:
    spaced = np.empty(GROWTH * len(data), np.uint8)
    while (length := insert_spaces(rules, np.frombuffer(data, np.uint8), spaced)) < 0:
        for code in np.flatnonzero(rules.classes == _WANTED).tolist():
            rules.classes[code] = _class_of(chr(code), rules.revision)
    return spaced[:length].tobytes()


def _class_of(character: str, revision: int) -> int:
    if character == "\n":
        return _LINE_END
    if character.isspace() or character == "\0":
        return _SPACE
    if character.isalnum() or character == "_":
        is_alone = not character.isdecimal() and re.match(_WITHOUT_SPACES, character)
        return _ALONE if is_alone and revision > 1 else _WORD
    return _MARK if unicodedata.category(character).startswith("M") else _OTHER


@inline
def code_point_at(text: Array, at: int) -> tuple[int, int]:
    """The code point at `at`, and its length in bytes."""
    lead = signed(text[unsigned(at)])
    if lead < 0x80:
        return lead, 1
    length = min(2 + (lead >= 0xE0) + (lead >= 0xF0), len(text) - at)
    code = lead & 0xFF >> length + 1
    for offset in range(1, length):
        code = code << 6 | text[at + offset] & 0x3F
    return min(code, 0x10FFFF), length


@inline
def whole_token_length(whole: Array, text: Array, at: int) -> int:
    """The length of the unsplittable token that starts at `at`, or 0."""
    length, matching = 0, True
    for byte in whole:
        if byte != 32:
            matching = matching and at + length < len(text) and text[at + length] == byte
            length += 1
        elif matching:
            return length
        else:
            length, matching = 0, True
    return 0


@inline
def _is_blank(byte: int) -> bool:
    return byte == 32 or byte == 0 or 9 <= byte <= 13


@inline
def _ends_line(text: Array, at: int) -> bool:
    """Whether the line has only white space from `at` on."""
    while at < len(text) and text[at] != 10 and _is_blank(text[at]):
        at += 1
    return at == len(text) or text[at] == 10


@inline
def _is_closed(text: Array, at: int) -> bool:
    """Whether the line that goes on at `at` ends in `</s>`."""
    while at < len(text) and text[at] != 10:
        if text[at] == _LESS_THAN and whole_token_length(_END_MARKER, text, at):  # noqa: SIM102
            if _ends_line(text, at + 4):
                return True
        at += 1
    return False


@inline
def _starts_line(text: Array, at: int) -> bool:
    """Whether the line has only white space before `at`."""
    while at > 0 and text[at - 1] != 10 and _is_blank(text[at - 1]):
        at -= 1
    return at == 0 or text[at - 1] == 10


@inline
def _is_boundary(text: Array, start: int, end: int, is_wrapped: bool) -> tuple[bool, bool]:
    """Whether the `<s>` or `</s>` at start:end is a marker, and not text as in `<s>$20</s> $10`.

    A marker is first or last on its line, and stands apart unless the line has both.
    `is_wrapped` says that a line with both is still open; its next value is returned too.
    """
    if end - start == 3:
        if not _starts_line(text, start):
            return False, is_wrapped
        is_wrapped = _is_closed(text, end)
        return is_wrapped or end == len(text) or _is_blank(text[end]), is_wrapped
    if not _ends_line(text, end):
        return False, is_wrapped
    return is_wrapped or start == 0 or _is_blank(text[start - 1]), False


@kernel
def insert_spaces(rules: Rules, text: Array, spaced: Array) -> int:
    """Write the tokens to `spaced`, and return its length.

    A token starts where the class of character changes. A character with no class yet is marked
    _WANTED, and the result is then -1: the caller classifies those and calls again.
    """
    at = size = 0
    is_wrapped = False
    before, line_has_tokens, wanted = _SPACE, False, False
    while at < len(text):
        if before == _WORD and not rules.by_character:  # most bytes go on with an ASCII word
            while at < len(text) - 1 and text[at] < 0x80 and rules.classes[text[at]] == _WORD:
                spaced[unsigned(size)] = text[at]
                at, size = at + 1, size + 1
        code, length = code_point_at(text, at)
        kind = signed(rules.classes[unsigned(code)])
        if kind <= _WANTED:
            rules.classes[code], wanted = _WANTED, True
        elif kind == _OTHER and (text[at] == _LESS_THAN or text[at] == rules.unknown_start):
            whole = whole_token_length(rules.whole, text, at)
            if whole and rules.revision > 1 and whole_token_length(_MARKERS, text, at):
                is_boundary, is_wrapped = _is_boundary(text, at, at + whole, is_wrapped)
                whole *= is_boundary
            if whole:
                kind, length = _WHOLE, whole
        elif kind == _MARK:
            kind = _OTHER if before == _OTHER else _WORD
            if before == _ALONE or before == _ATTACHED:
                before = kind = _ATTACHED
        if kind != _SPACE:
            is_marker = kind == _WHOLE and whole_token_length(_MARKERS, text, at) > 0
            is_text = kind != _LINE_END and not is_marker
            if rules.by_character and before == _SPACE and line_has_tokens and is_text:
                for byte in _WORD_GAP:
                    spaced[size] = byte
                    size += 1
            spaced[unsigned(size)] = 32
            size += (kind != before) | (kind >= _WHOLE) | rules.by_character
            for offset in range(length):
                spaced[unsigned(size + offset)] = text[unsigned(at + offset)]
            size += length
            line_has_tokens = is_text
        before = kind
        at += length
    return -1 if wanted else size
