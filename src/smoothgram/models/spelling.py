"""The probability of a word's spelling, under a character model of a vocabulary's own words.

It is a Kneser-Ney 4-gram model in which each word is a sentence and each UTF-8 byte a token, so
it can spell anything. Each word counts once, since unknown words resemble the rare ones.
"""

import math
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from smoothgram.backoff.layouts.bits import float_of
from smoothgram.backoff.table import Table
from smoothgram.backoff.walk import walk
from smoothgram.counts.counter import count_ngrams
from smoothgram.counts.statistics import totals_of
from smoothgram.jit.intrinsics import shift_right
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.smoothing import driver
from smoothgram.smoothing.kneser_ney import KneserNey
from smoothgram.text.padding import CONTEXT_RESET, SENTENCE_START
from smoothgram.text.splitting import Spans, line_spans
from smoothgram.text.vocabulary import Vocabulary, arrange, word_spans
from smoothgram.text.word_index import BEGIN, END, SPECIAL_WORDS, WordIndex

ORDER = 4  # so that an n-gram's bytes make one uint32, the last of them lowest
FIXED_LOG10_PER_BYTE = -math.log10(256)

# Words are in order of a hash, so the first are a fair sample. More would hardly spell better.
_SAMPLE_BYTES = 1 << 17
_EDGE = 10  # LF, which no word holds, stands in an n-gram for <s> and for </s>
_WORD_START = 0x0A0A0A0A
_MEMO_BITS = 17


class SpellingModel:
    """A table of byte n-grams, with a memo of recent scores that makes it three times as fast."""

    def __init__(self, table: Table) -> None:
        self.table = table
        # `n-gram << 32 | its float32 log10`. An entry is written whole, so threads can share it.
        self._memo = np.full(1 << _MEMO_BITS, -1, np.int64)

    def log10s(self, words: Spans) -> Array:
        totals = np.empty(len(words.starts))
        missed = np.empty((2, int((words.ends - words.starts).sum()) + len(totals)), np.uint32)
        ngrams, their_words = missed[:, : _sum_from_memo(words, self._memo, totals, *missed)]
        if len(ngrams):
            distinct, places = np.unique(ngrams, return_inverse=True)
            log10s = self._ngram_log10s(distinct)
            _memorise(distinct, log10s.view(np.uint32), self._memo)
            totals += np.bincount(their_words, log10s[places], len(totals))
        return totals

    def _ngram_log10s(self, ngrams: Array) -> Array:
        letters = ngrams.astype(">u4").view(np.uint8).reshape(-1, ORDER)
        tokens = np.where(letters == _EDGE, np.uint32(SENTENCE_START), _alphabet()[1][letters])
        tokens[letters[:, -1] == _EDGE, -1] = END
        tokens[:, 0] |= np.uint32(CONTEXT_RESET)
        log10s, lengths = np.empty(tokens.size, np.float32), np.empty(tokens.size, np.uint8)
        walk(self.table.layout(1), self.table.fallback, tokens.reshape(-1), log10s, lengths)
        return log10s[ORDER - 1 :: ORDER].copy()


_models: WeakKeyDictionary[Vocabulary, SpellingModel | None] = WeakKeyDictionary()


def spelling_model(vocabulary: Vocabulary) -> SpellingModel | None:
    """None for a vocabulary that spells no word, as one of hashes does."""
    if vocabulary not in _models:
        text, starts, ends = line_spans(vocabulary.spellings[:_SAMPLE_BYTES])
        has_words = isinstance(vocabulary.index, WordIndex) and len(starts) > SPECIAL_WORDS
        _models[vocabulary] = (
            _train(text[starts[SPECIAL_WORDS] : ends[-1] + 1]) if has_words else None
        )
    return _models[vocabulary]


def spelling_log10s(vocabulary: Vocabulary, words: Spans) -> Array:
    """Float64, for each word: the log10 probability of its bytes, and of its ending there."""
    if model := spelling_model(vocabulary):
        return model.log10s(words)
    return FIXED_LOG10_PER_BYTE * (words.ends - words.starts + 1.0)


def _train(lines: Array) -> SpellingModel:
    """`lines` is uint8, with an LF after each word."""
    (alphabet, byte_ids), method = _alphabet(), KneserNey()
    tokens = np.where(lines == _EDGE, np.uint32(END), byte_ids[lines])
    tokens = np.insert(tokens, np.flatnonzero(lines == _EDGE)[:-1] + 1, BEGIN)
    tokens = np.insert(tokens, 0, [alphabet.size, BEGIN])  # the counter expects a gap first
    counts = count_ngrams(tokens, alphabet, ORDER, 1)
    totals = [totals_of(counts, order, 1) for order in range(1, ORDER + 1)]
    return SpellingModel(driver.estimate(counts, driver.Estimation(method, totals), 1))


@cache
def _alphabet() -> tuple[Vocabulary, Array]:
    """A vocabulary with a word for each byte, and each byte's id in it."""
    names = ["<unk>", "<s>", "</s>", *(f"{byte:02x}" for byte in range(256))]
    alphabet, ids = arrange(word_spans(names))
    return alphabet, ids[SPECIAL_WORDS:]


@inline
def _slot(ngram: int) -> int:
    return unsigned((ngram * 0x5BD1E995 & 0xFFFFFFFF) >> 32 - _MEMO_BITS)


@kernel
def _sum_from_memo(
    words: Spans, memo: Array, totals: Array, missed_ngrams: Array, missed_words: Array
) -> int:
    """Give each word the sum over its n-grams that `memo` has. List the others, and count them."""
    missed = 0
    for word in range(len(totals)):
        ngram, total, end = _WORD_START, 0.0, words.ends[word]
        for at in range(words.starts[word], end + 1):
            ngram = (ngram << 8 | (words.text[unsigned(at)] if at < end else _EDGE)) & 0xFFFFFFFF
            entry = memo[_slot(ngram)]
            if shift_right(entry, 32) == ngram:
                total += float_of(entry)
            else:
                missed_ngrams[missed], missed_words[missed] = ngram, word
                missed += 1
        totals[word] = total
    return missed


@kernel
def _memorise(ngrams: Array, log10_bits: Array, memo: Array) -> None:
    for at in range(len(ngrams)):
        memo[_slot(signed(ngrams[at]))] = signed(ngrams[at]) << 32 | log10_bits[at]
