"""A model's rows with plain probabilities and both links: the form that editing works on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.columns import damaged_table
from smoothgram.backoff.listing import Level, Listing
from smoothgram.backoff.logarithm import powers_of_ten, store_log10
from smoothgram.rows.index import ABSENT, link_all_suffixes
from smoothgram.rows.keys import make_keys, new_positions
from smoothgram.rows.sums import gather, sum_into
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.threads import run_all
from smoothgram.text.word_index import BEGIN, UNKNOWN

NO_ROOM = 1e-12
_ROUNDING = 1e-6  # how far sums of stored probabilities can be off
_LEAST_PASSED = 1e-9


class Order(NamedTuple):
    """Below order 1 stands a single empty context."""

    words: Array  # uint32
    prefixes: Array  # uint32 rows of the order below
    suffixes: Array
    contexts: int  # how many rows that order has
    probabilities: Array  # float64; 0 for <s>, which is never predicted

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
    if any(own.min(initial=0) == ABSENT for own in links):
        raise damaged_table()

    def order(at: int) -> Order:
        keys, log10s, _ = listing.levels[at]
        words, probabilities = keys.astype(np.uint32), powers_of_ten(log10s)
        probabilities[words == BEGIN] = 0
        if padding:
            probabilities[words == UNKNOWN] *= 1 + padding
        contexts = listing.sizes[at - 1] if at else 1
        prefixes = (keys >> 32).astype(np.uint32)
        return Order(words, prefixes, links[at].view(np.uint32), contexts, probabilities)

    return run_all(order, range(len(links)), threads)


def backoff_weights(listing: Listing) -> list[Array]:
    """Float64, for each order but the top."""
    return [powers_of_ten(level.backoffs) for level in listing.levels if level.backoffs is not None]


def select(orders: Sequence[Order], keep: Sequence[Array]) -> list[Order]:
    """The rows of a mask for each order. Every unigram must be kept."""
    selected, moves = [orders[0]], None
    for order, mask in zip(orders[1:], keep[1:], strict=True):
        rows = np.flatnonzero(mask)
        links = [order.prefixes[rows], order.suffixes[rows]]
        if moves is not None:
            links = [gather(moves, own).view(np.uint32) for own in links]
        contexts, moves = len(selected[-1].words), new_positions(mask)
        selected.append(
            Order(order.words[rows], links[0], links[1], contexts, order.probabilities[rows])
        )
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
