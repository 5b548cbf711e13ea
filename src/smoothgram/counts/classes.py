"""Word classes by the exchange algorithm (Kneser and Ney, 1993).

With N(c, d) for how often a word of class d follows one of class c, and f(x) = x log x, the log
likelihood of the class bigram model p(d|c) p(w|d) is a constant plus

    sum f(N(c, d)) - sum f(N(c, any)) - sum f(N(any, d))

From a random start, each word in turn moves to the class that raises this most. All classes are
compared with a rough logarithm, which vectorises. The word moves only if the exact gain agrees.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.counts.bigram_graph import BigramGraph, Neighbours, bigram_graph
from smoothgram.counts.subtree import Bigrams
from smoothgram.jit.intrinsics import choose, reinterpret
from smoothgram.jit.kernel import inline, kernel
from smoothgram.lm.logarithm import natural_log
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.threads import run_all, slices
from smoothgram.text.word_index import SPECIAL_WORDS

MOST_CLASSES = 4096  # their table takes 8 bytes for each pair
# A round visits the words that occur at least so often. Rare words are most of a vocabulary, and
# they say little about the others, so they wait until the classes have taken shape.
ROUNDS = (16, 4, 1, 4, 4, 1)
_WORDS_A_CALL = 1 << 14  # so that Ctrl-C is noticed
_LEAST_GAIN = 1e-4  # in nats; less may be rounding


class _State(NamedTuple):
    """With K classes, `table` has 2K + 2 rows, and a column for each class c.

    Row d holds N(c, d), row K + d holds N(d, c), and the last two hold N(c, any) and N(any, c).
    """

    classes: Array  # uint16, by rank
    table: Array  # int32
    tallies: Array  # int32, by row of `table`: what the word in hand adds to its class's column
    rows: Array  # int32: those with a tally, but for the last two
    gains: Array  # float32, by class


def word_classes(
    bigrams: Bigrams, words: int, sizes: Sequence[int], seed: int, threads: int
) -> list[Array]:
    """For each number of classes, the uint16 class of every word id, from a start of its own.

    `<unk>`, `<s>` and `</s>` have classes 0, 1 and 2 to themselves. A class may be empty.
    """
    graph = bigram_graph(bigrams, words)
    ranks = graph.words.argsort()
    return [classes[ranks] for classes in classes_by_rank(graph, sizes, ROUNDS, seed, threads)]


def classes_by_rank(
    graph: BigramGraph, sizes: Sequence[int], rounds: Sequence[int], seed: int, threads: int
) -> list[Array]:
    """As `word_classes`, for the words of a graph. `rounds` are as ROUNDS is."""
    starts, _, counts = graph.predecessors
    occurrences = np.diff(np.concatenate([[0], counts.cumsum()])[starts])

    def cluster(number: int) -> Array:
        size, random = sizes[number], np.random.default_rng([seed, number])
        classes = random.integers(SPECIAL_WORDS, size, len(graph.words)).astype(np.uint16)
        classes[:SPECIAL_WORDS] = np.arange(SPECIAL_WORDS)
        table = np.zeros((2 * size + 2, size), np.int32)
        tallies, rows = np.zeros((2, len(table)), np.int32)
        state = _State(classes, table, tallies, rows, np.empty(size, np.float32))
        _fill_table(graph.successors, state)
        for least in rounds:
            words = SPECIAL_WORDS + np.flatnonzero(occurrences[SPECIAL_WORDS:] >= least)
            for run in slices(len(words), _WORDS_A_CALL):
                _exchange(graph, words[run], state)
        return classes

    return run_all(cluster, range(len(sizes)), threads)


@kernel
def _fill_table(successors: Neighbours, state: _State) -> None:
    table, size = state.table, len(state.gains)
    for word in range(len(state.classes)):
        first = signed(state.classes[word])
        for at in range(successors.starts[word], successors.starts[word + 1]):
            second, count = signed(state.classes[successors.ranks[at]]), successors.counts[at]
            table[second, first] += count
            table[size + first, second] += count
            table[2 * size, first] += count
            table[2 * size + 1, second] += count


@kernel
def _exchange(graph: BigramGraph, words: Array, state: _State) -> None:
    """Take each of `words` out of its class, and put it in the best."""
    for word in words:
        used, repeats = _tally(graph.successors, word, 0, 0, state)
        used, repeats = _tally(graph.predecessors, word, 1, used, state)
        rows, old = state.rows[:used], signed(state.classes[word])
        _add_word(rows, repeats, old, -1, state)
        new = _likeliest_class(rows, repeats, state)
        if new != old:
            gain = _gain(rows, repeats, new, state) - _gain(rows, repeats, old, state)
            new = new if gain > _LEAST_GAIN else old
        _add_word(rows, repeats, new, 1, state)
        state.classes[word] = new
        for row in rows:
            state.tallies[row] = 0


@inline
def _tally(
    neighbours: Neighbours, word: int, side: int, used: int, state: _State
) -> tuple[int, int]:
    """Tally one side by class. Gives the number of `rows` used, and the count of `word word`."""
    size, total, repeats = len(state.gains), 0, 0
    for at in range(neighbours.starts[word], neighbours.starts[word + 1]):
        other, count = neighbours.ranks[unsigned(at)], neighbours.counts[unsigned(at)]
        total += count
        if other == word:
            repeats += count
        else:
            row = side * size + signed(state.classes[unsigned(other)])
            state.rows[unsigned(used)] = row
            used += state.tallies[unsigned(row)] == 0
            state.tallies[unsigned(row)] += count
    state.tallies[2 * size + side] = total
    return used, repeats


@inline
def _add_word(rows: Array, repeats: int, target: int, sign: int, state: _State) -> None:
    table, size = state.table, len(state.gains)
    for row in rows:
        count, follows = sign * state.tallies[unsigned(row)], row < size
        table[unsigned(row), unsigned(target)] += count
        table[unsigned(target + size * follows), unsigned(row - size * (1 - follows))] += count
    for side in range(2):
        table[side * size + target, target] += sign * repeats
        table[2 * size + side, target] += sign * state.tallies[2 * size + side]


@inline
def _likeliest_class(rows: Array, repeats: int, state: _State) -> int:
    table, gains, size = state.table, state.gains, len(state.gains)
    for target in range(size):
        gains[target] = 0
    for row in rows:
        _add_rough_gains(table[row], np.float32(state.tallies[row]), np.float32(1), gains)
    for row in range(2 * size, 2 * size + 2):
        _add_rough_gains(table[row], np.float32(state.tallies[row]), np.float32(-1), gains)
    if repeats:
        for target in range(size):
            count = table[target, target] + state.tallies[target] + state.tallies[size + target]
            gains[target] += _rough_gain(np.float32(count), np.float32(repeats))
    best, most = SPECIAL_WORDS, gains[SPECIAL_WORDS]
    for target in range(SPECIAL_WORDS + 1, size):
        if gains[unsigned(target)] > most:
            best, most = target, gains[unsigned(target)]
    return best


@inline
def _add_rough_gains(counts: Array, added: np.float32, sign: np.float32, gains: Array) -> None:
    for target in range(len(gains)):
        gains[target] += sign * _rough_gain(np.float32(counts[target]), added)


@inline
def _rough_gain(count: np.float32, added: np.float32) -> np.float32:
    """f(count + added) - f(count) in bits, less a multiple of `added`.

    That is `added` times the log of a mean of the two counts. The mean lies `added` / e above a
    count of 0, and nearly halfway for a large one; two lines approximate it.
    """
    small = np.float32(1.25) * count + np.float32(0.368) * added
    large = count + np.float32(0.49) * added
    bits = reinterpret(choose(bool(small < large), small, large), np.int32)
    linear = np.float32(np.int32(bits - (127 << 23))) * np.float32(2**-23)
    fraction = np.float32(np.int32(bits & (1 << 23) - 1)) * np.float32(2**-23)
    return added * (linear + np.float32(0.3466) * fraction * (np.float32(1) - fraction))


@kernel
def _gain(rows: Array, repeats: int, target: int, state: _State) -> float:
    """In nats: what the likelihood gains when the word, now in no class, joins `target`."""
    table, tallies, size = state.table, state.tallies, len(state.gains)
    gain = _growth(table[target, target], tallies[target] + tallies[size + target] + repeats)
    for row in rows:
        if row != target and row != size + target:
            gain += _growth(table[row, target], tallies[row])
    for row in range(2 * size, 2 * size + 2):
        gain -= _growth(table[row, target], tallies[row])
    return gain


@inline
def _growth(count: int, added: int) -> float:
    """f(count + added) - f(count)."""
    before, after = np.float64(count), np.float64(count + added)
    return after * natural_log(max(after, 1.0)) - before * natural_log(max(before, 1.0))
