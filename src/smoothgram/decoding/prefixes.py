"""A prefix of the transcript, and what the language model and the hot words make of one more label.

Each label is a short run of *symbols*: the bytes that it writes, and for a model of characters or
pieces, the tokens that it makes the model score. A model of words scores a word at the space after
it. Until then the word has the better of two estimates: the likeliest unigram that starts so, and
an unknown word with that spelling so far.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.layouts.protocol import Layout
from smoothgram.backoff.step import step
from smoothgram.decoding.hotwords import Hotwords
from smoothgram.decoding.lexicon import NOWHERE, ROOT, Lexicon
from smoothgram.jit.intrinsics import multiply_low, shift_right
from smoothgram.jit.kernel import inline
from smoothgram.models.speller import EDGE, WORD_START, Speller
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.text.word_index import UNKNOWN

SPACE = 32
FIRST_TOKEN = 256  # the symbol of a token is this plus its id
STOP = -1  # the symbol that ends the recording
FIRST_SIGN = -2  # the symbol of one of `Orthography.signs` is this less its code point
NO_TOKEN = -1
IMPOSSIBLE_LOG10 = -30.0  # ARPA files write zero as -99, and KenLM gives a missing <unk> -100

_UNSEEN_LOG10 = math.log10(0.4)  # the penalty of stupid back-off
_RAREST_TOKEN_LOG10 = -4.0  # what a character, a piece or `</s>` scores if the model lacks it
_ODD = 0x2545F4914F6CDD1D

Prefix = Any  # a record of PREFIX
PREFIX = np.dtype(
    [
        # A *mass* is the probability of some alignments, times exp(bonus), over the beam's best.
        ("blank_mass", "f8"),  # of those that end in a blank
        ("label_mass", "f8"),  # of those that end in the last label
        ("mass_before", "f8"),  # of both, a frame ago
        ("blank_mass_before", "f8"),
        ("bonus", "f8"),  # all of its score but the acoustic part, in nats
        ("log10", "f8"),  # of the tokens that the model has scored
        ("spelling_log10", "f8"),  # of the unfinished word
        ("earnings", "f8"),  # from whole hot phrases
        ("text", "i8"),  # a hash of its symbols
        ("key", "i8"),  # a hash of `text` and `label`, which together tell it from any other
        ("future", "i8"),  # a hash of all that decides what later labels will add to `bonus`
        ("recent", "u4"),  # its last four bytes, with 0 for a sign
        ("ngram", "u4"),  # the spelling model's state
        ("node", "i4"),  # of the unfinished word in the lexicon, or NOWHERE
        ("hot_node", "i4"),
        ("words", "i4"),
        ("unknowns", "i4"),
        ("label", "i4"),  # the last
        ("trail", "i4"),  # that label's place in the trail
        ("trail_before", "i4"),  # a frame ago
    ],
    align=True,
)


class Language(NamedTuple):
    """A model as the search sees it. `fitting.py` makes one."""

    layout: Layout
    fallback: Fallback
    symbols: Array  # int64: label c has those from `symbol_starts[c]` to `symbol_starts[c + 1]`
    symbol_starts: Array
    has_words: int  # whether the model's tokens are words; if not, the next four are unused
    lexicon: Lexicon  # its entries are word ids, and its scores unigram log10s
    speller: Speller
    unknown_log10: float  # of all unknown words together, with no context
    unknown_shift: float  # from the model's own unigram `<unk>` to that
    gap: int  # the token between two words of a model of characters, or NO_TOKEN


class Weights(NamedTuple):
    """Nats for each unit."""

    language: float  # of log10 probability
    word: float
    unknown: float
    hotword: float


@inline
def mixed(digest: int, value: int) -> int:
    product = multiply_low(digest ^ value + 1, _ODD)
    return product ^ shift_right(product, 29)


@inline
def _is_in_word(prefix: Prefix) -> bool:
    return prefix.recent & 0xFF > SPACE


@inline
def _write(language: Language, hotwords: Hotwords, prefix: Prefix, byte: int) -> int:
    """Add a byte to the text. Returns the token that the model must score now, or NO_TOKEN."""
    token = NO_TOKEN
    if not _is_in_word(prefix):
        token = language.gap if prefix.words else NO_TOKEN
        prefix.words += 1
    if hotwords.start:
        prefix.hot_node = hotwords.after(signed(prefix.hot_node), byte)
        prefix.earnings += hotwords.earnings[unsigned(prefix.hot_node)]
    if language.has_words:
        node = signed(prefix.node)
        spelled = EDGE if byte == SPACE else byte
        prefix.ngram, log10 = language.speller.next_byte(signed(prefix.ngram), spelled)
        prefix.spelling_log10 += log10
        if byte == SPACE:
            return max(signed(language.lexicon.entries[node]), UNKNOWN) if node >= 0 else UNKNOWN
        if node != NOWHERE:
            prefix.node = language.lexicon.child(node, byte)
    return token


@inline
def _score(language: Language, state: Array, token: int) -> float:
    """A token that an unsmoothed model calls impossible here falls back on its unigram."""
    log10 = np.float64(step(language.layout, language.fallback, state, token, state)[0])
    if log10 > IMPOSSIBLE_LOG10:
        return log10
    unigrams = language.layout.at_order(1)
    return unigrams.log10(unigrams.unigram(token)) + _UNSEEN_LOG10


@inline
def _finish_word(language: Language, prefix: Prefix, word: int, log10: float) -> None:
    if word == UNKNOWN:
        log10 += language.unknown_shift
        log10 = log10 if log10 > IMPOSSIBLE_LOG10 else language.unknown_log10
        log10 += prefix.spelling_log10
        prefix.unknowns += 1
    prefix.log10 += log10
    prefix.node, prefix.ngram, prefix.spelling_log10 = ROOT, WORD_START, 0.0


@inline
def _bonus(language: Language, hotwords: Hotwords, weights: Weights, prefix: Prefix) -> float:
    bonus = weights.language * prefix.log10 + weights.word * prefix.words
    bonus += weights.unknown * prefix.unknowns
    bonus += weights.hotword * (prefix.earnings + hotwords.credits[unsigned(prefix.hot_node)])
    if prefix.node == ROOT:
        return bonus
    estimate = weights.language * (language.unknown_log10 + prefix.spelling_log10) + weights.unknown
    if prefix.node != NOWHERE:
        estimate = max(estimate, weights.language * language.lexicon.best[unsigned(prefix.node)])
    return bonus + estimate


@inline
def text_after(language: Language, prefix: Prefix, label: int) -> int:
    """The hash of the prefix's symbols and the label's. A space after a space is no symbol."""
    text = prefix.text
    for at in range(_first_symbol(language, prefix, label), language.symbol_starts[label + 1]):
        text = mixed(text, language.symbols[unsigned(at)])
    return text


@inline
def _first_symbol(language: Language, prefix: Prefix, label: int) -> int:
    first = language.symbol_starts[unsigned(label)]
    return first + ((language.symbols[unsigned(first)] == SPACE) & (prefix.recent & 0xFF == SPACE))


@inline
def extend(
    language: Language,
    hotwords: Hotwords,
    weights: Weights,
    prefix: Prefix,
    state: Array,
    label: int,
) -> None:
    """Add a label to the prefix and to its model's `state`, both in place."""
    for at in range(_first_symbol(language, prefix, label), language.symbol_starts[label + 1]):
        symbol = language.symbols[unsigned(at)]
        token, ends_word = symbol - FIRST_TOKEN, symbol <= SPACE
        if symbol < FIRST_TOKEN:
            if _is_in_word(prefix) or not ends_word:
                token = _write(language, hotwords, prefix, max(symbol, SPACE))
            prefix.recent = prefix.recent << 8 | max(symbol, 0)
        if symbol == STOP:
            prefix.hot_node = ROOT
        if token >= 0:
            log10 = _score(language, state, token)
            if ends_word:
                _finish_word(language, prefix, token, log10)
            else:
                prefix.log10 += log10 if log10 > IMPOSSIBLE_LOG10 else _RAREST_TOKEN_LOG10
    prefix.label, prefix.bonus = label, _bonus(language, hotwords, weights, prefix)
    future = mixed(signed(prefix.recent) << 31 | label, signed(prefix.node) << 31 | prefix.hot_node)
    for at in range(1, signed(state[0]) + 1):
        future = mixed(future, signed(state[unsigned(at)]))
    prefix.future = future
