"""The module's scoring calls, as built-in functions. Each returns False for a wrong type.

As in KenLM, markers in text are words like any other, a marker that the model lacks is
`<unk>`, and sums are float32.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.layouts.protocol import Layout
from smoothgram.backoff.one_sentence import SentenceArrays, arrays_at, arrays_bytes, find_words
from smoothgram.backoff.step import ENTRIES_PER_WORD, state_after, step
from smoothgram.backoff.walk import walk
from smoothgram.formats.arpa.writer import LOG10_ZERO, MISSING_UNKNOWN_LOG10
from smoothgram.jit.cpython import (
    borrow,
    bytes_of,
    content_of,
    give_back,
    is_instance,
    is_true,
    new_bool,
    new_float,
    new_list,
    new_score,
    set_content,
    set_item,
)
from smoothgram.jit.intrinsics import load64, stack_array, store64
from smoothgram.jit.kernel import inline, kernel
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array, signed, single, unsigned
from smoothgram.text.padding import CONTEXT_RESET, WORD_BITS
from smoothgram.text.splitting import KEEP_NUL, Spans
from smoothgram.text.word_index import BEGIN, END, MISSING, SPECIAL_WORDS, UNKNOWN, WordLookup

_MOST_BYTES = 1 << 30
_TAG_ENTRIES = 2  # of uint32
_MOST_STATE_ENTRIES = ENTRIES_PER_WORD * MAX_ORDER


class Scoring(NamedTuple):
    layout: Layout
    fallback: Fallback
    words: WordLookup
    state_type: int  # the address of the class State
    state_width: int  # as `step.state_width` gives it
    state_tag: int  # random, and stored after each state whose nodes belong to this layout
    lacking: int  # a bit for each marker that the model lacks, by id


@inline
def finite(log10: float, token: int) -> float:
    """KenLM has no probability zero: it is -99, or -100 for `<unk>`."""
    if log10 == -np.inf:
        return single(LOG10_ZERO if token & WORD_BITS else MISSING_UNKNOWN_LOG10)
    return log10


@inline
def _or_unknown(word: int, lacking: int) -> int:
    is_known = (word < MISSING) & (lacking >> min(signed(word), SPECIAL_WORDS) & 1 == 0)
    return signed(word) if is_known else UNKNOWN


@inline
def pad_literally(ids: Array, begin: bool, end: bool, lacking: int, tokens: Array) -> int:
    """Fill `tokens`, which has room for both markers, with one sentence, and return its length."""
    tokens[0], count = _or_unknown(BEGIN, lacking), signed(begin)
    for word in ids:
        tokens[unsigned(count)] = _or_unknown(word, lacking)
        count += 1
    tokens[count] = _or_unknown(END, lacking)
    tokens[0] |= CONTEXT_RESET
    return count + end


@kernel
def _walk_sentence(
    scoring: Scoring, text: Array, begin: bool, end: bool, arrays: SentenceArrays
) -> int:
    words = len(find_words(scoring.words, text, KEEP_NUL, arrays).starts)
    count = pad_literally(arrays.ids[:words], begin, end, scoring.lacking, arrays.tokens)
    walk(scoring.layout, scoring.fallback, arrays.tokens[:count], arrays.log10s, arrays.lengths)
    return count


@kernel
def score_sentence(scoring: Scoring, by_token: bool, arguments: Array) -> int:
    """Of (sentence, bos, eos): the total, or a list with a tuple for each token."""
    is_text, text = bytes_of(arguments[0])
    address = borrow(arrays_bytes(text)) if is_text and len(text) < _MOST_BYTES else 0
    if not address:
        return new_bool(False)
    arrays, first = arrays_at(address, text), signed(is_true(arguments[1]))
    end = is_true(arguments[2])
    count = _walk_sentence(scoring, text, first > 0, end, arrays)
    total = single(0)
    result = new_list(count - first) if by_token else 0
    for at in range(first, count):
        log10 = finite(arrays.log10s[at], arrays.tokens[at])
        total += log10
        if result:
            oov = (arrays.tokens[at] & WORD_BITS == UNKNOWN) & (at < count - end)
            set_item(result, at - first, new_score(log10, arrays.lengths[at], oov))
    give_back(address)
    return result if by_token else new_float(total)


@inline
def _id_of(scoring: Scoring, word: Array) -> int:
    span = stack_array(3, np.uint32)
    span[0], span[1] = 0, len(word)
    scoring.words.look_up(Spans(word, span[:1], span[1:2]), span[2:])
    return _or_unknown(span[2], scoring.lacking)


@kernel
def _rebuild_state(scoring: Scoring, given: Array, state: Array) -> None:
    """Write this model's state for the words of `given`, of which nothing else is trusted."""
    words = stack_array(MAX_ORDER, np.uint32)
    count = (
        min(signed(given[0]), len(given) - 1, scoring.layout.top_order() - 1) if len(given) else 0
    )
    for at in range(count):
        words[at] = given[count - at] & WORD_BITS
    state_after(scoring.layout, scoring.fallback, words[:count], state)


@kernel
def score_word(scoring: Scoring, in_full: bool, arguments: Array) -> int:
    """Of (state, word, next state): the score, or its tuple."""
    if len(arguments) != 3:
        return new_bool(False)
    is_text, spelling = bytes_of(arguments[1])
    before, after, kind = arguments[0], arguments[2], scoring.state_type
    if not (is_text and is_instance(before, kind) and is_instance(after, kind)):
        return new_bool(False)
    word, width = _id_of(scoring, spelling), scoring.state_width
    next_state = stack_array(_MOST_STATE_ENTRIES, np.uint32)
    for at in range(width):
        next_state[at] = 0
    size, state = content_of(before)
    if size != width + _TAG_ENTRIES or load64(state, width) != scoring.state_tag:
        _rebuild_state(scoring, state, next_state)
        state = next_state
    log10, length = step(scoring.layout, scoring.fallback, state, word, next_state)
    store64(next_state, width, scoring.state_tag)
    if not set_content(after, next_state[: width + _TAG_ENTRIES]):
        return 0
    log10 = finite(log10, word)
    return new_score(log10, length, word == UNKNOWN) if in_full else new_float(log10)


@kernel
def knows_word(scoring: Scoring, arguments: Array) -> int:
    """Of (word): 1.0 if it is known, and 0.0 if not."""
    is_text, word = bytes_of(arguments[0])
    return new_float(_id_of(scoring, word) != UNKNOWN) if is_text else new_bool(False)
