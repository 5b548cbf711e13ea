"""Put each sentence of raw prose on a line: join hard-wrapped lines, and split at sentence ends.

Only white space changes, so the text keeps its length. The rules look at punctuation, case and a
few English abbreviations, and need no model.
"""

from dataclasses import replace

import numpy as np

from smoothgram.jit.intrinsics import mask_between, trailing_zeros
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed
from smoothgram.text.alphabet import DIGIT, LETTER, LOWER, UPPER, Alphabet, alphabet_for, kind_at
from smoothgram.text.sources import Block
from smoothgram.text.splitting import Spans, line_spans
from smoothgram.text.tokenizers import code_point_at

# Latin, the ellipsis, Devanagari, Arabic, Urdu, Armenian and Ethiopic; then those of Chinese.
_SPACED_MARKS = ".!?\u2026\u0964\u0965\u061f\u06d4\u0589\u1362"
_UNSPACED_MARKS = "\u3002\uff01\uff1f"
SENTENCE_MARKS = _SPACED_MARKS + _UNSPACED_MARKS

_MARKS = np.array([*map(ord, SENTENCE_MARKS)])
_FIRST_UNSPACED = ord(min(_UNSPACED_MARKS))
_CLOSERS = np.array([*map(ord, "\"')]_*\u2019\u201d\u201c\u00bb\u00ab\u300d\u300f")])
_TITLES = (
    "mr mrs ms messrs mme mlle dr prof rev hon st mt ft capt col gen lt lieut maj sgt gov sen rep "
    "sra hr fr vs cf viz"
)
_ABBREVIATIONS = np.array([int.from_bytes(word.encode(), "little") for word in _TITLES.split()])
_LINES_A_RUN = 64  # that are judged together, as wrapped or not
_NARROWEST, _WIDEST = 30, 300  # in bytes: the widths that text is wrapped to
_LOOKBACK = 400  # bytes: the length of a long sentence
_LOOKAHEAD = 16  # bytes of spaces and quotes, between a mark and the next sentence


def a_line_a_sentence(block: Block, alphabet: Alphabet) -> Block:
    """The block must be checked. Its documents stay as they are, unless it `is_running_text`."""
    lines = line_spans(np.frombuffer(block.data, np.uint8).copy())
    firsts = np.zeros(1, np.int64) if block.is_running_text else block.document_starts
    if firsts is not None:
        _unwrap(lines, np.append(firsts, len(lines.starts)).astype(np.int64))
    _split(alphabet.characters(block.data).kinds, lines.text)
    if (data := lines.text.tobytes()) == block.data:
        return block
    first_bytes = lines.starts if firsts is None else lines.starts[firsts]
    starts = line_spans(lines.text).starts.searchsorted(first_bytes)
    return replace(block, data=data, document_starts=starts)


def spaces_after_sentences(data: bytes) -> Array:
    """The offsets of the spaces at which sentences end inside these lines of valid UTF-8."""
    text = np.frombuffer(data, np.uint8)
    broken = text.copy()
    _split(alphabet_for("").characters(data).kinds, broken)
    ends = np.flatnonzero((broken == 10) & (text != 10))
    ends += text[ends] > 32  # the LF took the place of a Chinese mark
    return ends[text[ends] <= 32]


@inline
def _is_among(codes: Array, code: int) -> bool:
    found = False
    for at in range(len(codes)):
        found |= codes[at] == code
    return found


@inline
def _character_before(text: Array, at: int) -> int:
    """The first byte of the character that ends at `at`, which must be above 0."""
    at -= 1
    while at > 0 and text[at] & 0xC0 == 0x80:
        at -= 1
    return at


@inline
def _width(lines: Spans, line: int) -> int:
    """In bytes, without the white space at its end. A blank line has 0."""
    start, end = signed(lines.starts[line]), signed(lines.ends[line])
    while end > start and lines.text[end - 1] <= 32:
        end -= 1
    return end - start


@inline
def _ends_in_mark(lines: Spans, line: int) -> bool:
    start = signed(lines.starts[line])
    at = start + _width(lines, line)
    while at > start:
        at = _character_before(lines.text, at)
        code = code_point_at(lines.text, at)[0]
        if code > 32 and not _is_among(_CLOSERS, code):
            return _is_among(_MARKS, code)
    return False


@inline
def _next_mark(text: Array, at: int, end: int) -> int:
    """The first byte from `at` on that starts one of _MARKS, or else `end`."""
    while at < end:
        if at + 64 <= len(text):  # skip to ".", "!", "?" or the first byte of another mark
            found = mask_between(text, at, 46, 46) | mask_between(text, at, 33, 33)
            found |= mask_between(text, at, 63, 63) | mask_between(text, at, 0xD6, 0xEF)
            if not found:
                at += 64
                continue
            at += trailing_zeros(found)
        if at < end and text[at] & 0xC0 != 0x80 and _is_among(_MARKS, code_point_at(text, at)[0]):
            return at
        at += 1
    return end


