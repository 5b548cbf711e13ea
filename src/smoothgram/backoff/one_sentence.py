"""Score one sentence or one n-gram, as a built-in function with the least overhead."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.layouts.protocol import Layout
from smoothgram.backoff.table import Table
from smoothgram.backoff.walk import walk
from smoothgram.jit.cpython import as_builtin, new_bool, new_float, utf8_of
from smoothgram.jit.intrinsics import stack_array
from smoothgram.jit.kernel import inline
from smoothgram.lm.one_sentence import SentenceArrays, id_of
from smoothgram.lm.scorer import sentence_total
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array
from smoothgram.text.padding import CONTEXT_RESET, SENTENCE_START
from smoothgram.text.splitting import Spans
from smoothgram.text.word_index import BEGIN, MISSING, UNKNOWN, WordLookup


class SentenceScore(NamedTuple):
    """The `Question` of a sentence's log10 probability."""

    layout: Layout
    fallback: Fallback

    @inline
    def answer(self, words: Spans, arrays: SentenceArrays, count: int) -> int:
        walk(self.layout, self.fallback, arrays.tokens[:count], arrays.log10s, arrays.lengths)
        return new_float(sentence_total(arrays.tokens[:count], arrays.log10s))


def ngram_scorer(table: Table) -> Callable[..., float | bool]:
    """A function from up to MAX_ORDER words to the last one's score; False if not strings."""
    index = table.vocabulary.index
    return as_builtin(_score_last, table.layout(), table.fallback, index)


@inline
def _score_last(layout: Layout, fallback: Fallback, index: WordLookup, arguments: Array) -> int:
    tokens = stack_array(MAX_ORDER, np.uint32)
    log10s, lengths = stack_array(MAX_ORDER, np.float32), stack_array(MAX_ORDER, np.uint8)
    for at in range(len(arguments)):
        is_text, spelling = utf8_of(arguments[at])
        if not is_text:
            return new_bool(False)
        word = id_of(index, arguments[at], spelling)
        tokens[at] = word if word < MISSING else UNKNOWN
        if at == 0 or word == BEGIN:
            tokens[at] |= CONTEXT_RESET
    walk(layout, fallback, tokens[: len(arguments)], log10s, lengths)
    last = len(arguments) - 1
    return new_float(-np.inf if tokens[last] == SENTENCE_START else log10s[last])
