"""A recogniser's n-best lists: JSON Lines, an utterance a line."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from smoothgram.evaluation.error_rates import word_errors
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.files import FileName, display_name
from smoothgram.runtime.messages import notice
from smoothgram.text.file_reading import file_blocks
from smoothgram.text.sources import checked

NBestSource = FileName | Iterable[Mapping[str, Any]]

_SHAPE = '{"reference": "...", "hypotheses": [{"text": "...", "score": -1.5}, ...]}'


@dataclass(frozen=True, eq=False)
class NBest:
    """The hypotheses of all utterances in a row. Utterance i has `starts[i]` to `starts[i + 1]`."""

    references: list[str] | None
    texts: list[str]
    scores: Array  # the recogniser's, as natural logs
    starts: Array

    @cached_property
    def owners(self) -> Array:
        """Each hypothesis's utterance."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @cached_property
    def lengths(self) -> Array:
        return np.array([len(text.split()) for text in self.texts])

    @cached_property
    def reference_words(self) -> int:
        return sum(len(reference.split()) for reference in self.references or ())

    @cached_property
    def errors(self) -> Array:
        """Each hypothesis's substitutions, deletions and insertions."""
        assert self.references is not None
        return word_errors([self.references[owner] for owner in self.owners.tolist()], self.texts)

    def best(self, totals: Array) -> Array:
        """Each utterance's hypothesis with the highest total. A tie goes to the earlier."""
        highest = np.maximum.reduceat(totals, self.starts[:-1])[self.owners]
        places = np.where(totals == highest, np.arange(len(totals)), len(totals))
        return np.minimum.reduceat(places, self.starts[:-1])


def read_nbest(source: NBestSource, encoding: str) -> NBest:
    references: list[str | None] = []
    texts, scores, starts = [], [], [0]
    has_totals = False  # `decode` ranks its lists by these, and not by the recogniser's scores
    for place, record in _records(source, encoding):
        reference, hypotheses = _utterance(place, record)
        if references and (reference is None) != (references[0] is None):
            raise SmoothgramError(f"{place}: give every utterance a reference, or none")
        references.append(reference)
        has_totals |= "total" in record["hypotheses"][0]
        texts += [text for text, _ in hypotheses]
        scores += [score for _, score in hypotheses]
        starts.append(len(texts))
    if not texts:
        name = display_name(source) if isinstance(source, str | os.PathLike) else "the input"
        raise SmoothgramError(f"{name} holds no utterance; each line is like {_SHAPE}")
    known = None if references[0] is None else [str(reference) for reference in references]
    lists = NBest(known, texts, np.array(scores), np.array(starts))
    if not has_totals and (lists.best(lists.scores) != lists.starts[:-1]).mean() > 0.5:
        notice(
            "most lists do not start with their highest score; scores must be log-probabilities, "
            "not costs, and the first hypothesis is taken as the recogniser's choice"
        )
    return lists


def _utterance(place: str, record: Any) -> tuple[str | None, list[tuple[str, float]]]:
    """The reference, and each hypothesis with its score."""
    try:
        hypotheses = [(item["text"], float(item["score"])) for item in record["hypotheses"]]
        reference = record.get("reference")
    except KeyError as error:
        raise SmoothgramError(f"{place}: {error} is missing; expected {_SHAPE}") from None
    except (TypeError, ValueError, OverflowError):
        raise SmoothgramError(f"{place}: expected {_SHAPE}") from None
    if not hypotheses or not all(
        isinstance(text, str) and math.isfinite(score) for text, score in hypotheses
    ):
        raise SmoothgramError(f"{place}: needs hypotheses, each with a text and a finite score")
    if not isinstance(reference, str | None):
        raise SmoothgramError(f"{place}: the reference is not a string")
    try:
        "".join([reference or "", *(text for text, _ in hypotheses)]).encode()
    except UnicodeEncodeError:
        raise SmoothgramError(f"{place}: a text holds half a surrogate pair; remove it") from None
    return reference, hypotheses


def _records(source: NBestSource, encoding: str) -> Iterator[tuple[str, Any]]:
    if not isinstance(source, str | os.PathLike):
        yield from ((f"utterance {at}", record) for at, record in enumerate(source, 1))
        return
    for block in file_blocks(source, encoding):
        for at, line in enumerate(checked(block)[0].data.split(b"\n")):
            if line.strip():
                try:
                    yield block.place(at), json.loads(line)
                except (ValueError, RecursionError):
                    raise SmoothgramError(
                        f"{block.place(at)}: not JSON Lines; each utterance is one whole line, "
                        f"such as {_SHAPE}"
                    ) from None
