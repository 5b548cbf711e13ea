"""Labels as pyctcdecode spells them: "" is the blank, " " the delimiter, and ▁ starts a piece."""

import json
import re
from collections.abc import Sequence

from smoothgram.runtime.errors import SmoothgramError
from smoothgram.text.labels import Labels
from smoothgram.text.tokenizers import WORD_GAP

# transformers imports these to compare its tokenizer with the alphabet.
BPE_TOKEN, UNK_TOKEN = WORD_GAP, "\u2047"
UNK_BPE_TOKEN = BPE_TOKEN + UNK_TOKEN + BPE_TOKEN
BLANK_TOKEN_PTN = re.compile(r"[<\[]pad[>\]]$", re.IGNORECASE)
UNK_TOKEN_PTN = re.compile(r"[<\[]unk[>\]]$", re.IGNORECASE)


class Alphabet:
    def __init__(self, labels: Sequence[str], is_bpe: bool) -> None:
        self._labels, self.is_bpe = list(labels), is_bpe

    @property
    def labels(self) -> list[str]:
        return list(self._labels)

    @classmethod
    def build_alphabet(cls, labels: Sequence[str]) -> "Alphabet":
        read = Labels.of(labels)
        is_bpe = read.are_pieces or BPE_TOKEN in read.names

        def spelled(column: int) -> str:
            name, text = read.names[column], read.texts[column]
            if column == read.blank:
                return ""
            if UNK_TOKEN_PTN.match(name):
                return UNK_BPE_TOKEN if is_bpe else UNK_TOKEN
            if not text or name.isspace():
                return name
            return text.replace(" ", BPE_TOKEN) if is_bpe else text

        return cls([*map(spelled, range(len(read)))], is_bpe)

    def dumps(self) -> str:
        return json.dumps({"labels": self._labels, "is_bpe": self.is_bpe})

    @classmethod
    def loads(cls, s: str) -> "Alphabet":
        try:
            return cls(**json.loads(s))
        except (ValueError, TypeError):
            raise SmoothgramError('an alphabet is JSON with "labels" and "is_bpe"') from None
