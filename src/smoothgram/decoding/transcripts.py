"""What a decoder returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.text.labels import Labels


class Word(NamedTuple):
    text: str
    start: int  # its first frame
    end: int  # the frame after its last
    confidence: float  # from 0 to 1: the product of its labels' highest probabilities


@dataclass(frozen=True)
class Writer:
    """Turns a path, which is an array of `trail.EMISSION`, into text."""

    texts: tuple[str, ...]  # by label, with the two that end a recording
    separator: str  # between words

    @classmethod
    def of(cls, labels: Labels) -> "Writer":
        return cls((*labels.texts, " ", " "), " " * labels.has_spaces)

    def starts_word(self, label: int) -> bool:
        return not self.separator or self.texts[label].startswith(" ")

    def text(self, path: Array) -> str:
        texts = self.texts
        return " ".join("".join([texts[label] for label in path["label"].tolist()]).split())

    def words(self, path: Array) -> list[Word]:
        """The path's last label only limits the end of the word before it."""
        words: list[Word] = []
        is_open, ends = False, np.minimum(path["end"][:-1], path["start"][1:]).tolist()
        for (_, _, label, start, _, peak), end in zip(path.tolist(), ends, strict=False):
            is_open = is_open and not self.starts_word(label)
            if text := self.texts[label].lstrip(" "):
                so_far = words.pop() if is_open else Word("", start, end, 1.0)
                words.append(Word(so_far.text + text, so_far.start, end, so_far.confidence * peak))
                is_open = True
        return words


@dataclass(frozen=True, eq=False)
class Transcript:
    """Scores are natural logarithms."""

    text: str
    score: float  # what the search maximised
    acoustic: float  # the text's probability by the logits, summed over the alignments searched
    language: float  # its probability by the model, with unknown words' spellings, unweighted
    _writer: Writer = field(repr=False)
    _path: Array = field(repr=False)
    _earlier_words: Sequence[Word] = field(default=(), repr=False)  # of a stream, before the path
    _runners_up: Sequence["Transcript"] = field(default=(), repr=False)

    @cached_property
    def words(self) -> list[Word]:
        return [*self._earlier_words, *self._writer.words(self._path)]

    @property
    def alternatives(self) -> list["Transcript"]:
        """Up to `nbest` distinct texts, the best first, which is this one."""
        return [self, *self._runners_up]

    def as_nbest(self) -> dict[str, Any]:
        """The alternatives as an utterance of the lists that `rescore` reads."""
        hypotheses = [
            {"text": one.text, "score": one.acoustic, "language": one.language, "total": one.score}
            for one in self.alternatives
        ]
        return {"hypotheses": hypotheses}

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Transcript):
            return NotImplemented
        return self.as_nbest() == other.as_nbest() and self.words == other.words
