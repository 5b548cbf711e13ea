"""JSON objects, one a line: read a field of each, and add fields without respelling the rest."""

import io
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import orjson

from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.jit import kernel
from smoothgram.text.splitting import line_spans

_NUMBER, _COMMA, _CLOSING_BRACE = b"\0,}"


def usual_texts(lines: bytes, field: str, added: tuple[str, ...]) -> list[str | None]:
    """Each line's string in `field`, or None if the line is one for `unusual_text`."""
    texts: list[str | None] = []
    first, last = added[0], added[-1]  # there are at most two, and a set would slow the loop
    for line in io.BytesIO(lines):
        try:
            record = orjson.loads(line)
            text = record[field]
            is_usual = type(text) is str and first not in record and last not in record
            texts.append(text if is_usual else None)
        except (ValueError, TypeError, KeyError):
            texts.append(None)
    return texts


def unusual_text(line: bytes, field: str, added: tuple[str, ...]) -> tuple[str, bytes]:
    """The string, and the line without any field of `added`.

    Python's own parser takes NaN and lone surrogates, which web data has.
    """
    source = line.decode("utf-8-sig")
    try:
        record = json.loads(source)
        fields = record if isinstance(record, dict) else {}
        if not fields.keys().isdisjoint(added):
            source = _without_fields(source, added)
    except (ValueError, RecursionError):
        raise SmoothgramError("not valid JSON") from None
    if not isinstance(text := fields.get(field), str):
        present = f" (the record has {listed(fields)})" if fields else ""
        raise SmoothgramError(f"no string in the field {quoted(field)}{present}")
    return text.encode(errors="replace").decode(), source.encode()


def listed(fields: Iterable[str]) -> str:
    return quoted(", ".join(fields), 200)


def _without_fields(source: str, names: tuple[str, ...]) -> str:
    """A valid JSON object's other members, each spelled as it was."""
    decoder, members = json.JSONDecoder(), []

    def next_value(at: int) -> tuple[int, Any, int]:
        start = at + len(source[at:]) - len(source[at:].lstrip(" \t\r:,"))
        return start, *decoder.raw_decode(source, start)

    at = source.index("{") + 1
    while source[at:].strip() != "}":
        start, name, at = next_value(at)
        _, _, at = next_value(at)
        if name not in names:
            members.append(source[start:at])
    return "{" + ", ".join(members) + "}"


def with_fields(lines: bytes, fields: Mapping[str, Array], keep: Array) -> bytes:
    """The lines that `keep` marks, which are valid objects, with a number added for each field."""
    text = np.frombuffer(lines, np.uint8)
    _, starts, ends = line_spans(text)
    starts, ends = starts[keep], ends[keep]
    values = np.column_stack([*fields.values()])[keep].ravel()
    numbers = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1] + b","
    ending = "".join(f', "{name}": \0' for name in fields).encode() + b"}\n"
    out = np.empty(len(text) + len(numbers) + len(ending) * len(ends), np.uint8)
    return out[: _replace_endings(text, starts, ends, ending, numbers, out)].tobytes()


@kernel
def _replace_endings(
    text: Array, starts: Array, ends: Array, ending: bytes, numbers: bytes, out: Array
) -> int:
    """Copy each `text[start:end]` up to its last brace, and then `ending`. Returns the length.

    A NUL in `ending` stands for the next of `numbers`, each of which is followed by a comma.
    """
    at = digit = 0
    for line in range(len(starts)):
        start, end = signed(starts[line]), signed(ends[line])
        while text[end] != _CLOSING_BRACE:
            end -= 1
        for offset in range(end - start):
            out[unsigned(at + offset)] = text[unsigned(start + offset)]
        at += end - start
        for byte in ending:
            if byte == _NUMBER:
                while numbers[digit] != _COMMA:
                    out[at] = numbers[digit]
                    at, digit = at + 1, digit + 1
                digit += 1
            else:
                out[at] = byte
                at += 1
    return at
