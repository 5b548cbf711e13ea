"""Score a word's spelling, from Python or in a kernel. `spelling.py` trains the model."""

from typing import NamedTuple

import numpy as np

from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.layouts.bits import float_of
from smoothgram.backoff.layouts.trie import Trie
from smoothgram.backoff.walk import walk
from smoothgram.jit.intrinsics import prefetch, reinterpret, shift_right, stack_array
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, frozen, signed, unsigned
from smoothgram.text.padding import CONTEXT_RESET, SENTENCE_START
from smoothgram.text.splitting import Spans
from smoothgram.text.word_index import END

ORDER = 4  # so that an n-gram's bytes make one uint32, the last of them lowest
EDGE = 10  # LF, which no word holds, stands in an n-gram for <s> and for </s>
WORD_START = 0x0A0A0A0A  # the n-gram before a word's first byte

_MEMO_BITS = 19
_WORDS_AHEAD = 4


class Speller(NamedTuple):
    """A table of byte n-grams, with a memo of recent scores that makes it three times as fast."""

    trie: Trie
    fallback: Fallback
    byte_ids: Array  # uint32: each byte's word id in the trie
    # int64: `n-gram << 32 | its float32 log10`. An entry is written whole, so threads can share it.
    memo: Array
    log10_per_byte: float  # where the memo is empty, this takes the table's place

    @classmethod
    def of(cls, trie: Trie, fallback: Fallback, byte_ids: Array) -> "Speller":
        return cls(trie, fallback, byte_ids, np.full(1 << _MEMO_BITS, -1, np.int64), 0.0)

    @classmethod
    def flat(cls, log10_per_byte: float) -> "Speller":
        no_ids, no_memo = np.zeros(0, np.uint32), np.zeros(0, np.int64)
        trie = Trie(*(frozen(empty.copy()) for empty in (no_ids, no_memo.reshape(0, 0), no_memo)))
        return cls(trie, Fallback(), no_ids, no_memo, log10_per_byte)

    def log10s(self, words: Spans) -> Array:
        """Float64: `spelled` for each word."""
        totals = np.empty(len(words.starts))
        _spell_all(self, words, totals)
        return totals

    @inline
    def spelled(self, word: Array) -> float:
        """The log10 probability of the word's bytes, and of its ending there."""
        if not len(self.memo):
            return self.log10_per_byte * (len(word) + 1.0)
        ngram, total = WORD_START, 0.0
        for at in range(len(word) + 1):
            ngram, log10 = self.next_byte(ngram, _byte_at(word, at))
            total += log10
        return total

    @inline
    def next_byte(self, ngram: int, byte: int) -> tuple[int, float]:
        """The next n-gram, and the byte's log10 probability. The byte EDGE ends the word."""
        if not len(self.memo):
            return ngram, self.log10_per_byte
        ngram, slot = _next_ngram(ngram, byte)
        entry = self.memo[slot]
        if shift_right(entry, 32) != ngram:
            entry = self.memo[slot] = ngram << 32 | _log10_bits(self, ngram)
        return ngram, float_of(entry)


@inline
def _byte_at(word: Array, at: int) -> int:
    return signed(word[at]) if at < len(word) else EDGE


@inline
def _next_ngram(ngram: int, byte: int) -> tuple[int, int]:
    """The n-gram that ends in `byte`, from the one before it, and its slot in the memo."""
    ngram = (ngram << 8 | byte) & 0xFFFFFFFF
    return ngram, unsigned((ngram * 0x5BD1E995 & 0xFFFFFFFF) >> 32 - _MEMO_BITS)


@kernel
def _log10_bits(speller: Speller, ngram: int) -> int:
    """The float32 score of the n-gram's last byte."""
    tokens = stack_array(ORDER, np.uint32)
    log10s, lengths = stack_array(ORDER, np.float32), stack_array(ORDER, np.uint8)
    for at in range(ORDER):
        byte, edge = ngram >> 8 * (ORDER - 1 - at) & 0xFF, SENTENCE_START if at < ORDER - 1 else END
        tokens[at] = edge if byte == EDGE else signed(speller.byte_ids[byte])
    tokens[0] |= CONTEXT_RESET
    walk(speller.trie, speller.fallback, tokens, log10s, lengths)
    return signed(reinterpret(log10s[ORDER - 1], np.uint32))


@kernel
def _spell_all(speller: Speller, words: Spans, totals: Array) -> None:
    for word in range(len(totals)):
        prefetch(words.text, words.starts[min(word + 2 * _WORDS_AHEAD, len(totals) - 1)])
        ahead = min(word + _WORDS_AHEAD, len(totals) - 1)
        ngram, coming = WORD_START, words.text[words.starts[ahead] : words.ends[ahead]]
        for at in range(len(coming) + 1):
            ngram, slot = _next_ngram(ngram, _byte_at(coming, at))
            prefetch(speller.memo, signed(slot))
        totals[word] = speller.spelled(words.text[words.starts[word] : words.ends[word]])
