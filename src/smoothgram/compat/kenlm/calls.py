"""The module's scoring calls, as built-in functions. Each returns False for a wrong type.

As in KenLM, markers in text are words like any other, a marker that the model lacks is
`<unk>`, and sums are float32.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.layouts.protocol import Layout
from smoothgram.backoff.step import ENTRIES_PER_WORD, state_after, step
from smoothgram.backoff.walk import walk
from smoothgram.formats.arpa.writer import LOG10_ZERO, MISSING_UNKNOWN_LOG10
from smoothgram.jit.cpython import (
    bytes_of,
    content_of,
    give_back,
    is_instance,
    is_true,
    iterator_over,
    new_bool,
    new_float,
    new_int,
    new_list,
    new_record,
    new_reference,
    set_content,
    set_item,
)
from smoothgram.jit.intrinsics import load64, stack_array, store64
from smoothgram.jit.kernel import inline, kernel
from smoothgram.lm.one_sentence import (
    STACK_ENTRIES,
    arrays_at,
    arrays_bytes,
    find_words,
    id_of,
    take_memory,
)
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array, signed, single, unsigned
from smoothgram.text.padding import CONTEXT_RESET, WORD_BITS
from smoothgram.text.splitting import KEEP_NUL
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


@inline
def _new_score(log10: float, length: int, oov: bool) -> int:
    return new_record(0, (new_float(log10), new_int(length), new_bool(oov)))


@inline
def score_sentence(scoring: Scoring, by_token: bool, arguments: Array) -> int:
    """Of (sentence, bos=True, eos=True): the total, or an iterator with a tuple for each token."""
    if not 1 <= len(arguments) <= 3:
        return new_bool(False)
    first = signed(len(arguments) < 2 or is_true(arguments[1]))
    end = len(arguments) < 3 or is_true(arguments[2])
    is_text, text = bytes_of(arguments[0])
    if not is_text or len(text) >= _MOST_BYTES:
        return new_bool(False)
    address, borrowed = take_memory(arrays_bytes(len(text)), stack_array(STACK_ENTRIES, np.int64))
    if not address:
        return new_bool(False)
    arrays = arrays_at(address, text)
    words = len(find_words(scoring.words, text, KEEP_NUL, arrays).starts)
    count = pad_literally(arrays.ids[:words], first > 0, end, scoring.lacking, arrays.tokens)
    walk(scoring.layout, scoring.fallback, arrays.tokens[:count], arrays.log10s, arrays.lengths)
    total, scores = single(0), new_list(count - first) if by_token else 0
    for at in range(first, count):
        token = arrays.tokens[unsigned(at)]
        log10 = finite(arrays.log10s[unsigned(at)], token)
        total += log10
        if scores:
            oov = (token & WORD_BITS == UNKNOWN) & (at < count - end)
            scores = set_item(scores, at - first, _new_score(log10, arrays.lengths[at], oov))
    give_back(borrowed)
    return iterator_over(scores) if by_token else new_float(total)


@inline
def _is_own_state(scoring: Scoring, state: Array) -> bool:
    width = scoring.state_width
    return len(state) == width + _TAG_ENTRIES and load64(state, width) == scoring.state_tag


@kernel
def _adopt_state(scoring: Scoring, given: Array, state_object: int) -> bool:
    """Make a State this model's, with the words of `given`, of which nothing else is trusted."""
    words, state = stack_array(MAX_ORDER, np.uint32), stack_array(_MOST_STATE_ENTRIES, np.uint32)
    count = (
        min(signed(given[0]), len(given) - 1, scoring.layout.top_order() - 1) if len(given) else 0
    )
    for at in range(count):
        words[at] = given[count - at] & WORD_BITS
    for at in range(scoring.state_width):
        state[at] = 0
    if count:
        state_after(scoring.layout, scoring.fallback, words[:count], state)
    store64(state, scoring.state_width, scoring.state_tag)
    return set_content(state_object, state[: scoring.state_width + _TAG_ENTRIES])


@inline
def score_word(scoring: Scoring, in_full: bool, arguments: Array) -> int:
    """Of (state, word, next state): the score, or its tuple."""
    if len(arguments) != 3:
        return new_bool(False)
    is_text, spelling = bytes_of(arguments[1])
    before, after, kind = arguments[0], arguments[2], scoring.state_type
    if not (is_text and is_instance(before, kind) and is_instance(after, kind)):
        return new_bool(False)
    word = _or_unknown(id_of(scoring.words, arguments[1], spelling), scoring.lacking)
    state, next_state = content_of(before)[1], content_of(after)[1]
    is_own = _is_own_state(scoring, state)
    if not (is_own and _is_own_state(scoring, next_state)):
        if not _adopt_state(scoring, state[:0] if is_own else state, after):
            return 0
        next_state = content_of(after)[1]
        state = state if is_own else next_state
    log10, length = step(scoring.layout, scoring.fallback, state, word, next_state)
    log10 = finite(log10, word)
    return _new_score(log10, length, word == UNKNOWN) if in_full else new_float(log10)


@inline
def write_state(state_type: int, content: Array, none: int, arguments: Array) -> int:
    """Of (state): fill it with the uint32 `content`, and return `none`."""
    if len(arguments) != 1 or not is_instance(arguments[0], state_type):
        return new_bool(False)
    return new_reference(none) if set_content(arguments[0], content) else 0


@inline
def knows_word(scoring: Scoring, arguments: Array) -> int:
    """Of (word): 1.0 if it is known, and 0.0 if not."""
    is_text, spelling = bytes_of(arguments[0])
    if not is_text:
        return new_bool(False)
    word = id_of(scoring.words, arguments[0], spelling)
    return new_float(_or_unknown(word, scoring.lacking) != UNKNOWN)
