r"""The `words` and `chars` tokenizers. Each rewrites UTF-8 text with spaces between its tokens.

`words` finds `\w+|[^\w\s]+`, and keeps a combining mark with what it follows. `chars` gives each
code point, and U+2581 for the white space between two words.
"""

import unicodedata
from typing import NamedTuple

import numpy as np

from smoothgram.runtime.arrays import Array, signed
from smoothgram.runtime.jit import inline, kernel

WORD_GAP = "\u2581"
GROWTH = 4  # tokenized text is at most this many times as long

_UNSEEN, _WANTED, _SPACE, _LINE_END, _WORD, _OTHER, _MARK, _WHOLE = range(8)
_WORD_GAP = np.frombuffer(f" {WORD_GAP}".encode(), np.uint8)
_MARKERS = np.frombuffer(b"<s> </s> ", np.uint8)
_LESS_THAN = ord("<")

# The class of each code point, filled in as they are met: all of them would take 0.3 s.
_classes = np.zeros(0x110000, np.uint8)


class Rules(NamedTuple):
    by_character: bool
    whole: Array  # uint8: the tokens that are never split, each followed by a space
    unknown_start: int  # the first byte of the unknown word; the others start with "<"
    classes: Array


def rules_for(name: str, unknown: str) -> Rules:
    whole = dict.fromkeys(["<s>", "</s>", "<unk>", unknown, unknown.lower()])
    spelled = "".join(f"{token} " for token in whole).encode()
    return Rules(name == "chars", np.frombuffer(spelled, np.uint8), unknown.encode()[0], _classes)


def tokenize(rules: Rules, data: bytes) -> bytes:
    spaced = np.empty(GROWTH * len(data), np.uint8)
    while (length := insert_spaces(rules, np.frombuffer(data, np.uint8), spaced)) < 0:
        for code in np.flatnonzero(_classes == _WANTED).tolist():
            _classes[code] = _class_of(chr(code))
    return spaced[:length].tobytes()


def _class_of(character: str) -> int:
    if character == "\n":
        return _LINE_END
    if character.isspace() or character == "\0":
        return _SPACE
    if character.isalnum() or character == "_":
        return _WORD
    return _MARK if unicodedata.category(character).startswith("M") else _OTHER


@inline
def _decode(text: Array, at: int) -> tuple[int, int]:
    """The code point at `at`, and its length in bytes."""
    lead = signed(text[at])
    if lead < 0x80:
        return lead, 1
    length = min(2 + (lead >= 0xE0) + (lead >= 0xF0), len(text) - at)
    code = lead & 0xFF >> length + 1
    for offset in range(1, length):
        code = code << 6 | text[at + offset] & 0x3F
    return min(code, 0x10FFFF), length


@inline
def _whole_token_length(whole: Array, text: Array, at: int) -> int:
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


@kernel
def insert_spaces(rules: Rules, text: Array, spaced: Array) -> int:
    """Write the tokens to `spaced`, and return its length; -1 if a class is still wanted."""
    at = size = 0
    before, line_has_tokens, wanted = _SPACE, False, False
    while at < len(text):
        code, length = _decode(text, at)
        kind = signed(rules.classes[code])
        if kind <= _WANTED:
            rules.classes[code], wanted = _WANTED, True
        elif kind == _OTHER and (text[at] == _LESS_THAN or text[at] == rules.unknown_start):
            whole = _whole_token_length(rules.whole, text, at)
            if whole:
                kind, length = _WHOLE, whole
        elif kind == _MARK:
            kind = _OTHER if before == _OTHER else _WORD
        if kind != _SPACE:
            is_marker = kind == _WHOLE and _whole_token_length(_MARKERS, text, at) > 0
            is_text = kind != _LINE_END and not is_marker
            if rules.by_character and before == _SPACE and line_has_tokens and is_text:
                for byte in _WORD_GAP:
                    spaced[size] = byte
                    size += 1
            spaced[size] = 32
            size += (kind != before) | (kind == _WHOLE) | rules.by_character
            for offset in range(length):
                spaced[size + offset] = text[at + offset]
            size += length
            line_has_tokens = is_text
        before = kind
        at += length
    return -1 if wanted else size
