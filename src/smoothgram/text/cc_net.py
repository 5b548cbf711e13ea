"""The normaliser that cc_net's published models expect before SentencePiece."""

import re
import unicodedata
from functools import cache

from smoothgram.text.normal_forms import in_normal_form

# Its punctuation mapping, the full-width 1 included, by what each character becomes.
_REPLACED = {
    '"': "\u201e\u201d\u201c\u00ab\u00bb\uff11\u300d\u300c\u300a\u300b",
    ",": "\uff0c\u3001",
    ".": "\u3002",
    ". ": "\uff0e",
    "...": "\u2026",
    "'": "\u00b4\u2019",
    ":": "\u2236\uff1a",
    ";": "\uff1b",
    "?": "\uff1f",
    "!": "\uff01",
    "(": "\uff08",
    ")": "\uff09",
    "-": "\u2013\u2501\u25ba",
    " - ": "\u2014",
    "~": "\uff5e",
    "<": "\u3008",
    ">": "\u3009",
    "[": "\u3010",
    "]": "\u3011",
    "%": "\uff05",
}
_PUNCTUATION = {old: new for new, olds in _REPLACED.items() for old in olds}
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_CONTROLS = bytes([*range(32), 127])


def normalise(text: str) -> str:
    """Lower case, no accents, 0 for each digit, ASCII punctuation, and no control characters."""
    text = text.strip().lower()
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda found: _replacement(found[0]), in_normal_form("NFD", text))
    return text.encode(errors="ignore").translate(_DIGITS_TO_ZERO, _CONTROLS).decode()


@cache
def _replacement(character: str) -> str:
    category = unicodedata.category(character)
    if category in ("Mn", "Cc"):
        return ""
    return "0" if category == "Nd" else _PUNCTUATION.get(character, character)
