"""Group a table's rows into stories, measure their words, and put the given columns beside them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from smoothgram.evaluation.entropy import require_probabilities
from smoothgram.evaluation.surprisal.measures import Measurer
from smoothgram.evaluation.surprisal.words import OTHER_SPACE, words_in
from smoothgram.lm.scorer import Scorer
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, option, quoted
from smoothgram.runtime.messages import notice, progress
from smoothgram.runtime.result_table import ResultTable
from smoothgram.runtime.threads import ordered_map
from smoothgram.text import hints, sources
from smoothgram.text.records.base import listed, matching_fields
from smoothgram.text.whole_rows import WholeRows

Story = list[int]  # its rows, in order

_OOV_SAMPLE = 200


def surprisal_table(
    measurer: Measurer,
    given: WholeRows,
    context: str | Sequence[str] | None,
    finds_sentences: bool,
    threads: int,
) -> ResultTable:
    scorer, texts = measurer.costs.scorer, given.texts
    require_probabilities(scorer, "has no surprisal")
    scorer.model.prepare(threads)

    def measure(stories: list[Story]) -> dict[str, Array]:
        cells = [[texts[row] for row in story] for story in stories]
        words = words_in(cells, measurer.static, finds_sentences)
        rows = np.array([row for story in stories for row in story], np.int64)
        return {"row": rows[words.cells] + 1, **measurer.columns(words)}

    parts = []
    batches = [*_batches(_stories(given, context), texts)]
    with progress("Scoring", len(batches)) as advance:
        for part in ordered_map(measure, batches, threads):
            parts.append(part)
            advance(1)
    order = np.concatenate([part["row"] for part in parts]).argsort(kind="stable")
    found = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
    if empty := len(texts) - len(np.unique(found["row"])):
        notice(f"rows with no words, which are left out: {empty:,} of {len(texts):,}")
    _hint(scorer, found["word"], found["oov"])
    return given.beside(found, found["row"] - 1)


def _hint(scorer: Scorer, words: Array, is_oov: Array) -> None:
    if OTHER_SPACE.search(" ".join(words)):
        joined = next(word for word in words if OTHER_SPACE.search(word))
        notice(
            f"some words hold a no-break or other special space, such as {quoted(joined)}; replace "
            "it with a plain space to give each part a row"
        )
    elif scorer.recipe.tokenizer == "whitespace":
        hints.about_oovs(words[is_oov][:_OOV_SAMPLE].tolist(), scorer.model.vocabulary)


def _stories(given: WholeRows, context: str | Sequence[str] | None) -> list[Story]:
    """The rows that agree in the `context` columns. One in which all are blank stands alone."""
    wanted = [context] if isinstance(context, str) else context
    if not (wanted and given.texts):
        return [[row] for row in range(len(given.texts))]
    stories: dict[Any, Story] = {}
    for row, values in enumerate(zip(*(_labels(given, name) for name in wanted), strict=True)):
        stories.setdefault(values if any(values) else row, []).append(row)
    return [*stories.values()]


def _labels(given: WholeRows, wanted: str) -> list[str]:
    names = [*given.columns]
    if len(found := matching_fields(names, wanted)) != 1:
        raise SmoothgramError(
            f"the table has no single column named {quoted(str(wanted))}; {option('context')} can "
            f"be one of {listed(names)}"
        )
    values = given.columns[names[found[0]]]
    return ["" if value is None or value != value else str(value).strip() for value in values]


def _batches(stories: list[Story], texts: list[str]) -> Iterator[list[Story]]:
    """About a block of text each. There is always one, so that an empty table gets its columns."""
    batch: list[Story] = []
    size = 0
    for story in stories:
        if size > sources.BLOCK_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(story)
        size += sum(len(texts[row]) for row in story)
    yield batch
