"""Subword tokenizers: a Hugging Face `tokenizer.json`, or a SentencePiece model."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import xxhash

from smoothgram.runtime.errors import SmoothgramError, printable, quoted
from smoothgram.runtime.extras import require
from smoothgram.text import cc_net
from smoothgram.text.tokenizers import WORD_GAP

HUGGING_FACE, SENTENCEPIECE, CC_NET = KINDS = ("huggingface", "sentencepiece", "cc_net")

_MOST_BYTES = 1 << 28
_BLANKS = " \t\n\v\f\r\0"
_BLANK = re.compile(f"[{_BLANKS}]")
_SPECIAL = re.compile(r"\s*(<s>|</s>|<unk>)\s*")


@dataclass(frozen=True)
class Subwords:
    """A tokenizer's file. An ARPA file only names it, and then `data` is empty."""

    digest: str
    name: str = field(compare=False)
    data: bytes = field(default=b"", compare=False, repr=False)

    @classmethod
    def named(cls, label: str, data: bytes = b"") -> "Subwords":
        digest, _, name = label.partition(" ")
        return cls(digest, name, data)

    @property
    def label(self) -> str:
        return f"{self.digest} {self.name}"

    def option(self, kind: str) -> str:
        return f"{CC_NET}:" * (kind == CC_NET) + self.name

    def split(self, kind: str, lines: list[str]) -> list[str]:
        """Each line's pieces, with spaces between."""
        if kind == CC_NET:  # as in cc_net, where a marker is text like any other
            return self._pieces(kind, [cc_net.normalise(line) for line in lines])
        lines = [line.strip(_BLANKS) for line in lines]
        if not any("<" in line and _SPECIAL.search(line) for line in lines):
            return self._pieces(kind, lines)
        parts = [_SPECIAL.split(line) for line in lines]
        pieces = iter(self._pieces(kind, [text for own in parts for text in own[::2]]))
        for own in parts:
            own[::2] = islice(pieces, len(own[::2]))
        return [" ".join(own) for own in parts]

    def join(self, kind: str, pieces: list[str]) -> str:
        return self.engine(kind).join(pieces) if pieces else ""

    def engine(self, kind: str) -> "_SentencePiece | _HuggingFace":
        if not self.data:
            raise SmoothgramError(
                f"this model's tokens are subwords, and it does not hold their tokenizer; pass "
                f"--tokenizer {self.option(kind)}"
            )
        return _engine(self, kind == HUGGING_FACE)

    def _pieces(self, kind: str, lines: list[str]) -> list[str]:
        engine = self.engine(kind)
        try:
            return engine.split(lines)
        except Exception as error:  # the libraries raise bare exceptions
            raise SmoothgramError(f"{self.name} cannot split this text: {error}") from None


class _SentencePiece:
    def __init__(self, library: Any, data: bytes) -> None:
        self._processor = library.SentencePieceProcessor(model_proto=data)

    def split(self, lines: list[str]) -> list[str]:
        return [*map(" ".join, self._processor.encode(lines, out_type=str, num_threads=1))]

    def join(self, pieces: list[str]) -> str:
        return self._processor.decode_pieces(pieces)


class _HuggingFace:
    """It works through ids, which the library treats alike before and after its version 1."""

    def __init__(self, library: Any, data: bytes) -> None:
        settings = json.loads(data) | {"truncation": None, "padding": None}
        settings["model"].pop("dropout", None)  # it would split at random
        tokenizer = library.Tokenizer.from_str(json.dumps(settings))
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        # A piece that holds white space must still be one word.
        self._pieces = {
            number: _BLANK.sub(WORD_GAP, piece)
            for piece, number in self._tokenizer.get_vocab().items()
        }

    def split(self, lines: list[str]) -> list[str]:
        # Not encode_batch, whose thread pool would ignore --threads and be lost in a fork.
        encode, piece = self._tokenizer.encode, self._pieces.__getitem__
        return [" ".join(map(piece, encode(line, add_special_tokens=False).ids)) for line in lines]

    def join(self, pieces: list[str]) -> str:
        ids = [self._ids[piece] for piece in pieces if piece in self._ids]
        return self._tokenizer.decode(ids, skip_special_tokens=False)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {piece: number for number, piece in sorted(self._pieces.items())}


@lru_cache(maxsize=8)
def _engine(file: Subwords, is_json: bool) -> _SentencePiece | _HuggingFace:
    library = require("tokenizers" if is_json else "sentencepiece", "subwords", "this tokenizer")
    try:
        return (_HuggingFace if is_json else _SentencePiece)(library, file.data)
    except Exception as error:
        cause = f" ({printable(str(error))[:200]})" if is_json else ""
        raise SmoothgramError(
            f"{file.name} is neither a tokenizer.json nor a SentencePiece model{cause}"
        ) from None


def read_tokenizer(option: str, names: Sequence[str]) -> tuple[str, Subwords]:
    """The kind and the file that `--tokenizer` names, if it is none of `names`."""
    is_cc_net = option.startswith(f"{CC_NET}:")
    path = Path(option.removeprefix(f"{CC_NET}:"))
    if not path.is_file() or not 0 < path.stat().st_size <= _MOST_BYTES:
        raise SmoothgramError(
            f"--tokenizer {quoted(option)} is not one of {', '.join(names)}, nor a tokenizer.json "
            f"or SentencePiece file, nor {CC_NET}:FILE"
        )
    data = path.read_bytes()
    is_json = (
        data.removeprefix(b"\xef\xbb\xbf").lstrip(b" \r").startswith(b"{") or path.suffix == ".json"
    )
    kind = CC_NET if is_cc_net else HUGGING_FACE if is_json else SENTENCEPIECE
    subwords = Subwords(xxhash.xxh3_64_hexdigest(data), path.name, data)
    subwords.engine(kind)
    return kind, subwords
