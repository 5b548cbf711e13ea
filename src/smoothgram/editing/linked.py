"""A model's rows with plain probabilities and both links: the form that editing works on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.columns import damaged_table
from smoothgram.backoff.listing import Level, Listing
from smoothgram.backoff.logarithm import powers_of_ten, store_log10
from smoothgram.rows.index import ABSENT, link_all_suffixes
from smoothgram.rows.keys import make_keys, new_positions, prefixes_of
from smoothgram.rows.sums import gather, sum_into
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.threads import run_all
from smoothgram.text.word_index import BEGIN, UNKNOWN

NO_ROOM = 1e-12  # the least share that a context counts as leaving
TINY = 1e-300  # keeps a divisor, or the argument of a logarithm, above 0
_ROUNDING = 1e-6  # how far sums of stored probabilities can be off
_LEAST_PASSED = 1e-9


class Order(NamedTuple):
    """Below order 1 stands a single empty context."""

    words: Array  # uint32
    prefixes: Array  # uint32 rows of the order below
    suffixes: Array  # likewise
    contexts: int  # how many rows that order has
    probabilities: Array  # float64; 0 for <s>, which is never predicted

    @classmethod
    def of(
        cls, keys: Sequence[Array], suffixes: Sequence[Array], at: int, probabilities: Array
    ) -> "Order":
        """Order `at + 1`, from every order's keys and suffix links."""
        if suffixes[at].min(initial=0) == ABSENT:
            raise damaged_table()
        words, prefixes = keys[at].astype(np.uint32), prefixes_of(keys[at]).astype(np.uint32)
        contexts = len(keys[at - 1]) if at else 1
        return cls(words, prefixes, suffixes[at].view(np.uint32), contexts, probabilities)

    def by_context(self, values: Array) -> Array:
        return sum_into(self.prefixes, values, self.contexts)

    def by_suffix(self, values: Array) -> Array:
        return sum_into(self.suffixes, values, self.contexts)

    def left_over(self, lower: "Order") -> tuple[Array, Array]:
        """For each context, what its followers leave: of its own mass, and of the lower order's."""
        own = 1 - self.by_context(self.probabilities)
        return own, 1 - self.by_context(gather(lower.probabilities, self.suffixes))


def link(
    listing: Listing, padding: int, threads: int, suffixes: Sequence[Array] | None = None
) -> list[Order]:
    """Here `<unk>` stands for the `padding` too; `Listing.with_padding` undoes that."""
    links = suffixes or link_all_suffixes(listing.keys, threads)

    def order(at: int) -> Order:
        own = Order.of(listing.keys, links, at, powers_of_ten(listing.levels[at].log10s))
        settle_special_words(own.probabilities, own.words, padding)
        return own

    return run_all(order, range(len(links)), threads)


def settle_special_words(probabilities: Array, words: Array, padding: int) -> None:
    """In place: nothing for `<s>`, and the padding's share to `<unk>`."""
    probabilities[words == BEGIN] = 0
    if padding:
        probabilities[words == UNKNOWN] *= 1 + padding


def backoff_weights(listing: Listing) -> list[Array]:
    """Float64, for each order but the top."""
    return [powers_of_ten(level.backoffs) for level in listing.levels if level.backoffs is not None]


def select(orders: Sequence[Order], keep: Sequence[Array]) -> list[Order]:
    """The rows of a mask for each order. Every unigram must be kept."""
    selected, moves = [orders[0]], None
    for order, mask in zip(orders[1:], keep[1:], strict=True):
        rows = np.flatnonzero(mask)
        prefixes, suffixes = order.prefixes[rows], order.suffixes[rows]
        if moves is not None:
            prefixes, suffixes = gather(moves, prefixes), gather(moves, suffixes)
        contexts, probabilities = len(selected[-1].words), order.probabilities[rows]
        selected.append(Order(order.words[rows], prefixes, suffixes, contexts, probabilities))
        moves = new_positions(mask).view(np.uint32)
    return selected


def normalised_listing(orders: Sequence[Order], threads: int) -> Listing:
    """With back-off weights that make each context sum to 1. Empty orders above 2 are dropped."""
    orders = list(orders)
    while len(orders) > 2 and not len(orders[-1].words):
        orders.pop()
    backoffs: list[Array | None] = []
    for at in range(1, len(orders)):
        own, lower = orders[at].left_over(orders[at - 1])
        # Followers that leave less than nothing, or leave it to no word, are scaled to take all.
        closed = (own < -_ROUNDING) | ((lower < _ROUNDING) & (own > _ROUNDING))
        if closed.any():
            scales = np.where(closed, 1 / np.maximum(1 - own, NO_ROOM), 1)
            scaled = orders[at].probabilities * gather(scales, orders[at].prefixes)
            orders[at] = orders[at]._replace(probabilities=scaled)
        # Rounding must not make unseen words impossible.
        passed = np.maximum(np.where(closed, 0, own), _LEAST_PASSED)
        backoffs.append(store_log10(passed / np.maximum(lower, _ROUNDING)))

    def level(at: int) -> Level:
        keys = make_keys(orders[at].prefixes, orders[at].words)
        return Level(keys, store_log10(orders[at].probabilities), [*backoffs, None][at])

    return Listing(run_all(level, range(len(orders)), threads))
