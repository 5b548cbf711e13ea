"""The probability of a word's spelling, under a character model of a vocabulary's own words.

It is a Kneser-Ney n-gram model in which each word is a sentence and each UTF-8 byte a token, so
it can spell anything. Each word counts once, since unknown words resemble the rare ones.
"""

import math
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from smoothgram.backoff.table import Table
from smoothgram.backoff.walk import walk
from smoothgram.counts.counting import count_ngrams
from smoothgram.counts.statistics import totals_of
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.jit import kernel
from smoothgram.smoothing import driver
from smoothgram.smoothing.kneser_ney import KneserNey
from smoothgram.text.framing import SENTENCE_START, WORD_BITS
from smoothgram.text.splitting import Spans, line_spans
from smoothgram.text.vocabulary import Vocabulary, arrange, word_spans
from smoothgram.text.word_index import END, SPECIAL_WORDS, WordIndex

ORDER = 4
FIXED_LOG10_PER_BYTE = -math.log10(256)

# Words are in order of a hash, so the first are a fair sample. More would hardly spell better.
_SAMPLE_BYTES = 1 << 17

_tables: WeakKeyDictionary[Vocabulary, Table | None] = WeakKeyDictionary()


def spelling_log10s(vocabulary: Vocabulary, words: Spans) -> Array:
    """Float64, for each word: the log10 probability of its bytes, and of its ending there.

    A vocabulary that holds only hashes gives each byte, and the end, a fixed price.
    """
    if not len(words.starts):
        return np.zeros(0)
    if vocabulary not in _tables:
        _tables[vocabulary] = _train(vocabulary)
    if (table := _tables[vocabulary]) is None:
        return FIXED_LOG10_PER_BYTE * (words.ends - words.starts + 1.0)
    tokens = _as_sentences(words)
    log10s, lengths = np.empty(len(tokens), np.float32), np.empty(len(tokens), np.uint8)
    walk(table.layout(1), table.fallback, tokens, log10s, lengths)
    totals = np.empty(len(words.starts))
    _sum_by_word(words, log10s, totals)
    return totals


def _train(vocabulary: Vocabulary) -> Table | None:
    if not isinstance(vocabulary.index, WordIndex):
        return None
    text, starts, ends = line_spans(vocabulary.spellings[:_SAMPLE_BYTES])
    if len(starts) <= SPECIAL_WORDS:
        return None
    tokens = _as_sentences(Spans(text, starts[SPECIAL_WORDS:], ends[SPECIAL_WORDS:]))
    alphabet, method = _alphabet()[0], KneserNey()
    gap = np.array([alphabet.size], np.uint32)  # the counter expects one before a text
    counts = count_ngrams(np.append(gap, tokens & np.uint32(WORD_BITS)), alphabet, ORDER, 1)
    plans = (method.plan(totals_of(counts, order, 1)) for order in range(1, ORDER + 1))
    return driver.estimate(counts, method, plans, None, 1)


@cache
def _alphabet() -> tuple[Vocabulary, Array]:
    """A vocabulary with a word for each byte, and each byte's id in it."""
    names = ["<unk>", "<s>", "</s>", *(f"{byte:02x}" for byte in range(256))]
    alphabet, ids = arrange(word_spans(names))
    return alphabet, ids[SPECIAL_WORDS:]


def _as_sentences(words: Spans) -> Array:
    """`<s>`, the bytes and `</s>` for each word, as uint32 tokens."""
    tokens = np.empty(int((words.ends - words.starts).sum()) + 2 * len(words.starts), np.uint32)
    _write_sentences(words, _alphabet()[1], tokens)
    return tokens


@kernel
def _write_sentences(words: Spans, byte_ids: Array, tokens: Array) -> None:
    size = 0
    for word in range(len(words.starts)):
        tokens[unsigned(size)] = SENTENCE_START
        for at in range(words.starts[word], words.ends[word]):
            size += 1
            tokens[unsigned(size)] = byte_ids[words.text[unsigned(at)]]
        tokens[unsigned(size + 1)] = END
        size += 2


@kernel
def _sum_by_word(words: Spans, log10s: Array, totals: Array) -> None:
    """`log10s` go by the tokens of `_as_sentences`. Each word's `<s>` is not predicted."""
    start = 0
    for word in range(len(totals)):
        end, total = start + signed(words.ends[word]) - words.starts[word] + 2, 0.0
        for at in range(start + 1, end):
            total += log10s[unsigned(at)]
        totals[word], start = total, end