@inline
def _wrapped_width(lines: Spans, first: int, last: int) -> int:
    """The width to which these lines are wrapped, or 0 if they are not.

    In wrapped prose, most lines that go on are nearly as long as the longest, and stop in the
    middle of a sentence. Text with no sentence marks at all is a sentence a line.
    """
    longest = going_on = cut_short = 0
    for line in range(first, last):
        longest = max(longest, _width(lines, line) * (_width(lines, line) <= _WIDEST))
    for line in range(first, last - 1):
        width = _width(lines, line)
        if width and _width(lines, line + 1):
            going_on += 1
            is_full = 2 * longest <= 3 * width <= 3 * longest
            cut_short += is_full and not _ends_in_mark(lines, line)
    if longest < _NARROWEST or 2 * cut_short <= going_on:
        return 0
    end = signed(lines.ends[last - 1])
    return longest if _next_mark(lines.text, signed(lines.starts[first]), end) < end else 0


@kernel
def _unwrap(lines: Spans, documents: Array) -> None:
    """Turn each LF that only wraps a line into a space. A short line, like a heading, keeps its LF.

    Document i has the lines from `documents[i]` up to `documents[i + 1]`.
    """
    for document in range(len(documents) - 1):
        first, end = documents[document], documents[document + 1]
        width_before = 0
        while first < end - 1:
            last = first + _LINES_A_RUN if first + 2 * _LINES_A_RUN <= end else end
            width = _wrapped_width(lines, first, last)
            # A book's dialogue, verse or notes may hide its wrapping for a run, but not for two.
            least = (width or width_before) // 2
            for line in range(first, min(last, end - 1) if least else first):
                if least <= _width(lines, line) <= _WIDEST and _width(lines, line + 1):
                    lines.text[lines.ends[line]] = 32
            first, width_before = last, width


@inline
def _ends_abbreviation(kinds: Array, text: Array, period: int, precedes_digit: bool) -> bool:
    """Whether the word before the period is an initial, a title, or like the `No.` of `No. 5`."""
    at = period - (period > 0 and text[period - 1] == 32)  # tokenized text has `Mr . Smith`
    letters = folded = 0
    while at > 0 and letters < 7 and kind_at(kinds, text, _character_before(text, at)) & LETTER:
        at = _character_before(text, at)
        letters, folded = letters + 1, folded << 8 | signed(text[at]) | 0x20
    if letters == 1:  # but not the end of `don't`, `1st` or `said I`
        is_alone = at == 0 or text[at - 1] <= 34 or text[at - 1] == 40 or text[at - 1] == 46
        return is_alone and text[at] != 73 and kind_at(kinds, text, at) & (UPPER | LOWER) != 0
    return _is_among(_ABBREVIATIONS, folded) or (precedes_digit and 0 < letters <= 3)


@inline
def _next_letter_kind(kinds: Array, text: Array, at: int) -> int:
    """Of the line's next letter or digit, or 0 if none is near."""
    end = min(at + _LOOKAHEAD, len(text))
    while at < end and text[at] != 10:
        if kind_at(kinds, text, at) & (LETTER | DIGIT):
            return kind_at(kinds, text, at)
        at += code_point_at(text, at)[1]
    return 0


@inline
def _has_capital(kinds: Array, text: Array, at: int) -> bool:
    """Whether the line has a capital letter not far before `at`."""
    start = max(at - _LOOKBACK, 0)
    while at > start and text[at - 1] != 10:
        at = _character_before(text, at)
        if kind_at(kinds, text, at) & UPPER:
            return True
    return False


@kernel
def _split(kinds: Array, text: Array) -> None:
    """Turn the space after each sentence into LF. `text` ends in LF.

    A sentence goes on past a mark if a small letter follows, as in `"Oh!" said he`, unless it is
    all in small letters itself.
    """
    mark = _next_mark(text, 0, len(text))
    while mark < len(text):
        code, length = code_point_at(text, mark)
        end = mark + length
        while end < len(text) - 1 and _is_among(_CLOSERS, code_point_at(text, end)[0]):
            end += code_point_at(text, end)[1]
        following = _next_letter_kind(kinds, text, end)
        if following and code >= _FIRST_UNSPACED:  # no space follows, so the mark makes way
            text[mark], text[mark + 1], text[mark + 2] = 46, 32, 10
        elif following and text[end] <= 32:
            goes_on = code == 46 and _ends_abbreviation(kinds, text, mark, following & DIGIT != 0)
            if not (goes_on or (following & LOWER != 0 and _has_capital(kinds, text, mark))):
                text[end] = 10
        mark = _next_mark(text, end, len(text))
