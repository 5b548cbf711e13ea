"""Ways in which an ARPA file can be readable here, yet not by every decoder."""

import re
from enum import Enum


class Quirk(Enum):
    BYTE_ORDER_MARK = "it starts with a byte-order mark"
    PREAMBLE = "text other than # lines stands before \\data\\"
    LATE_START = "\\data\\ is not on line 1"
    CRLF = "its lines end in CRLF"
    ODD_HEADER = "its counts are not `ngram N=COUNT` lines with a blank line after them"
    SPACES = "spaces stand where tabs should"
    TRAILING_BLANKS = "lines end in blanks"
    NO_MARKERS = "it lacks <s> or </s>"
    POSITIVE = "some log-probabilities are above 0"
    TOP_BACKOFF = "the top order has back-off weights"
    MISSING_PREFIX = "some n-grams lack their prefix"
    MISSING_SUFFIX = "some n-grams lack their suffix"
    MANY_MISSING = "so many suffixes are missing that it needs `build_binary -p`"


def layout_quirks(start: bytes) -> set[Quirk]:
    """Those that show in the start of a file. A writer lays out all its lines alike."""
    text = start[: 1 << 16].rpartition(b"\n")[0].removeprefix(b"\xef\xbb\xbf") + b"\n"
    preamble, *after = re.split(rb"(?m)^\\data\\\s*?\n", text, maxsplit=1)
    body = b"".join(after).replace(b"\r\n", b"\n")
    unigrams = re.split(rb"(?m)^\\", body + b"\n\\")[1].partition(b"\n")[2]
    found = {
        Quirk.BYTE_ORDER_MARK: start.startswith(b"\xef\xbb\xbf"),
        Quirk.PREAMBLE: re.search(rb"(?m)^(?!#)[ \t]*\S", preamble),
        Quirk.LATE_START: preamble,
        Quirk.CRLF: b"\r\n" in text,
        Quirk.ODD_HEADER: after and not re.match(rb"(ngram +\d+=\s*\d+ *\n)+[ \t]*\n", body),
        Quirk.SPACES: re.search(rb"(?m)^\S+(\t\S+)? +\S", unigrams),
        Quirk.TRAILING_BLANKS: re.search(rb"(?m)\S +$", unigrams),
    }
    return {quirk for quirk, shows in found.items() if shows}
