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
    ends_word: tuple[bool, ...]  # by label: whether the word before it is over
    separator: str  # between words

    @classmethod
    def of(cls, labels: Labels) -> "Writer":
        texts = (*labels.texts, " ", " ")
        has_spaces = labels.has_spaces
        ends_word = tuple(text.startswith(" ") or not has_spaces for text in texts)
        return cls(texts, ends_word, " " * has_spaces)

    def text(self, path: Array) -> str:
        texts = self.texts
        return " ".join("".join([texts[label] for label in path["label"].tolist()]).split())

    def words(self, path: Array) -> list[Word]:
        """The words that the path finishes, which are all of them if it ends the recording."""
        words, texts, ends_word = [], self.texts, self.ends_word
        text, first, last, confidence = "", 0, 0, 1.0
        ends = [*np.minimum(path["end"][:-1], path["start"][1:]).tolist(), 0]
        columns = (path[name].tolist() for name in ("label", "start", "peak"))
        for label, start, peak, end in zip(*columns, ends, strict=True):
            if text and ends_word[label]:
                words.append(Word(text.lstrip(" "), first, last, confidence))
                text = ""
            if texts[label] != " ":
                if not text:
                    first, confidence = start, 1.0
                text, last, confidence = text + texts[label], end, confidence * peak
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
