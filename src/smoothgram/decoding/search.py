"""One recording's search: it owns the beam's arrays, makes room in them, and reads the results."""

import math
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from smoothgram.decoding.beam import PROGRESS, Beam, Pruning, advance
from smoothgram.decoding.frames import Frames, Logits, Selection, as_matrix, frame_blocks
from smoothgram.decoding.hotwords import Hotwords
from smoothgram.decoding.prefixes import PREFIX, SPACE, Language, Weights
from smoothgram.decoding.trail import (
    EMISSION,
    SIDETRACK,
    START,
    Scores,
    best_paths,
    compact,
    path_to,
)
from smoothgram.decoding.transcripts import Transcript, Word, Writer
from smoothgram.lm.logarithm import NATS_PER_LOG10
from smoothgram.models.speller import WORD_START
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, option
from smoothgram.runtime.numbers import whole_number
from smoothgram.text.labels import Labels

_FIRST_SLOTS, _FIRST_EMISSIONS = 512, 4096
_PATHS_PER_TEXT = 20  # how many paths an n-best list may try for each distinct text


class Plan(NamedTuple):
    """All that a decoder's searches share."""

    labels: Labels
    writer: Writer
    selection: Selection
    language: Language
    hotwords: Hotwords
    weights: Weights
    pruning: Pruning
    first_prefix: Array
    first_state: Array
    closing: int  # the label that ends a recording


def empty_prefix(labels: Labels, hotwords: Hotwords) -> Array:
    prefix = np.zeros(1, PREFIX)
    prefix["blank_mass"], prefix["label"], prefix["trail"] = 1, labels.blank, START
    prefix["recent"], prefix["ngram"], prefix["hot_node"] = SPACE, WORD_START, hotwords.start
    return prefix


def checked_nbest(nbest: int) -> int:
    if (nbest := whole_number(nbest, option("nbest"))) < 1:
        raise SmoothgramError(f"{option('nbest')} must be 1 or more, not {nbest}")
    return nbest


