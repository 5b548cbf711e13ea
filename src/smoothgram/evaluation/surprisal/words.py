"""Find the words and sentences of a table's cells, as their writer sees them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.lm.scorer import Scorer
from smoothgram.runtime.arrays import Array
from smoothgram.text.padding import CONTEXT_RESET
from smoothgram.text.sentence_breaks import spaces_after_sentences
from smoothgram.text.splitting import split
from smoothgram.text.word_index import END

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
        is_end = [not _is_abbreviation(scorer, *pair) for pair in pairs]
        breaks = np.union1d(breaks, spaces[np.array(is_end, bool)])
    cells = cell_ends.searchsorted(starts, "right")
    story_of_cell = np.repeat(np.arange(len(stories)), [*map(len, stories)])
    sentences = np.unique(breaks.searchsorted(starts), return_inverse=True)[1]
    return Words(text, starts.tolist(), ends.tolist(), cells, story_of_cell[cells], sentences)


def _is_abbreviation(scorer: Scorer, word: str, following: str) -> bool:
    """In lower-case text only the model can tell: it knows `corp.`, but at no sentence's end."""
    is_capitalised = following.istitle() and len(following) > 1
    if not (word.endswith(".") and word.islower()) or is_capitalised:
        return False
    model = scorer.model
    known = model.vocabulary.ids([word])[0]
    tokens = np.array([CONTEXT_RESET | int(known), END], np.uint32)
    return bool(known) and model.scores(tokens).lengths[1] < min(model.order, 2)
