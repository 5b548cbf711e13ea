"""The probability of a word's spelling, under a character model of a vocabulary's own words.

It is a Kneser-Ney 4-gram model in which each word is a sentence and each UTF-8 byte a token, so
it can spell anything. Each word counts once, since unknown words resemble the rare ones.
"""

import math
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from smoothgram.counts.counter import count_ngrams
from smoothgram.counts.statistics import totals_of
from smoothgram.models.speller import EDGE, ORDER, Speller
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.forks import ProcessLock
from smoothgram.smoothing import driver
from smoothgram.smoothing.kneser_ney import KneserNey
from smoothgram.text.splitting import line_spans
from smoothgram.text.vocabulary import Vocabulary, arrange, word_spans
from smoothgram.text.word_index import BEGIN, END, SPECIAL_WORDS, WordIndex

FIXED_LOG10_PER_BYTE = -math.log10(256)

# Words are in order of a hash, so the first are a fair sample. More would hardly spell better.
_SAMPLE_BYTES = 1 << 17


_spellers: WeakKeyDictionary[Vocabulary, Speller] = WeakKeyDictionary()
_training_lock = ProcessLock()


def speller_of(vocabulary: Vocabulary) -> Speller:
    """Every byte costs the same for a vocabulary that spells no word, as one of hashes does."""
    if vocabulary not in _spellers:
        with _training_lock:  # or each thread would train its own
            if vocabulary not in _spellers:
                _spellers[vocabulary] = _new_speller(vocabulary)
    return _spellers[vocabulary]


def _new_speller(vocabulary: Vocabulary) -> Speller:
    text, starts, ends = line_spans(vocabulary.spellings[:_SAMPLE_BYTES])
    if isinstance(vocabulary.index, WordIndex) and len(starts) > SPECIAL_WORDS:
        return _train(text[starts[SPECIAL_WORDS] : ends[-1] + 1])
    return Speller.flat(FIXED_LOG10_PER_BYTE)


def _train(lines: Array) -> Speller:
    """`lines` is uint8, with an LF after each word."""
    (alphabet, byte_ids), method = _alphabet(), KneserNey()
    tokens = np.where(lines == EDGE, np.uint32(END), byte_ids[lines])
    tokens = np.insert(tokens, np.flatnonzero(lines == EDGE)[:-1] + 1, BEGIN)
    tokens = np.insert(tokens, 0, [alphabet.size, BEGIN])  # the counter expects a gap first
    counts = count_ngrams(tokens, alphabet, ORDER, 1)
    totals = [totals_of(counts, order, 1) for order in range(1, ORDER + 1)]
    table = driver.estimate(counts, driver.Estimation(method, totals), 1)
    return Speller.of(table.trie(1), table.fallback, byte_ids)


@cache
def _alphabet() -> tuple[Vocabulary, Array]:
    """A vocabulary with a word for each byte, and each byte's id in it."""
    names = ["<unk>", "<s>", "</s>", *(f"{byte:02x}" for byte in range(256))]
    alphabet, ids = arrange(word_spans(names))
    return alphabet, ids[SPECIAL_WORDS:]