class Search:
    def __init__(self, plan: Plan, keeps_sidetracks: bool = False) -> None:
        self._plan = plan
        progress = np.array([(0, 1, 0, 0, 0, 0.0)], PROGRESS)
        self._beam = Beam(
            progress,
            *self._slots(_FIRST_SLOTS, plan.first_prefix, plan.first_state[None]),
            np.zeros(len(plan.writer.texts)),
            np.empty(_FIRST_EMISSIONS, EMISSION),
            np.empty(_FIRST_EMISSIONS * keeps_sidetracks, SIDETRACK),
        )

    def _slots(
        self, size: int, prefixes: Array, states: Array
    ) -> tuple[Array, Array, Array, Array, Array]:
        """The arrays of `Beam` from `prefixes` to `heap`, for a size that is a power of two."""
        slots, table = np.arange(size, dtype=np.int32), np.zeros(4 * size, np.int64)
        heap = np.empty(min(self._plan.pruning.width, size))
        return _enlarged(prefixes, size), _enlarged(states, size), slots, table, heap

    def run(self, blocks: Iterable[Frames]) -> "Search":
        plan = self._plan
        scoring = plan.language, plan.hotwords, plan.weights, plan.pruning
        for frames in blocks:
            done = 0
            while (done := advance(*scoring, self._beam, frames, done)) < len(frames.blanks):
                self._make_room(int(frames.starts[done + 1] - frames.starts[done]))
        return self

    def _make_room(self, labels: int) -> None:
        """For a frame that offers so many. Arrays at least double, so the cost stays linear."""
        beam, progress = self._beam, self._beam.progress[0]
        live = beam.slots[: progress["live"]]
        most = len(live) * (1 + labels)
        if most > len(beam.slots):
            slots = self._slots(1 << most.bit_length(), beam.prefixes[live], beam.states[live])
            beam = self._beam = Beam(beam.progress, *slots, *beam[-3:])
        if not len(beam.sidetracks):
            self._compact_trail()
        elif (size := 2 * (progress["sidetracks"] + most)) > len(beam.sidetracks):
            beam = beam._replace(sidetracks=_enlarged(beam.sidetracks, 2 * size))
        if (size := 2 * (progress["emissions"] + most)) > len(beam.trail):
            beam = beam._replace(trail=_enlarged(beam.trail, 2 * size))
        self._beam = beam

    def _compact_trail(self) -> int:
        """Drop the emissions of dead prefixes. Returns how many all the live ones share."""
        beam, progress = self._beam, self._beam.progress[0]
        live, lasts = beam.slots[: progress["live"]], beam.prefixes["trail"]
        trail, lasts[live], shared = compact(beam.trail[: progress["emissions"]], lasts[live])
        beam.trail[: len(trail)], progress["emissions"] = trail, len(trail)
        return shared

    def take_final_words(self) -> list[Word]:
        """Remove from the trail the whole words that every live prefix starts with."""
        cut, writer = self._compact_trail() - 1, self._plan.writer
        beam, progress = self._beam, self._beam.progress[0]
        while cut > 0 and not writer.ends_word[beam.trail["label"][cut]]:
            cut -= 1
        if cut <= 0:
            return []
        words = writer.words(beam.trail[: cut + 1])
        rest = beam.trail[cut : progress["emissions"]].copy()
        rest["parent"] -= cut
        beam.trail[: len(rest)], progress["emissions"] = rest, len(rest)
        beam.prefixes["trail"][beam.slots[: progress["live"]]] -= cut
        return words

    def copy(self) -> "Search":
        twin = copy(self)
        twin._beam = Beam(*(array.copy() for array in self._beam))
        return twin

    def transcript(self, nbest: int = 1, earlier_words: tuple[Word, ...] = ()) -> Transcript:
        """The search must have run the closing label."""
        beam, writer = self._beam, self._plan.writer
        _, live, emissions, sidetracks, _, scale = beam.progress.item()
        endings = []
        for slot in beam.slots[: live if nbest > 1 else 1].tolist():
            prefix = beam.prefixes[slot]
            total = scale + math.log(prefix["label_mass"])
            scores = Scores(total, float(prefix["bonus"]), float(prefix["log10"]))
            endings.append((int(prefix["trail"]), scores))
        paths: Iterable[tuple[Array, Scores]]
        if nbest > 1:
            paths = best_paths(beam.trail[:emissions], endings, beam.sidetracks[:sidetracks])
        else:
            paths = [(path_to(beam.trail, last), scores) for last, scores in endings]
        found: dict[str, Transcript] = {}
        earlier_text = writer.separator.join([word.text for word in earlier_words])
        for path, (total, bonus, log10) in islice(paths, _PATHS_PER_TEXT * nbest):
            text = writer.separator.join(filter(None, [earlier_text, writer.text(path)]))
            if text not in found:
                nats = total, total - bonus, log10 * NATS_PER_LOG10
                found[text] = Transcript(text, *nats, writer, path, earlier_words)
            if len(found) == nbest:
                break
        best, *others = found.values()
        return replace(best, _runners_up=others) if others else best


def _enlarged(array: Array, size: int) -> Array:
    larger = np.empty((size, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class Stream:
    """Decodes one recording as it arrives. Of the past it keeps only the words."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._search = plan, Search(plan)
        self._words: list[Word] = []
        self._is_finished = False

    def feed(self, chunk: Logits) -> list[Word]:
        """Take the next frames, and return the words that no later frame can change."""
        if self._is_finished:
            raise SmoothgramError("this stream has finished; start another for the next recording")
        plan, subject = self._plan, "this chunk's logits"
        matrix = as_matrix(chunk, plan.labels, subject)
        # All of it is checked first, so that a bad chunk leaves the stream as it was.
        blocks = [frames.trimmed() for frames in frame_blocks(matrix, plan.selection, subject)]
        words = self._search.run(blocks).take_final_words()
        self._words += words
        return words

    def partial(self, nbest: int = 1) -> Transcript:
        """The transcript if the recording ended here. Alternatives differ in the last words."""
        plan, nbest = self._plan, checked_nbest(nbest)
        closing = frame_blocks(np.zeros((0, 1)), plan.selection, "", plan.closing)
        return self._search.copy().run(closing).transcript(nbest, tuple(self._words))

    def finish(self, nbest: int = 1) -> Transcript:
        """The whole recording's transcript, as `decode` would give it."""
        transcript, self._is_finished = self.partial(nbest), True
        return transcript
