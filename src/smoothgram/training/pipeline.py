"""Training: read, count, smooth."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from smoothgram.counts.counting import count_ngrams
from smoothgram.formats.stored import StoredModel
from smoothgram.model import Model
from smoothgram.rows.keys import check_order
from smoothgram.runtime.files import FileName
from smoothgram.runtime.threads import thread_count
from smoothgram.smoothing import driver
from smoothgram.smoothing.base import Smoother
from smoothgram.smoothing.registry import smoother_from
from smoothgram.text.recipe import Recipe
from smoothgram.text.selection import VocabularyOptions
from smoothgram.text.sources import Corpus
from smoothgram.text.training_text import TextReader, read_training_text
from smoothgram.training.pruning import keep_by_count, thresholds_for


def train(
    corpus: Corpus,
    order: int = 5,
    smoothing: str | Smoother = "kneser-ney",
    *,
    prune: str | int | Sequence[int] | None = None,
    tokenizer: FileName = "whitespace",
    lowercase: bool = False,
    boundaries: bool = True,
    vocab: FileName | Iterable[str] | None = None,
    min_count: int = 1,
    max_vocab: int | None = None,
    closed_vocab: bool = False,
    vocab_size: int | None = None,
    unk: str = "<unk>",
    encoding: str = "utf-8",
    bad_lines: str = "error",
    threads: int | None = None,
) -> Model:
    """Train a model. The options are those of `smoothgram train`.

    A `str` or a `Path` is a file. Any other iterable holds `Path`s, sentences or token lists.
    """
    check_order(order)
    smoother, thresholds = smoother_from(smoothing), thresholds_for(prune, order)
    threads = thread_count(threads)
    recipe = Recipe(os.fspath(tokenizer), lowercase, boundaries)
    options = VocabularyOptions(vocab, min_count, max_vocab, closed_vocab, vocab_size, unk)
    text = read_training_text(corpus, TextReader(recipe, options, encoding, bad_lines), threads)
    history: dict[str, Any] = {
        "smoothing": str(smoother),
        "sentences": text.sentences,
        "words": text.words,
    }
    counts = count_ngrams(text.tokens, text.vocabulary, order, threads)
    del text
    plans = driver.plans_for(counts, smoother, threads)
    history["parameters"] = [plan.parameters for plan in plans]
    history["warnings"] = driver.report_warnings(plans)
    table = driver.estimate(counts, smoother, plans, keep_by_count(counts, thresholds), threads)
    return Model(StoredModel(table, recipe, history))
