"""Score text under a table: blocks of lines, or one short sentence at the least overhead."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from smoothgram.backoff.encoder import Encoded, Encoder
from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.table import Table
from smoothgram.backoff.trie import Trie
from smoothgram.backoff.walk import walk
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array, unsigned
from smoothgram.runtime.intrinsics import stack_array
from smoothgram.runtime.jit import as_builtin, inline, kernel
from smoothgram.runtime.objects import new_bool, new_float, utf8_of
from smoothgram.runtime.threads import ordered_map
from smoothgram.text import tokenizers
from smoothgram.text.framing import (
    FRESH,
    LINE_COLUMNS,
    SENTENCE_START,
    TOKENS_END,
    Framing,
    frame_lines,
)
from smoothgram.text.recipe import Recipe, rules_for
from smoothgram.text.sources import Block
from smoothgram.text.splitting import SPLIT_AT_ALL, Spans, find_spans
from smoothgram.text.tokenizers import Rules, insert_spaces
from smoothgram.text.word_index import BEGIN, MISSING, UNKNOWN, WordIndex

Result = TypeVar("Result")

SHORT_BYTES = 1 << 12  # the longest sentence that is scored on the stack
SHORT_SPANS = SHORT_BYTES + 16
_RAW_BYTES = SHORT_BYTES // tokenizers.GROWTH
_BYTE_ORDER_MARK_START = 0xEF


class Scored(NamedTuple):
    text: Encoded
    log10s: Array  # float32, for each token; a SENTENCE_START's means nothing
    lengths: Array  # uint8: of the n-gram that matched

    def line_log10s(self) -> Array:
        totals = np.empty(len(self.text.lines))
        _sum_lines(self.text.tokens, self.log10s, self.text.lines, totals)
        return totals


@dataclass(frozen=True)
class Scorer:
    table: Table
    recipe: Recipe

    @property
    def encoder(self) -> Encoder:
        return Encoder(self.table.vocabulary, self.recipe, self.table.order)

    def score_tokens(self, tokens: Array) -> tuple[Array, Array]:
        """The log10 and the matched length of each token."""
        log10s, lengths = np.empty(len(tokens), np.float32), np.empty(len(tokens), np.uint8)
        walk(self.table.layout(), self.table.fallback, tokens, log10s, lengths)
        return log10s, lengths

    def map(
        self,
        work: Callable[[Scored], Result],
        blocks: Iterable[Block],
        framing: Framing,
        threads: int,
    ) -> Iterator[Result]:
        """Score each block, and yield what `work` makes of it, in order."""
        self.table.layout(threads)
        encode = partial(self.encoder.encode, framing=framing)

        def finish(text: Encoded, history: Array | None = None) -> Result:
            tokens = text.tokens if history is None else np.concatenate([history, text.tokens])
            own = slice(len(tokens) - len(text.tokens), None)
            return work(Scored(text, *(column[own] for column in self.score_tokens(tokens))))

        if framing.separate:
            return ordered_map(lambda block: finish(encode(block)), blocks, threads)
        linked = self.encoder.corpus(blocks, threads)
        return ordered_map(lambda pair: finish(*pair), linked, threads)

    def short_sentence_scorer(self) -> Callable[[object], float | bool]:
        """A function from a normalised sentence to its score, or False if it needs a block."""
        vocabulary = self.table.vocabulary
        framing = Framing.of_each_line(self.recipe.boundaries)
        model = (self.table.layout(), self.table.fallback, vocabulary.index, framing)
        if self.recipe.tokenizer == "whitespace":
            return as_builtin(_score_spaced, *model)
        return as_builtin(_score_raw, *model, rules_for(self.recipe.tokenizer, vocabulary.unknown))

    def ngram_scorer(self) -> Callable[..., float | bool]:
        """A function from up to MAX_ORDER words to the last one's score; False if not strings."""
        index = self.table.vocabulary.index
        return as_builtin(_score_last, self.table.layout(), self.table.fallback, index)


@kernel
def _score_last(layout: Trie, fallback: Fallback, index: WordIndex, arguments: Array) -> int:
    tokens, span = stack_array(MAX_ORDER, np.uint32), stack_array(2, np.uint32)
    log10s, lengths = stack_array(MAX_ORDER, np.float32), stack_array(MAX_ORDER, np.uint8)
    for at in range(len(arguments)):
        is_text, word = utf8_of(arguments[at])
        if not is_text:
            return new_bool(False)
        span[0], span[1] = 0, len(word)
        index.look_up(Spans(word, span[:1], span[1:]), tokens[at:])
        if tokens[at] >= MISSING:
            tokens[at] = UNKNOWN
        if at == 0 or tokens[at] == BEGIN:
            tokens[at] |= FRESH
    walk(layout, fallback, tokens[: len(arguments)], log10s, lengths)
    last = len(arguments) - 1
    return new_float(-np.inf if tokens[last] == SENTENCE_START else log10s[last])


@inline
def _sum(tokens: Array, log10s: Array) -> float:
    total = 0.0
    for at in range(int(len(tokens) > 0 and tokens[0] == SENTENCE_START), len(tokens)):
        total += log10s[unsigned(at)]
    return total


@kernel
def _sum_lines(tokens: Array, log10s: Array, lines: Array, totals: Array) -> None:
    start = 0
    for line in range(len(lines)):
        end = lines[line, TOKENS_END]
        totals[line], start = _sum(tokens[start:end], log10s[start:end]), end


@kernel
def _score_short(
    layout: Trie, fallback: Fallback, index: WordIndex, framing: Framing, text: Array
) -> int:
    starts, ends = stack_array(SHORT_SPANS, np.uint32), stack_array(SHORT_SPANS, np.uint32)
    ids, tokens = stack_array(SHORT_SPANS, np.uint32), stack_array(SHORT_SPANS, np.uint32)
    log10s, lengths = stack_array(SHORT_SPANS, np.float32), stack_array(SHORT_SPANS, np.uint8)
    count = find_spans(text, SPLIT_AT_ALL, starts, ends)
    count -= count > 0 and text[starts[count - 1]] == 10
    for at in range(count):
        if text[starts[at]] == 10:
            return new_bool(False)
    if len(text) and text[0] == _BYTE_ORDER_MARK_START:
        return new_bool(False)
    spans = Spans(text, starts[:count], ends[:count])
    index.look_up(spans, ids)
    count = frame_lines(spans, ids[:count], framing, tokens, stack_array(LINE_COLUMNS, np.int64))
    walk(layout, fallback, tokens[:count], log10s, lengths)
    return new_float(_sum(tokens[:count], log10s))


@kernel
def _score_spaced(
    layout: Trie, fallback: Fallback, index: WordIndex, framing: Framing, arguments: Array
) -> int:
    is_text, text = utf8_of(arguments[0])
    if not is_text or len(text) > SHORT_BYTES:
        return new_bool(False)
    return _score_short(layout, fallback, index, framing, text)


@kernel
def _score_raw(
    layout: Trie,
    fallback: Fallback,
    index: WordIndex,
    framing: Framing,
    rules: Rules,
    arguments: Array,
) -> int:
    is_text, text = utf8_of(arguments[0])
    spaced = stack_array(SHORT_BYTES, np.uint8)
    length = insert_spaces(rules, text, spaced) if is_text and len(text) <= _RAW_BYTES else -1
    if length < 0 or (len(text) and text[0] == _BYTE_ORDER_MARK_START):
        return new_bool(False)
    return _score_short(layout, fallback, index, framing, spaced[:length])
