"""The first half of training: from a corpus or count files to counts."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

from smoothgram.counts.counter import count_ngrams
from smoothgram.rows.keys import check_order
from smoothgram.runtime.errors import SmoothgramError, option
from smoothgram.runtime.files import FileName
from smoothgram.runtime.numbers import optional_whole_number
from smoothgram.runtime.threads import thread_count
from smoothgram.text import hints
from smoothgram.text.recipe import Recipe, Tokenizer
from smoothgram.text.selection import VocabularyOptions
from smoothgram.text.sources import Corpus
from smoothgram.text.training_text import TextReader, read_training_text
from smoothgram.text.word_index import BEGIN, END
from smoothgram.training.in_memory import InMemoryCounts
from smoothgram.training.keywords import TextKeywords, spelled_out

DEFAULT_ORDER = 5


@dataclass(frozen=True)
class TextOptions(VocabularyOptions):
    """All that decides how a corpus becomes tokens."""

    tokenizer: Tokenizer = "whitespace"
    lowercase: bool = False
    boundaries: bool = True
    encoding: str = "utf-8"
    bad_lines: str = "error"
    field: str | None = None

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe.of(self.tokenizer, self.lowercase, self.boundaries)

    def reader(self) -> TextReader:
        return TextReader(self.recipe, self, self.encoding, self.bad_lines, self.field)


CountSources = FileName | InMemoryCounts | Iterable[FileName | InMemoryCounts]


@spelled_out(TextOptions)
def count(
    corpus: Corpus | None = None,
    order: int | None = None,
    *,
    counts: CountSources = (),
    threads: int | None = None,
    **options: Unpack[TextKeywords],
) -> InMemoryCounts:
    """Count a corpus, and add any `counts`. The other options are as in `train`."""
    order = optional_whole_number(order, "order")
    return count_all(corpus, counts, order, TextOptions(**options), thread_count(threads))


def listed(counts: CountSources) -> list[FileName | InMemoryCounts]:
    return [counts] if isinstance(counts, str | os.PathLike | InMemoryCounts) else list(counts)


def count_all(
    corpus: Corpus | None,
    counts: CountSources,
    order: int | None,
    options: TextOptions,
    threads: int,
    document_frequencies: bool = False,
) -> InMemoryCounts:
    if sources := listed(counts):
        return _add_up(corpus, sources, order, options, threads)
    if corpus is None:
        raise SmoothgramError(
            f"there is nothing to count; name some text, or pass {option('counts')}"
        )
    return count_text(
        corpus, DEFAULT_ORDER if order is None else order, options, threads, document_frequencies
    )


def _add_up(
    corpus: Corpus | None,
    sources: list[FileName | InMemoryCounts],
    order: int | None,
    options: TextOptions,
    threads: int,
) -> InMemoryCounts:
    from smoothgram.counts.merging import CountMerger
    from smoothgram.formats import count_files

    if order is not None:
        check_order(order)
    recipe = _common_recipe(sources, options.recipe)
    merger = CountMerger(options, recipe, options.encoding, order)
    for source in sources:
        if isinstance(source, InMemoryCounts):
            merger.add_counts(source.counts, "the counts")
        else:
            count_files.read(source, merger, options.encoding, threads)
    recipe = replace(recipe, boundaries=merger.has_markers)
    if corpus is not None:
        # The vocabulary is chosen after adding, from all the counts.
        every_word = VocabularyOptions(unk=options.unk)
        reader = TextReader(recipe, every_word, options.encoding, options.bad_lines, options.field)
        text = read_training_text(corpus, reader, threads)
        merger.add_counts(
            count_ngrams(text.tokens, text.vocabulary, merger.order, threads), "the text"
        )
    merged = merger.finish(threads)
    if recipe.tokenizer == "whitespace" and not all(
        isinstance(one, InMemoryCounts) for one in sources
    ):
        hints.about_vocabulary(merged.vocabulary)
    unigrams = merged.orders[0].counts
    metadata = {
        "sentences": int(unigrams[END]),
        "words": int(unigrams.sum() - unigrams[[BEGIN, END]].sum()),
    }
    return InMemoryCounts(merged, recipe, None, metadata)


def _common_recipe(sources: list[FileName | InMemoryCounts], given: Recipe) -> Recipe:
    """The recipe that the counts were made with. The options may repeat it, or add lower case."""
    from smoothgram.formats.count_recipes import read_recipe

    found = (one.recipe if isinstance(one, InMemoryCounts) else read_recipe(one) for one in sources)
    recipes = {
        replace(recipe, lowercase=recipe.lowercase or given.lowercase, boundaries=given.boundaries)
        for recipe in found
        if recipe
    }
    recipe = next(iter(recipes), given)
    if given.tokenizer != "whitespace":  # the option brings a subword tokenizer's file
        recipe = replace(given, lowercase=recipe.lowercase)
    if recipes - {recipe}:
        raise SmoothgramError(
            "these counts and options have different recipes, so they cannot add up"
        )
    return recipe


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
