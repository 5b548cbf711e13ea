"""Read labels from JSON, a `tokens.txt`, a SentencePiece model, or a recogniser's folder."""

import json
import re
from pathlib import Path
from typing import Any

from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.files import FileName, display_name, open_input, plain_suffix

_USUAL_NAMES = ("vocab.json", "alphabet.json", "tokens.txt", "tokenizer.model", "bpe.model")
_JSON_START = re.compile(r'\s*(\[\s*"|\{\s*")')
_NUMBERED = re.compile(r"(.*?)[ \t]+(\d{1,9})[ \t]*")
_DISAMBIGUATION = re.compile(r"#\d+")
_SENTENCEPIECE_START = re.compile(rb"\n.\n[\0-\x1f].+?\x15", re.DOTALL)  # a piece and its score


def read_labels(path: FileName) -> Any:
    """A list of labels, or a mapping from each to its column. `Labels.of` checks it."""
    if Path(path).is_dir():
        path = _in_folder(Path(path))
    name = display_name(path)
    with open_input(path) as stream:
        data = stream.read()
    if _SENTENCEPIECE_START.match(data[:64]):
        from smoothgram.text.subword_engines import load_engine

        return list(load_engine(name, data, False).pieces.values())
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise SmoothgramError(
            f"{name} is neither UTF-8 text nor a SentencePiece model, so it holds no labels"
        ) from None
    if plain_suffix(path) != ".json" and not _JSON_START.match(text):
        return _from_lines(re.split(r"\r\n?|\n", text), name)
    labels = _from_json(text, name)
    added = Path(path).with_name("added_tokens.json")  # transformers gives these columns too
    if isinstance(labels, dict) and Path(path).name == "vocab.json" and added.is_file():
        labels |= _from_json(added.read_bytes(), str(added))
    return labels


def _in_folder(folder: Path) -> Path:
    for name in _USUAL_NAMES:
        if (folder / name).is_file():
            return folder / name
    raise SmoothgramError(
        f"{folder} holds none of {', '.join(_USUAL_NAMES)}; name the labels' file"
    )


def _from_json(text: str | bytes, name: str) -> Any:
    try:
        labels = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SmoothgramError(f"{name} is not valid JSON: {error}") from None
    if isinstance(labels, dict) and isinstance(labels.get("labels"), list):
        return labels["labels"]  # pyctcdecode's alphabet.json
    return labels


def _from_lines(lines: list[str], name: str) -> list[str] | dict[str, int]:
    """A label on each line, alone or before its column. A line of one space is the delimiter."""
    lines = [line for line in lines if line]
    filled = [line for line in lines if not line.isspace()]
    rows = [_NUMBERED.fullmatch(line) for line in filled]
    if not any(rows):
        if spaced := next((line for line in filled if len(line.split()) > 1), None):
            raise SmoothgramError(
                f"{name}: the line {quoted(spaced)} is not a label, or a label and its column"
            )
        return [line.strip(" \t") or " " for line in lines]
    columns: dict[str, int] = {}
    for line, row in zip(filled, rows, strict=True):
        if not row:
            raise SmoothgramError(f"{name}: the line {quoted(line)} has no column, as others have")
        label = row[1].strip(" \t") or " "
        if label in columns:
            raise SmoothgramError(f"{name}: {quoted(label)} is listed twice")
        if not _DISAMBIGUATION.fullmatch(label):  # Kaldi's #0 and so on are not in the logits
            columns[label] = int(row[2])
    return columns
