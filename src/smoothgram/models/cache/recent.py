"""The recent n-grams of a document, in a hash table whose counts fade with age.

An occurrence that is `age` tokens old counts exp(-age / span), for each of three SPANS. A count is
brought up to date only when it is used. After HORIZON tokens even the slowest has faded, so the
n-gram is as good as absent. That bounds the table, and moving the clock on by HORIZON empties it.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import choose, multiply_high, multiply_low, prefetch
from smoothgram.jit.kernel import inline, kernel
from smoothgram.lm.logarithm import NATS_PER_LOG10, powers_of_ten
from smoothgram.runtime.arrays import Array, frozen, unsigned

ORDER = 5
SPANS = (100, 700, 8192)
FAST, MEDIUM, SLOW = range(3)
RATES = len(SPANS)
HORIZON = 16 * SPANS[SLOW]

# An n-gram's values. It has a count for each span, and then the part of each count that a new word
# followed. Last is the part of the slow count that a word followed for the first time.
COUNT, BEFORE_NEW, BEFORE_NOVEL = 0, RATES, 2 * RATES
VALUES = BEFORE_NOVEL + 1

_KEY, _TIME, _ROW = 0, 1, 6  # in a row of int64, whose other 32 bytes hold the float32 values
_FIRST_VALUE = 4
_NEGLIGIBLE = 1e-15  # flushed to zero, since arithmetic on subnormal numbers is slow
_ODD = 0x2545F4914F6CDD1D
_STEP_BITS = 9


def _fadings(ages: Array) -> Array:
    exponents = -np.outer(ages, 1 / np.array(SPANS)).reshape(-1) / NATS_PER_LOG10
    return frozen(powers_of_ten(np.maximum(exponents, -100)).reshape(-1, RATES))


class RecentNgrams(NamedTuple):
    """Probing is linear, and an empty row is zero. Keys are 63-bit hashes, which are odd."""

    cells: Array  # int64, flat: for each row a key, the time of its last use, and its values
    floats: Array  # the same memory as float32
    used: Array  # int64: one number, of rows that are not empty
    # What is left of a count, by age and span: for ages below 512, and for multiples of 512.
    fine_fadings: Array
    coarse_fadings: Array

    @classmethod
    def empty(cls, rows: int) -> "RecentNgrams":
        cells, step = np.zeros(rows * _ROW, np.int64), 1 << _STEP_BITS
        fadings = _fadings(np.arange(step)), _fadings(np.arange(0, HORIZON + 1, step))
        return cls(cells, cells.view(np.float32), np.zeros(1, np.int64), *fadings)

    @property
    def rows(self) -> int:
        return len(self.cells) // _ROW

    def with_room(self, room: int, now: int) -> "RecentNgrams":
        """This table if it can take so many more n-grams, or else one of those that still count."""
        if 3 * (self.used[0] + room) <= 2 * self.rows:
            return self
        alive = int((self.cells[_TIME::_ROW] > now - HORIZON).sum())
        table = self.empty(3 * (alive + room))
        _move_alive(self, table, now)
        table.used[0] = alive
        return table

    @inline
    def home(self, key: int) -> int:
        return _ROW * multiply_high(key, len(self.cells) // _ROW)

    @inline
    def expect(self, key: int) -> None:
        prefetch(self.cells, self.home(key))
        prefetch(self.cells, self.home(key) + _ROW + 1)

    @inline
    def cell_of(self, key: int) -> int:
        """The first cell of the key's row, or of the empty row where it would go."""
        cell = self.home(key)
        while self.cells[unsigned(cell)] != key and self.cells[unsigned(cell)] != 0:
            cell = cell + _ROW if cell + _ROW < len(self.cells) else 0
        return cell

    @inline
    def fading(self, age: int, rate: int) -> float:
        coarse = self.coarse_fadings[unsigned(min(age, HORIZON) >> _STEP_BITS), rate]
        fine = self.fine_fadings[unsigned(age & (1 << _STEP_BITS) - 1), rate]
        return choose(age < HORIZON, coarse * fine, 0.0)

    @inline
    def read(self, cell: int, now: int, values: Array) -> None:
        """Fill `values` with the row's, as they are `now`."""
        age, first = now - self.cells[unsigned(cell + _TIME)], 2 * cell + _FIRST_VALUE
        for at in range(VALUES):
            values[at] = 0.0
        if age < HORIZON:
            for at in range(VALUES):
                rate = SLOW if at == BEFORE_NOVEL else at % RATES
                value = self.floats[unsigned(first + at)] * self.fading(age, rate)
                values[at] = choose(value > _NEGLIGIBLE, value, 0.0)

    @inline
    def add_one(self, key: int, now: int, values: Array) -> int:
        """Count one more of an n-gram, whose `values` were just read. Returns its cell."""
        cell = self.cell_of(key)
        self.used[0] += self.cells[unsigned(cell + _KEY)] == 0
        self.cells[unsigned(cell + _KEY)], self.cells[unsigned(cell + _TIME)] = key, now
        for at in range(VALUES):
            self.floats[unsigned(2 * cell + _FIRST_VALUE + at)] = values[at] + (at < RATES)
        return cell

    @inline
    def note_successor(self, cell: int, is_new: bool, is_novel: bool) -> None:
        """Say what followed the n-gram that was counted one token ago."""
        first = 2 * cell + _FIRST_VALUE
        for rate in range(RATES):
            self.floats[unsigned(first + BEFORE_NEW + rate)] += is_new
        self.floats[unsigned(first + BEFORE_NOVEL)] += is_novel


@inline
def extended(context_key: int, word: int) -> int:
    """The key of an n-gram, from that of all but its last word."""
    mixed = multiply_low(context_key, _ODD) ^ word
    return multiply_low(multiply_low(mixed, _ODD) ^ multiply_high(mixed, _ODD), _ODD) | 1


@kernel
def _move_alive(old: RecentNgrams, new: RecentNgrams, now: int) -> None:
    for cell in range(0, len(old.cells), _ROW):
        if old.cells[cell + _TIME] > now - HORIZON:
            target = new.cell_of(old.cells[cell + _KEY])
            for at in range(_ROW):
                new.cells[target + at] = old.cells[cell + at]
