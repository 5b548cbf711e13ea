"""What each component of the cache says about each token, and the context as the gate sees it.

A component that has counted a word c times, in a context that it has seen n times, gives the word
c / (n + 0.1). So its probabilities add up to a *mass* below 1, which is 0 in an unseen context.
A *new word* is an OOV, counted under a hash of its spelling.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import prefetch, reinterpret, stack_array
from smoothgram.jit.kernel import inline, kernel
from smoothgram.models.cache.affinities import ANY_WORD, COLUMNS
from smoothgram.models.cache.recent import (
    BEFORE_NEW,
    BEFORE_NOVEL,
    FAST,
    HORIZON,
    MEDIUM,
    ORDER,
    RATES,
    SLOW,
    VALUES,
    RecentNgrams,
    extended,
)
from smoothgram.runtime.arrays import Array, signed, single

# The components, in order: the model itself; the word within its class, for two clusterings and
# two spans; unigrams weighted by affinity, for each span; and these n-grams, by length and span.
_LENGTHS = np.array([1, 1, 1, 2, 2, 3, 4, 5])
_SPANS = np.array([FAST, MEDIUM, SLOW, MEDIUM, SLOW, SLOW, SLOW, SLOW])
CLUSTERINGS, _CLASS_RATES = 2, 2
MODEL, _CLASSES = 0, 1
COUNTED = _CLASSES + CLUSTERINGS * _CLASS_RATES  # from here on, they give a new word its own share
_NGRAMS = COUNTED + RATES
COMPONENTS = _NGRAMS + len(_LENGTHS)
FEATURES = 32

_FOUND = ORDER * VALUES
_AHEAD = 2  # tokens, to hide cache misses
_UNSEEN = 0.1
_CLASS_PRIOR = 0.3  # the count that a class shares among its words, by their unigram probability
_NOW, _READ = range(2)  # in `Memory.clock`
_SURPRISE, _MATCHED, _GAIN, _RECENT_GAIN, _WAS_NEW = range(5)  # in `Memory.last`


class Tokens(NamedTuple):
    """The tokens to predict, which leaves out `<s>`. The last three have a column a clustering."""

    words: Array  # int64: an id, or a negative hash for a new word
    starts_document: Array  # bool
    probabilities: Array  # float64: under the model
    lengths: Array  # uint8: of the n-gram that the model matched
    rows: Array  # int32: the word's, among the affinities
    columns: Array  # uint8: the previous word's
    classes: Array  # int64: numbered across the clusterings
    class_probabilities: Array  # float64
    class_shares: Array  # float64: the word's unigram probability within its class


class Evidence(NamedTuple):
    """Float32, a row for each token. Only `probabilities` depend on the token itself."""

    probabilities: Array  # by component
    masses: Array
    new_masses: Array  # the part of each mass that new words have
    features: Array

    @classmethod
    def empty(cls, tokens: int) -> "Evidence":
        widths = COMPONENTS, COMPONENTS, COMPONENTS, FEATURES
        return cls(*(np.zeros((tokens, width), np.float32) for width in widths))


class Memory(NamedTuple):
    """All that the cache knows of the document, but for its n-grams."""

    clock: Array  # int64: the time in tokens, and how many the document has had
    keys: Array  # int64, by length from 0: of the n-grams that end at the last token
    contexts: Array  # their values, without that last occurrence
    affinity_sums: Array  # by span and column: the sum of count times affinity
    class_counts: Array  # by class and span
    class_times: Array  # int64: when each class was last counted
    last: Array  # how the last tokens went

    @classmethod
    def empty(cls, classes: int) -> "Memory":
        return cls(
            np.array([HORIZON, 0], np.int64),
            np.zeros(ORDER + 1, np.int64),
            np.zeros((ORDER, VALUES)),
            np.zeros((RATES, COLUMNS)),
            np.zeros((classes, _CLASS_RATES)),
            np.zeros(classes, np.int64),
            np.zeros(_WAS_NEW + 1),
        )

    @property
    def now(self) -> int:
        return int(self.clock[_NOW])


@kernel
def observe(
    recent: RecentNgrams,
    memory: Memory,
    affinities: Array,
    tokens: Tokens,
    learns: bool,
    evidence: Evidence,
) -> None:
    """Fill `evidence`. Unless it `learns`, the tokens are rivals for one place in the text."""
    found, cells = stack_array(_FOUND, np.float64), stack_array(ORDER, np.int64)
    for length in range(1, ORDER):
        cells[length] = recent.cell_of(memory.keys[length])
    for at in range(len(tokens.words)):
        if tokens.starts_document[at]:
            forget(memory)
        if learns and at + _AHEAD < len(tokens.words) and at + _AHEAD >= ORDER:
            _expect(recent, tokens.words[at + _AHEAD + 1 - ORDER :])
            for column in range(0, COLUMNS, 16):
                prefetch(affinities, signed(tokens.rows[at + 1]) * COLUMNS + column)
        _describe(memory, affinities[0], tokens, at, evidence.features[at])
        for length in range(ORDER):
            cell = recent.cell_of(extended(memory.keys[length], tokens.words[at]))
            recent.read(cell, memory.clock[_NOW], found[length * VALUES :])
        _predict_by_counts(memory, affinities, tokens, at, found, evidence)
        _predict_by_classes(recent, memory, tokens, at, found, evidence)
        if learns:
            _note_outcome(memory, tokens, at, evidence.probabilities[at])
            _count_word(recent, memory, affinities, tokens, at)
            _count_ngrams(recent, memory, tokens.words[at], found, cells)


@inline
def _expect(recent: RecentNgrams, words: Array) -> None:
    """Start loading the rows of the n-grams that end at the ORDERth word."""
    for first in range(ORDER):
        key = 0
        for at in range(first, ORDER):
            key = extended(key, words[at])
        recent.expect(key)


@kernel
def forget(memory: Memory) -> None:
    memory.clock[_NOW], memory.clock[_READ] = memory.clock[_NOW] + HORIZON, 0
    for length in range(ORDER):
        memory.keys[length] = 2 * length  # even, so no n-gram has it
        for at in range(VALUES):
            memory.contexts[length, at] = 0
    for rate in range(RATES):
        for column in range(COLUMNS):
            memory.affinity_sums[rate, column] = 0
    for at in range(len(memory.last)):
        memory.last[at] = 0


@inline
def _log(value: float) -> float:
    """About log2 of a positive value, over 4: it is exact at powers of 2, and straight between."""
    return (signed(reinterpret(single(value), np.int32)) * 2.0**-23 - 127) * 0.25


@kernel
def _describe(memory: Memory, of_unknown: Array, tokens: Tokens, at: int, features: Array) -> None:
    """Of the context alone, or the probabilities would not sum to 1. Each is of about size 1."""
    contexts, last, column = memory.contexts, memory.last, tokens.columns[at]
    features[0] = 1
    features[1] = tokens.classes.shape[1] > 0
    features[2] = _log(contexts[0, FAST] + 1) - 1.66
    features[3] = _log(contexts[0, SLOW] + 1) - 3
    for length in range(1, ORDER):
        seen, first = contexts[length, SLOW], 4 * length
        features[first] = seen / (seen + _UNSEEN)
        features[first + 1] = _log(1 + seen)
        features[first + 2] = _log((seen + _UNSEEN) / (contexts[length, BEFORE_NOVEL] + _UNSEEN))
        features[first + 3] = contexts[length, MEDIUM] / (contexts[length, MEDIUM] + 0.5)
    features[20] = contexts[1, FAST] / (contexts[1, FAST] + 0.5)
    features[21] = column != ANY_WORD
    features[22] = _log(of_unknown[column] + 0.01)
    for rate in (FAST, SLOW):
        fit = (memory.affinity_sums[rate, column] + 1) / (contexts[0, rate] + 1)
        features[23 + rate // SLOW] = 2 * _log(fit)
    for length in range(2, 5):
        features[23 + length] = last[_MATCHED] >= length
    features[28], features[29] = last[_SURPRISE], last[_GAIN]
    features[30], features[31] = 4 * last[_RECENT_GAIN], last[_WAS_NEW]


@kernel
def _predict_by_counts(
    memory: Memory, affinities: Array, tokens: Tokens, at: int, found: Array, evidence: Evidence
) -> None:
    """`found` has the values of each n-gram that ends in the token, shortest first."""
    probabilities, masses = evidence.probabilities[at], evidence.masses[at]
    new_masses, column = evidence.new_masses[at], tokens.columns[at]
    probabilities[MODEL], masses[MODEL] = tokens.probabilities[at], 1
    for rate in range(RATES):
        total, component = memory.affinity_sums[rate, column], COUNTED + rate
        scale = 1 / (total + _UNSEEN)
        probabilities[component] = found[rate] * affinities[tokens.rows[at], column] * scale
        masses[component] = total * scale
        new_words = memory.contexts[0, BEFORE_NEW + rate]
        new_masses[component] = new_words * affinities[0, column] * scale
    for cache in range(len(_LENGTHS)):
        context, rate, component = _LENGTHS[cache] - 1, _SPANS[cache], _NGRAMS + cache
        scale = 1 / (memory.contexts[context, rate] + _UNSEEN)
        probabilities[component] = found[context * VALUES + rate] * scale
        masses[component] = memory.contexts[context, rate] * scale
        new_masses[component] = memory.contexts[context, BEFORE_NEW + rate] * scale


@kernel
def _predict_by_classes(
    recent: RecentNgrams, memory: Memory, tokens: Tokens, at: int, found: Array, evidence: Evidence
) -> None:
    """The class comes from the model. A new word is only `<unk>` here, and is never counted."""
    for clustering in range(tokens.classes.shape[1]):
        its_class = tokens.classes[at, clustering]
        age = memory.clock[_NOW] - memory.class_times[its_class]
        for rate in range(_CLASS_RATES):
            count = found[rate] * (tokens.words[at] >= 0)
            count += _CLASS_PRIOR * tokens.class_shares[at, clustering]
            total = memory.class_counts[its_class, rate] * recent.fading(age, rate) + _CLASS_PRIOR
            component = _CLASSES + clustering * _CLASS_RATES + rate
            of_class = tokens.class_probabilities[at, clustering]
            evidence.probabilities[at, component] = of_class * count / total
            evidence.masses[at, component] = 1


@kernel
def _note_outcome(memory: Memory, tokens: Tokens, at: int, probabilities: Array) -> None:
    last, model = memory.last, tokens.probabilities[at] + 1e-8
    cached = 0.1 * (probabilities[COUNTED + MEDIUM] + probabilities[_NGRAMS + 4])
    last[_SURPRISE], last[_MATCHED] = -0.5 * _log(model) - 1, tokens.lengths[at]
    last[_GAIN], last[_WAS_NEW] = cached / (cached + model), tokens.words[at] < 0
    last[_RECENT_GAIN] += 0.03 * (last[_GAIN] - 0.2 - last[_RECENT_GAIN])


@kernel
def _count_word(
    recent: RecentNgrams, memory: Memory, affinities: Array, tokens: Tokens, at: int
) -> None:
    is_new, now, row = tokens.words[at] < 0, memory.clock[_NOW], affinities[tokens.rows[at]]
    for rate in range(RATES):
        fading, sums, totals = (
            recent.fading(1, rate),
            memory.affinity_sums[rate],
            memory.contexts[0],
        )
        for column in range(COLUMNS):
            sums[column] = (sums[column] + row[column] + 1e-30) * fading  # never subnormal
        totals[rate] = (totals[rate] + 1) * fading
        totals[BEFORE_NEW + rate] = (totals[BEFORE_NEW + rate] + is_new + 1e-20) * fading
    for clustering in range(0 if is_new else tokens.classes.shape[1]):
        its_class = tokens.classes[at, clustering]
        age, memory.class_times[its_class] = now - memory.class_times[its_class], now
        for rate in range(_CLASS_RATES):
            faded = memory.class_counts[its_class, rate] * recent.fading(age, rate)
            memory.class_counts[its_class, rate] = faded + 1


@kernel
def _count_ngrams(
    recent: RecentNgrams, memory: Memory, word: int, found: Array, cells: Array
) -> None:
    """`cells` go by length, like `memory.keys`, and both move on by a token.

    Each earlier occurrence of an n-gram had one successor, so its count is its total as a context.
    """
    for length in range(1, min(ORDER, memory.clock[_READ] + 1)):
        recent.note_successor(cells[length], word < 0, found[length * VALUES + SLOW] == 0)
    for length in range(ORDER, 0, -1):
        key, values = extended(memory.keys[length - 1], word), found[(length - 1) * VALUES :]
        if key == memory.keys[length]:  # it follows itself, so `note_successor` has changed it
            recent.read(recent.cell_of(key), memory.clock[_NOW], values)
        memory.keys[length], cell = key, recent.add_one(key, memory.clock[_NOW], values)
        if length < ORDER:
            cells[length] = cell
            for at in range(VALUES):
                memory.contexts[length, at] = values[at]
    memory.clock[_NOW], memory.clock[_READ] = memory.clock[_NOW] + 1, memory.clock[_READ] + 1
