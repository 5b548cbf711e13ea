"""Find the words and sentences of a table's cells, as their writer sees them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from smoothgram.lm.protocol import LanguageModel
from smoothgram.lm.scorer import Scorer
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.text.padding import CONTEXT_RESET
from smoothgram.text.sentence_breaks import spaces_after_sentences
from smoothgram.text.splitting import split
from smoothgram.text.word_index import END, UNKNOWN

OTHER_SPACE = re.compile(r"[^\S\t-\r ]")

_BLANKS = b" \t\n\v\f\r\0"


class Words(NamedTuple):
    """Word i is `text[starts[i]:ends[i]]`. The last three say what it is in, counted from 0."""

    text: bytes
    starts: list[int]
    ends: list[int]
    cells: Array
    stories: Array
    sentences: Array

    @property
    def sentence_bounds(self) -> list[int]:
        """Each sentence's first word, and then the number of words."""
        return [*first_of_runs(self.sentences).tolist(), len(self.starts)]

    def spellings(self) -> list[bytes]:
        return [self.text[start:end] for start, end in zip(self.starts, self.ends, strict=True)]


def first_of_runs(values: Array) -> Array:
    return np.flatnonzero(np.diff(values, prepend=-1))


def words_in(stories: Sequence[Sequence[str]], scorer: Scorer, finds_sentences: bool) -> Words:
    """A story is cells that read on from one to the next. A line end always ends a sentence."""
    if scorer.recipe.tokenizer in ("words", "chars"):  # they split at no-break spaces too
        stories = [[OTHER_SPACE.sub(" ", cell) for cell in story] for story in stories]
    encoded = [[cell.encode().strip(_BLANKS) for cell in story] for story in stories]
    text = b"".join(b" ".join(filter(None, story)) + b"\n" * any(story) for story in encoded)
    cell_ends = np.cumsum([len(cell) + bool(cell) for story in encoded for cell in story])
    data, starts, ends = split(text)
    is_word = data[starts] != 10
    breaks, starts, ends = starts[~is_word], starts[is_word], ends[is_word]
    if finds_sentences and scorer.recipe.boundaries:
        spaces = spaces_after_sentences(text)
        lasts = starts.searchsorted(spaces) - 1
        pairs = [
            (text[starts[at] : ends[at]].decode(), text[starts[at + 1] : ends[at + 1]].decode())
            for at in np.minimum(lasts, len(starts) - 2).tolist()
        ]
        goes_on = cache(partial(_usually_goes_on, scorer.model))
        is_end = [not (_may_be_abbreviation(*pair) and goes_on(pair[0])) for pair in pairs]
        breaks = np.union1d(breaks, spaces[np.array(is_end, bool)])
    cells = cell_ends.searchsorted(starts, "right")
    story_of_cell = np.repeat(np.arange(len(stories)), [*map(len, stories)])
    sentences = np.unique(breaks.searchsorted(starts), return_inverse=True)[1]
    return Words(text, starts.tolist(), ends.tolist(), cells, story_of_cell[cells], sentences)


def _may_be_abbreviation(word: str, following: str) -> bool:
    """Whether letter case fails to tell that the period ends a sentence."""
    is_capitalised = following.istitle() and len(following) > 1
    return word.endswith(".") and word.islower() and not is_capitalised


def _usually_goes_on(model: LanguageModel, word: str) -> bool:
    """Whether the model has seen sentences go on after the word, as they do after `corp.`."""
    context, successors = model.vocabulary.ids([word]), [END]
    if context[0] == UNKNOWN or model.order == 1:
        return False
    with suppress(SmoothgramError):  # a table of hashes cannot list them
        if likeliest := model.likeliest(context, 2):
            successors += [other for other in likeliest[0].tolist() if other != END]
    bigrams = [(CONTEXT_RESET | int(context[0]), successor) for successor in successors]
    log10s, lengths = model.scores(np.array(bigrams, np.uint32).reshape(-1))
    seen_end, *seen_others = lengths[1::2] > 1
    return not seen_end or (any(seen_others) and 10 ** log10s[1] < 0.5)
