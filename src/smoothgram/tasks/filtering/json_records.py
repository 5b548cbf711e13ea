"""Add fields to JSON objects, one a line, without respelling the rest."""

import json
import re
from collections.abc import Collection, Mapping

import numpy as np

from smoothgram.jit.intrinsics import mask_between, trailing_zeros
from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.tasks.filtering.shortest_numbers import MAX_BYTES, write_number
from smoothgram.text.splitting import line_spans

_NUMBER, _CLOSING_BRACE = b"\0}"
_BETWEEN_VALUES = re.compile(r"[ \t\r:,]*")


def without_fields(lines: bytes, names: Collection[str]) -> bytes:
    """The lines, which are valid objects, less their members of these names."""
    keys = re.compile("|".join(f'"{name}"' for name in names).encode())
    text = np.frombuffer(lines, np.uint8)
    if not any(_contains(text, f'"{name}"'.encode()) for name in names):
        return lines
    return b"\n".join(
        _without_members(line.decode(), names).encode() if keys.search(line) else line
        for line in lines.split(b"\n")
    )


@kernel
def _contains(text: Array, key: bytes) -> bool:
    """`key in text` without the GIL. Two of its letters are tried at 64 places at once."""
    last = len(key) - 2
    for first in range(0, len(text), 64):
        places = -1
        if first + last + 64 <= len(text):
            places = mask_between(text, first + 1, key[1], key[1])
            places &= mask_between(text, first + last, key[last], key[last])
        while places:
            start, same = first + trailing_zeros(places), 0
            while same < min(len(key), len(text) - start) and text[start + same] == key[same]:
                same += 1
            if same == len(key):
                return True
            places ^= 1 << start - first
    return False


def _without_members(source: str, names: Collection[str]) -> str:
    decoder, members, at = json.JSONDecoder(), [], source.index("{") + 1

    def skip(at: int) -> int:
        return _BETWEEN_VALUES.match(source, at).end()  # type: ignore[union-attr]

    while source[start := skip(at)] != "}":
        name, at = decoder.raw_decode(source, start)
        _, at = decoder.raw_decode(source, skip(at))
        members.append((name, source[start:at]))
    kept = [member for name, member in members if name not in names]
    return source if len(kept) == len(members) else "{" + ", ".join(kept) + "}"


def with_fields(lines: bytes, fields: Mapping[str, Array], keep: Array) -> Array:
    """The lines that `keep` marks, which are valid objects, with a number added for each field."""
    text = np.frombuffer(lines, np.uint8)
    _, starts, ends = line_spans(text)
    starts, ends = starts[keep], ends[keep]
    numbers = np.column_stack([*fields.values()])[keep].astype(np.float64, copy=False).ravel()
    ending = "".join(f', "{name}": \0' for name in fields).encode() + b"}\n"
    out = np.empty(len(text) + MAX_BYTES * len(numbers) + len(ending) * len(ends), np.uint8)
    return out[: _replace_endings(text, starts, ends, ending, numbers, out)]


@kernel
def _replace_endings(
    text: Array, starts: Array, ends: Array, ending: bytes, numbers: Array, out: Array
) -> int:
    """Copy each `text[start:end]` up to its last brace, and then `ending`. Returns the length.

    A NUL in `ending` stands for the next of `numbers`, which are float64.
    """
    at = written = 0
    for line in range(len(starts)):
        start, end = signed(starts[line]), signed(ends[line])
        while text[end] != _CLOSING_BRACE:
            end -= 1
        for offset in range(end - start):
            out[unsigned(at + offset)] = text[unsigned(start + offset)]
        at += end - start
        for byte in ending:
            if byte == _NUMBER:
                at = write_number(numbers[written], True, out, at)
                written += 1
            else:
                out[at] = byte
                at += 1
    return at
