"""How a corpus becomes tokens, and counting it in memory."""

from dataclasses import dataclass
from functools import cached_property

from smoothgram.counts.counter import count_ngrams
from smoothgram.rows.keys import check_order
from smoothgram.text.recipe import LabelSource, Recipe, Tokenizer
from smoothgram.text.selection import VocabularyOptions
from smoothgram.text.sources import Corpus
from smoothgram.text.training_text import TextReader, read_training_text
from smoothgram.training.in_memory import InMemoryCounts

DEFAULT_ORDER = 5


@dataclass(frozen=True)
class TextOptions(VocabularyOptions):
    """All that decides how a corpus becomes tokens."""

    tokenizer: Tokenizer = "whitespace"
    labels: LabelSource | None = None
    lowercase: bool = False
    boundaries: bool = True
    encoding: str = "utf-8"
    bad_lines: str = "error"
    field: str | None = None

    @cached_property
    def recipe(self) -> Recipe:
        recipe = Recipe.of(self.tokenizer, self.lowercase, self.boundaries)
        return recipe if self.labels is None else recipe.for_labels(self.labels)

    def reader(self) -> TextReader:
        return TextReader(self.recipe, self, self.encoding, self.bad_lines, self.field)


def count_text(
    corpus: Corpus,
    order: int,
    options: TextOptions,
    threads: int,
    document_frequencies: bool = False,
) -> InMemoryCounts:
    check_order(order)
    reader = options.reader()
    text = read_training_text(corpus, reader, threads)
    counts = count_ngrams(text.tokens, text.vocabulary, order, threads, document_frequencies)
    return InMemoryCounts(counts, reader.recipe, text.tokens, reader.metadata)
