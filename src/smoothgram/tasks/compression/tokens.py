"""Code word ids at the cost that a model gives them.

A word is found by halving the range of ids, and each halving is one choice for the range coder,
weighted by the probability of each half. Under a back-off table that takes no pass over the words.
With b(h) for the back-off weight of a context, and h' for h less its first word:

    p(range | h) = b(h) p(range | h') + the excess of h's successors in the range
    excess(hw)   = p(w | h) - b(h) p(w | h')

Successors are sorted by id, so running sums of the excess give the second term by binary search.
"""

from typing import NamedTuple, Protocol

import numpy as np

from smoothgram.backoff.fallback import FIXED_DISTRIBUTION, FIXED_PENALTY, Fallback
from smoothgram.backoff.layouts.trie import LOG10, SLOTS, TAG, Trie
from smoothgram.backoff.step import ENTRIES_PER_WORD, context_of, step
from smoothgram.jit.intrinsics import stack_array
from smoothgram.jit.kernel import inline, kernel
from smoothgram.lm.logarithm import power_of_ten, powers_of_ten
from smoothgram.lm.protocol import LanguageModel, Reach
from smoothgram.rows.keys import MAX_ORDER
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.tasks.compression.range_coder import RangeCoder
from smoothgram.text.word_index import BEGIN, END, UNKNOWN

_STATE_ENTRIES = ENTRIES_PER_WORD * MAX_ORDER
_FIRST, _LOW, _MIDDLE, _HIGH, _ORDER = range(5)  # the columns of `_BackedOff.slots`
_COLUMNS = 5
_SLOT_ENTRIES = _COLUMNS * MAX_ORDER
_FIRST_OOV_RATE = 0.02
_NEARLY_ZERO = 1e-300


class TokenRules(NamedTuple):
    """How `eval` reads tokens: see `evaluation/oovs.py`."""

    boundaries: bool  # whether `</s>` ends a sentence, and `<s>` is the next one's context
    unknown_words: int  # how many words are each as likely as `<unk>`; 0 to go by the OOV rate


class TokenCoder(Protocol):
    def code(self, coder: RangeCoder, ids: Array) -> None:
        """Encode the uint32 `ids`, or decode into them. They hold no `<s>`."""


class _Dense(NamedTuple):
    """A distribution over word ids."""

    sums: Array  # float64: the probability of the ids below each, and then of all

    @inline
    def halves(self, low: int, middle: int, high: int) -> tuple[float, float]:
        """The probability of the ids from `low` to `middle`, and of those from there to `high`."""
        at_middle = self.sums[unsigned(middle)]
        return at_middle - self.sums[unsigned(low)], self.sums[unsigned(high)] - at_middle

    @inline
    def keep(self, half: int) -> None:
        """The next range to be halved is this half of the last."""


def _running_sums(log10s: Array) -> Array:
    probabilities = powers_of_ten(log10s)
    probabilities[BEGIN : BEGIN + 1] = 0
    return np.append(0.0, np.cumsum(probabilities))


class TableCoder(NamedTuple):
    trie: Trie
    fallback: Fallback
    rules: TokenRules
    unigrams: Array  # as `_Dense.sums`
    base: Array  # likewise, of any fixed distribution
    # Float64, by slot: the excess of its context's successors, up to and with it. A context's are
    # 0 until it is first met. The slots of order n start at `first_slots[n - 1]`.
    excess: Array
    first_slots: Array

    @classmethod
    def of(cls, trie: Trie, fallback: Fallback, rules: TokenRules) -> "TableCoder":
        unigrams = _running_sums(trie.slots_of(1)[:-1, LOG10].copy().view(np.float32))
        is_fixed = fallback.rule == FIXED_DISTRIBUTION
        base = _running_sums(np.resize(fallback.log10_base, len(unigrams) - 1 if is_fixed else 0))
        starts = np.append(0, np.cumsum(trie.orders[:, SLOTS]))
        return cls(trie, fallback, rules, unigrams, base, np.zeros(starts[-1]), starts)

    def code(self, coder: RangeCoder, ids: Array) -> None:
        _code_under_table(self, coder, ids)


class _BackedOff(NamedTuple):
    """The distribution after one context, with the methods of `_Dense`."""

    table: TableCoder
    lowest: _Dense  # what the shortest context backs off to
    lowest_weight: float
    # For each suffix of the context that has successors: the product of the longer ones' back-off
    # weights; and a row of int64 with its first slot, the slots of the ids `low`, `middle` and
    # `high`, and their order.
    weights: Array
    slots: Array

    @inline
    def halves(self, low: int, middle: int, high: int) -> tuple[float, float]:
        below, above = self.lowest.halves(low, middle, high)
        below, above = below * self.lowest_weight, above * self.lowest_weight
        for suffix in range(len(self.weights)):
            row = self.slots[_COLUMNS * suffix :]
            begin, end = row[_LOW], row[_HIGH]
            if begin < end:
                ngrams = self.table.trie.at_order(row[_ORDER])
                while begin < end:
                    slot = begin + end >> 1
                    if ngrams.cell(slot, TAG) < 2 * middle:
                        begin = slot + 1
                    else:
                        end = slot
                before = _excess_before(self.table, row, begin)
                weight = self.weights[suffix]
                below += weight * (before - _excess_before(self.table, row, row[_LOW]))
                above += weight * (_excess_before(self.table, row, row[_HIGH]) - before)
            row[_MIDDLE] = begin
        return below, above

    @inline
    def keep(self, half: int) -> None:
        for row in range(0, _COLUMNS * len(self.weights), _COLUMNS):
            self.slots[row + (_LOW if half else _HIGH)] = self.slots[row + _MIDDLE]


