"""The module's scoring calls, as built-in functions. Each returns False for a wrong type.

As in KenLM, markers in text are words like any other, a marker that the model lacks is
`<unk>`, and sums are float32.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.layouts.trie import Trie
from smoothgram.backoff.single import Room, find_words, room_at, room_bytes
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
from smoothgram.jit.intrinsics import stack_array
from smoothgram.jit.kernel import inline, kernel
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array, signed, single, unsigned
from smoothgram.text.padding import CONTEXT_RESET, WORD_BITS
from smoothgram.text.splitting import KEEP_NUL, Spans
from smoothgram.text.word_index import BEGIN, END, MISSING, SPECIAL_WORDS, UNKNOWN, WordLookup

_MOST_BYTES = 1 << 30


class Scoring(NamedTuple):
    layout: Trie
    fallback: Fallback
    words: WordLookup
    state_type: int  # the address of the class State
    lacking: int  # a bit for each marker that the model lacks, by id


@inline
def finite(log10: float, token: int) -> float:
    """KenLM has no probability zero."""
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
def _walk_sentence(scoring: Scoring, text: Array, begin: bool, end: bool, room: Room) -> int:
    words = len(find_words(scoring.words, text, KEEP_NUL, room).starts)
    count = pad_literally(room.ids[:words], begin, end, scoring.lacking, room.tokens)
    walk(scoring.layout, scoring.fallback, room.tokens[:count], room.log10s, room.lengths)
    return count


@kernel
def score_sentence(scoring: Scoring, by_token: bool, arguments: Array) -> int:
    """Of (sentence, bos, eos): the total, or a list with a tuple for each token."""
    is_text, text = bytes_of(arguments[0])
    address = borrow(room_bytes(text)) if is_text and len(text) < _MOST_BYTES else 0
    if not address:
        return new_bool(False)
    room, first = room_at(address, text), signed(is_true(arguments[1]))
    end = is_true(arguments[2])
    count = _walk_sentence(scoring, text, first > 0, end, room)
    total = single(0)
    result = new_list(count - first) if by_token else 0
    for at in range(first, count):
        log10 = finite(room.log10s[at], room.tokens[at])
        total += log10
        if result:
            oov = (room.tokens[at] & WORD_BITS == UNKNOWN) & (at < count - end)
            set_item(result, at - first, new_score(log10, room.lengths[at], oov))
    give_back(address)
    return result if by_token else new_float(total)


@inline
def _id_of(scoring: Scoring, word: Array) -> int:
    span = stack_array(3, np.uint32)
    span[0], span[1] = 0, len(word)
    scoring.words.look_up(Spans(word, span[:1], span[1:2]), span[2:])
    return _or_unknown(span[2], scoring.lacking)


@kernel
def score_word(scoring: Scoring, in_full: bool, arguments: Array) -> int:
    """Of (state, word, next state): the score, or its tuple."""
    is_text, word = bytes_of(arguments[1])
    before, after, kind = arguments[0], arguments[2], scoring.state_type
    if not (is_text and is_instance(before, kind) and is_instance(after, kind)):
        return new_bool(False)
    tokens = stack_array(MAX_ORDER, np.uint32)
    log10s, lengths = stack_array(MAX_ORDER, np.float32), stack_array(MAX_ORDER, np.uint8)
    count, history = content_of(before)
    last = min(count, scoring.layout.top_order() - 1)
    for at in range(last):
        tokens[at] = history[count - last + at] & WORD_BITS
    tokens[last] = _id_of(scoring, word)
    scoring.layout.anticipate(tokens[: last + 1])
    # The next state is the last `kept` tokens: those that can matter to another word.
    kept = walk(scoring.layout, scoring.fallback, tokens[: last + 1], log10s, lengths)
    if not set_content(after, tokens[last + 1 - kept : last + 1]):
        return 0
    log10 = finite(log10s[last], tokens[last])
    return new_score(log10, lengths[last], tokens[last] == UNKNOWN) if in_full else new_float(log10)


@kernel
def knows_word(scoring: Scoring, arguments: Array) -> int:
    """Of (word): 1.0 if it is known, and 0.0 if not."""
    is_text, word = bytes_of(arguments[0])
    return new_float(_id_of(scoring, word) != UNKNOWN) if is_text else new_bool(False)
