"""Score one sentence or one n-gram, as a built-in function with the least overhead."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.layouts.protocol import Layout
from smoothgram.backoff.table import Table
from smoothgram.backoff.walk import walk
from smoothgram.jit.cpython import as_builtin, borrow, give_back, new_bool, new_float, utf8_of
from smoothgram.jit.intrinsics import array_at, stack_array
from smoothgram.jit.kernel import inline, kernel
from smoothgram.lm.scorer import sentence_total
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array, unsigned
from smoothgram.text.padding import (
    CONTEXT_RESET,
    LINE_COLUMNS,
    SENTENCE_START,
    SentencePadding,
    pad_lines,
)
from smoothgram.text.recipe import Recipe
from smoothgram.text.splitting import SPLIT_AT_ALL, Spans, find_spans
from smoothgram.text.tokenizers import GROWTH, Rules, insert_spaces
from smoothgram.text.word_index import BEGIN, MISSING, UNKNOWN, WordLookup

_MOST_BYTES = 1 << 18
_BOM_FIRST_BYTE = 0xEF


def sentence_scorer(
    table: Table, recipe: Recipe, tokenized: bool = False
) -> Callable[[object], float | bool]:
    """A function from a prepared sentence to its score, or False for the batch scorer."""
    vocabulary = table.vocabulary
    sentence_padding = SentencePadding.of_each_line(recipe.boundaries)
    model = (table.layout(), table.fallback, vocabulary.index, sentence_padding)
    if tokenized or recipe.tokenizer == "whitespace" or recipe.subwords:
        return as_builtin(_score_spaced, *model)
    return as_builtin(_score_raw, *model, recipe.rules(vocabulary.unknown))


def ngram_scorer(table: Table) -> Callable[..., float | bool]:
    """A function from up to MAX_ORDER words to the last one's score; False if not strings."""
    index = table.vocabulary.index
    return as_builtin(_score_last, table.layout(), table.fallback, index)


@kernel
def _score_last(layout: Layout, fallback: Fallback, index: WordLookup, arguments: Array) -> int:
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
            tokens[at] |= CONTEXT_RESET
    walk(layout, fallback, tokens[: len(arguments)], log10s, lengths)
    last = len(arguments) - 1
    return new_float(-np.inf if tokens[last] == SENTENCE_START else log10s[last])


class SentenceArrays(NamedTuple):
    """Working arrays for one sentence, in one allocation of `arrays_bytes`."""

    starts: Array  # uint32, by word: its first byte
    ends: Array  # uint32, by word
    ids: Array  # uint32, by word
    tokens: Array  # uint32: the words with their sentence padding
    log10s: Array  # float32, by token
    lengths: Array  # uint8, by token: of the n-gram that matched


@inline
def arrays_bytes(text: Array) -> int:
    return 24 * (len(text) + 16)


@inline
def arrays_at(address: int, text: Array) -> SentenceArrays:
    size = len(text) + 16
    return SentenceArrays(
        array_at(address, size, np.uint32),
        array_at(address + 4 * size, size, np.uint32),
        array_at(address + 8 * size, size, np.uint32),
        array_at(address + 12 * size, size, np.uint32),
        array_at(address + 16 * size, size, np.float32),
        array_at(address + 20 * size, size, np.uint8),
    )


@inline
def find_words(index: WordLookup, text: Array, separators: int, arrays: SentenceArrays) -> Spans:
    """Split one sentence, in which LF is white space like any other, and fill `arrays.ids`."""
    count = 0
    for at in range(find_spans(text, separators, arrays.starts, arrays.ends)):
        arrays.starts[unsigned(count)], arrays.ends[unsigned(count)] = (
            arrays.starts[at],
            arrays.ends[at],
        )
        count += text[arrays.starts[at]] != 10
    spans = Spans(text, arrays.starts[:count], arrays.ends[:count])
    index.look_up(spans, arrays.ids)
    return spans


@kernel
def _score_text(
    layout: Layout,
    fallback: Fallback,
    index: WordLookup,
    sentence_padding: SentencePadding,
    text: Array,
) -> int:
    address = borrow(arrays_bytes(text))
    if not address:
        return new_bool(False)
    arrays = arrays_at(address, text)
    spans, line = find_words(index, text, SPLIT_AT_ALL, arrays), stack_array(LINE_COLUMNS, np.int64)
    count = pad_lines(spans, arrays.ids[: len(spans.starts)], sentence_padding, arrays.tokens, line)
    walk(layout, fallback, arrays.tokens[:count], arrays.log10s, arrays.lengths)
    total = sentence_total(arrays.tokens[:count], arrays.log10s)
    give_back(address)
    return new_float(total)


@inline
def _has_line_end(text: Array) -> bool:
    found = False
    for at in range(len(text)):
        found |= text[unsigned(at)] == 10
    return found


@inline
def _is_short_line(is_text: bool, text: Array) -> bool:
    """Other text needs the batch scorer, which frees the GIL, drops a BOM and splits lines."""
    if not is_text or len(text) > _MOST_BYTES or (len(text) and text[0] == _BOM_FIRST_BYTE):
        return False
    return not _has_line_end(text[:-1])


@kernel
def _score_spaced(
    layout: Layout,
    fallback: Fallback,
    index: WordLookup,
    sentence_padding: SentencePadding,
    arguments: Array,
) -> int:
    is_text, text = utf8_of(arguments[0])
    if not _is_short_line(is_text, text):
        return new_bool(False)
    return _score_text(layout, fallback, index, sentence_padding, text)


@kernel
def _score_raw(
    layout: Layout,
    fallback: Fallback,
    index: WordLookup,
    sentence_padding: SentencePadding,
    rules: Rules,
    arguments: Array,
) -> int:
    is_text, text = utf8_of(arguments[0])
    address = borrow(GROWTH * len(text) + 1) if _is_short_line(is_text, text) else 0
    if not address:
        return new_bool(False)
    spaced = array_at(address, GROWTH * len(text) + 1, np.uint8)
    length = insert_spaces(rules, text, spaced)
    if length < 0:
        result = new_bool(False)
    else:
        result = _score_text(layout, fallback, index, sentence_padding, spaced[:length])
    give_back(address)
    return result