@inline
def _excess_before(table: TableCoder, row: Array, slot: int) -> float:
    if slot == row[_FIRST]:
        return 0.0
    return table.excess[unsigned(table.first_slots[row[_ORDER] - 1] + slot - 1)]


@kernel
def _advance(table: TableCoder, state: Array, word: int, next_state: Array) -> float:
    return step(table.trie, table.fallback, state, word, next_state)[0]


@kernel
def _sum_excess(
    table: TableCoder, state: Array, length: int, begin: int, end: int, backoff: float
) -> None:
    """For the successors, in these slots, of the state's last `length` words."""
    ngrams, excess = table.trie.at_order(length + 1), table.excess[table.first_slots[length] :]
    whole_length, total, unused = state[0], 0.0, stack_array(_STATE_ENTRIES, np.uint32)
    state[0] = length - 1
    for slot in range(begin, end):
        tag = signed(ngrams.cell(slot, TAG))
        if tag & 1:  # or else a spare slot
            word = min(tag >> 1, len(table.unigrams) - 2)
            if table.fallback.rule == FIXED_DISTRIBUTION:
                lower = table.base[word + 1] - table.base[word]
            else:
                lower = power_of_ten(_advance(table, state, word, unused))
            total += power_of_ten(ngrams.log10(slot)) - backoff * lower
        excess[slot] = total if total else _NEARLY_ZERO
    state[0] = whole_length


@inline
def _after(table: TableCoder, state: Array, weights: Array, slots: Array) -> _BackedOff:
    """`weights` and `slots` are room for the result's."""
    trie, rule, longest = table.trie, table.fallback.rule, signed(state[0])
    is_fixed = rule == FIXED_DISTRIBUTION and longest > 0
    weight, suffixes = 1.0, 0
    for length in range(longest, longest - 1 if is_fixed else 0, -1):
        _, node, log10 = context_of(state, trie.top_order(), length)
        if node < 0:
            continue
        backoff = power_of_ten(table.fallback.log10_penalty if rule == FIXED_PENALTY else log10)
        begin, end = trie.at_order(length).successors(node, trie.at_order(length + 1).slots)
        if begin < end:
            if not table.excess[table.first_slots[length] + begin]:
                _sum_excess(table, state, length, begin, end, backoff)
            row = slots[_COLUMNS * suffixes :]
            row[_FIRST], row[_LOW], row[_HIGH], row[_ORDER] = begin, begin, end, length + 1
            weights[suffixes], suffixes = weight, suffixes + 1
        weight *= backoff
    lowest = _Dense(table.base if is_fixed else table.unigrams)
    return _BackedOff(table, lowest, weight, weights[:suffixes], slots)


@kernel
def _code_word(
    coder: RangeCoder,
    distribution: _Dense | _BackedOff,
    words: int,
    rules: TokenRules,
    oov_rate: float,
    word: int,
) -> int:
    """The first choice is whether the word is known, since `<unk>` has the first id."""
    low, middle, high = 0, UNKNOWN + 1, words
    while high - low > 1:
        below, above = distribution.halves(low, middle, high)
        if low == UNKNOWN and rules.unknown_words:
            below *= rules.unknown_words
        elif low == UNKNOWN:
            below, above = oov_rate, 1 - oov_rate
        half = coder.choice(below, above, signed(word >= middle))
        distribution.keep(half)
        low, high = (middle, high) if half else (low, middle)
        middle = low + high >> 1
    return low


@kernel
def _code_under_table(table: TableCoder, coder: RangeCoder, ids: Array) -> None:
    state, oovs = stack_array(_STATE_ENTRIES, np.uint32), 0
    weights, slots = stack_array(MAX_ORDER, np.float64), stack_array(_SLOT_ENTRIES, np.int64)
    state[0] = 0
    for at in range(len(ids)):
        if table.rules.boundaries and (at == 0 or ids[at - 1] == END):
            state[0] = 0
            _advance(table, state, signed(BEGIN), state)
        distribution, rate = _after(table, state, weights, slots), _oov_rate(oovs, at)
        words = len(table.unigrams) - 1
        ids[at] = word = _code_word(coder, distribution, words, table.rules, rate, signed(ids[at]))
        oovs += word == UNKNOWN
        _advance(table, state, word, state)


@inline
def _oov_rate(oovs: int, tokens: int) -> float:
    return (oovs + _FIRST_OOV_RATE) / (tokens + 1)


@kernel
def _code_under_sums(
    coder: RangeCoder, sums: Array, rules: TokenRules, oovs: int, tokens: int, word: int
) -> int:
    return _code_word(coder, _Dense(sums), len(sums) - 1, rules, _oov_rate(oovs, tokens), word)


class ModelCoder(NamedTuple):
    """For a model that is no back-off table, and so must score every word at every token."""

    model: LanguageModel
    rules: TokenRules

    def code(self, coder: RangeCoder, ids: Array) -> None:
        history, oovs = [BEGIN] * self.rules.boundaries, 0
        reach = self.model.order if self.model.reach is Reach.NGRAM else len(ids) + 1
        for at, given in enumerate(ids.tolist()):
            sums = _running_sums(self.model.next_log10s([np.array(history[-reach:], np.uint32)])[0])
            ids[at] = word = _code_under_sums(coder, sums, self.rules, oovs, at, given)
            history.append(word)
            if word == END and self.rules.boundaries:
                history = [BEGIN]
            oovs += word == UNKNOWN
