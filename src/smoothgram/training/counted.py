"""The first half of training: from a corpus to its counts."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

from smoothgram.counts.counting import count_ngrams
from smoothgram.counts.table import Counts
from smoothgram.rows.keys import check_order
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.files import FileName
from smoothgram.text.recipe import Recipe
from smoothgram.text.selection import VocabularyOptions
from smoothgram.text.sources import Corpus
from smoothgram.text.training_text import TextReader, read_training_text


@dataclass(frozen=True)
class TextOptions(VocabularyOptions):
    """All that decides how a corpus becomes tokens."""

    tokenizer: FileName = "whitespace"
    lowercase: bool = False
    boundaries: bool = True
    encoding: str = "utf-8"
    bad_lines: str = "error"

    def reader(self) -> TextReader:
        recipe = Recipe(os.fspath(self.tokenizer), self.lowercase, self.boundaries)
        return TextReader(recipe, self, self.encoding, self.bad_lines)


@dataclass(frozen=True)
class Counted:
    counts: Counts
    recipe: Recipe
    tokens: Array | None  # as in `TrainingText`, if the counts came from text
    history: dict[str, Any] = field(default_factory=dict)

    def up_to(self, order: int) -> "Counted":
        return replace(self, counts=self.counts.up_to(order))

    def recounted(self, tokens: Array, threads: int) -> "Counted":
        """Other tokens, over the same vocabulary."""
        counts = count_ngrams(tokens, self.counts.vocabulary, self.counts.order, threads)
        return Counted(counts, self.recipe, tokens)


def count_text(corpus: Corpus, order: int, options: TextOptions, threads: int) -> Counted:
    check_order(order)
    reader = options.reader()
    text = read_training_text(corpus, reader, threads)
    counts = count_ngrams(text.tokens, text.vocabulary, order, threads)
    history = {"sentences": text.sentences, "words": text.words}
    return Counted(counts, reader.recipe, text.tokens, history)
