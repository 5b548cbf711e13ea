"""Score blocks of lines under any model."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np

from smoothgram.jit.kernel import inline, kernel
from smoothgram.lm.encoder import Encoded, Encoder
from smoothgram.lm.protocol import LanguageModel
from smoothgram.runtime.arrays import Array, unsigned
from smoothgram.runtime.threads import ordered_map
from smoothgram.text.padding import (
    SENTENCE_START,
    TOKENS_END,
    SentencePadding,
)
from smoothgram.text.recipe import Recipe
from smoothgram.text.sources import Block

Item = TypeVar("Item")
Result = TypeVar("Result")


class Scored(NamedTuple):
    text: Encoded
    log10s: Array  # float32, for each token; a SENTENCE_START's means nothing
    lengths: Array  # uint8: of the n-gram that matched
    in_context: Array  # the tokens, after any from earlier blocks that are their context

    def line_log10s(self) -> Array:
        totals = np.empty(len(self.text.lines))
        _sum_lines(self.text.tokens, self.log10s, self.text.lines, totals)
        return totals

    def document_log10s(self) -> Array:
        return self.by_document(self.line_log10s())

    def by_document(self, values: Array) -> Array:
        """The sum for each document, of values whose last axis has an entry for each line."""
        starts = self.text.block.document_starts
        return values if starts is None else np.add.reduceat(values, starts, axis=-1)

    def grouped(self, lines: Iterable[Iterable[Item]]) -> Iterator[Iterable[Item]]:
        """The items of each document, from those of each line. Exhaust each before the next."""
        starts, rest = self.text.block.document_starts, iter(lines)
        if starts is None:
            return rest
        sizes = np.diff(starts, append=len(self.text.lines)).tolist()
        return (chain.from_iterable(islice(rest, size)) for size in sizes)


@dataclass(frozen=True)
class Scorer:
    model: LanguageModel
    recipe: Recipe

    @property
    def encoder(self) -> Encoder:
        return Encoder(self.model.vocabulary, self.recipe, self.model.order)

    def map(
        self,
        work: Callable[[Scored], Result],
        blocks: Iterable[Block],
        sentence_padding: SentencePadding,
        threads: int,
    ) -> Iterator[Result]:
        """Score each block, and yield what `work` makes of it, in order."""
        self.model.prepare(threads)
        encode = partial(self.encoder.encode, sentence_padding=sentence_padding)

        def finish(text: Encoded, history: Array | None = None) -> Result:
            tokens = text.tokens if history is None else np.concatenate([history, text.tokens])
            new = slice(len(tokens) - len(text.tokens), None)
            log10s, lengths = self.model.scores(tokens)
            return work(Scored(text, log10s[new], lengths[new], tokens))

        if sentence_padding.separate:
            return ordered_map(lambda block: finish(encode(block)), blocks, threads)
        linked = self.encoder.corpus(blocks, threads)
        return ordered_map(lambda pair: finish(*pair), linked, threads)


@inline
def sentence_total(tokens: Array, log10s: Array) -> float:
    total = 0.0
    for at in range(int(len(tokens) > 0 and tokens[0] == SENTENCE_START), len(tokens)):
        total += log10s[unsigned(at)]
    return total


@kernel
def _sum_lines(tokens: Array, log10s: Array, lines: Array, totals: Array) -> None:
    start = 0
    for line in range(len(lines)):
        end = lines[line, TOKENS_END]
        totals[line], start = sentence_total(tokens[start:end], log10s[start:end]), end
