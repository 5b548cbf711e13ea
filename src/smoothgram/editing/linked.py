"""A model's rows with plain probabilities and both links: the form that editing works on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.columns import damaged_table
from smoothgram.backoff.listing import Level, Listing
from smoothgram.lm.logarithm import powers_of_ten, store_log10
from smoothgram.rows.index import ABSENT, link_all_suffixes
from smoothgram.rows.keys import make_keys, new_positions, prefixes_of
from smoothgram.rows.sums import gather, sum_into
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.threads import run_all
from smoothgram.text.word_index import BEGIN, UNKNOWN

NO_ROOM = 1e-12  # the least share that a context counts as leaving, where n-grams are ranked
TINY = 1e-300  # keeps a divisor, or the argument of a logarithm, above 0


class Order(NamedTuple):
    """Below order 1 stands a single empty context."""

    words: Array  # uint32
    prefixes: Array  # uint32 rows of the order below
    suffixes: Array  # likewise
    probabilities: Array  # float64; 0 for <s>, which is never predicted
    # For each context, the probability of all the words that are not its successors. It is carried
    # along, since 1 less the successors' sum is only rounding error once they take nearly all.
    backoff_mass: Array

    @classmethod
    def of(
        cls, keys: Sequence[Array], suffixes: Sequence[Array], at: int, probabilities: Array
    ) -> "Order":
        """Order `at + 1`, from every order's keys and suffix links, with no back-off mass yet."""
        if suffixes[at].min(initial=0) == ABSENT:
            raise damaged_table()
        words, prefixes = keys[at].astype(np.uint32), prefixes_of(keys[at]).astype(np.uint32)
        backoff_mass = np.zeros(len(keys[at - 1]) if at else 1)
        return cls(words, prefixes, suffixes[at].view(np.uint32), probabilities, backoff_mass)

    @property
    def contexts(self) -> int:
        """How many rows the order below has."""
        return len(self.backoff_mass)

    def by_context(self, values: Array) -> Array:
        return sum_into(self.prefixes, values, self.contexts)

    def by_suffix(self, values: Array) -> Array:
        return sum_into(self.suffixes, values, self.contexts)

    def room(self, lower: "Order") -> Array:
        """For each context, what the shorter context gives to words that are not its successors.

        That is the shorter one's back-off mass, plus its successors that the longer one lacks. The
        two sums add in the same order, so they cancel exactly where it lacks none.
        """
        listed = gather(lower.by_context(lower.probabilities), lower.suffixes)
        shared = self.by_context(gather(lower.probabilities, self.suffixes))
        return np.maximum(listed - shared, 0) + gather(lower.backoff_mass, lower.suffixes)

    def normalised(self) -> "Order":
        """Each context scaled to sum to 1. One with no mass at all backs off."""
        totals = self.by_context(self.probabilities) + self.backoff_mass
        is_empty = totals == 0
        totals[is_empty] = 1
        return self._replace(
            probabilities=self.probabilities / gather(totals, self.prefixes),
            backoff_mass=self.backoff_mass / totals + is_empty,
        )


def link(
    listing: Listing, padding: int, threads: int, suffixes: Sequence[Array] | None = None
) -> list[Order]:
    """Here `<unk>` stands for the `padding` too; `Listing.with_padding` undoes that."""
    links = suffixes or link_all_suffixes(listing.keys, threads)

    def order(at: int) -> Order:
        probabilities = powers_of_ten(listing.levels[at].log10s)
        linked = Order.of(listing.keys, links, at, probabilities)
        settle_special_words(probabilities, linked.words, padding)
        return linked

    return with_backoff_mass(run_all(order, range(len(links)), threads), backoff_weights(listing))


def with_backoff_mass(orders: Sequence[Order], backoffs: Sequence[Array]) -> list[Order]:
    """The mass that these back-off weights give. They are float64, for each order but the top."""
    done = [orders[0]]
    for order, weights in zip(orders[1:], backoffs, strict=True):
        done.append(order._replace(backoff_mass=weights * order.room(done[-1])))
    return done


def settle_special_words(probabilities: Array, words: Array, padding: int) -> None:
    """In place: nothing for `<s>`, and the padding's share to `<unk>`."""
    probabilities[words == BEGIN] = 0
    if padding:
        probabilities[words == UNKNOWN] *= 1 + padding


def backoff_weights(listing: Listing) -> list[Array]:
    """Float64, for each order but the top."""
    return [powers_of_ten(level.backoffs) for level in listing.levels if level.backoffs is not None]


def select(orders: Sequence[Order], keep: Sequence[Array]) -> list[Order]:
    """The rows of a mask for each order, with every unigram. The rest join the back-off mass."""
    selected, moves = [orders[0]], None
    for order, mask, contexts in zip(orders[1:], keep[1:], keep, strict=False):
        rows = np.flatnonzero(mask)
        prefixes, suffixes = order.prefixes[rows], order.suffixes[rows]
        if moves is not None:
            prefixes, suffixes = gather(moves, prefixes), gather(moves, suffixes)
        mass = (order.backoff_mass + order.by_context(order.probabilities * ~mask))[contexts]
        selected.append(
            Order(order.words[rows], prefixes, suffixes, order.probabilities[rows], mass)
        )
        moves = new_positions(mask).view(np.uint32)
    return selected


def normalised_listing(orders: Sequence[Order], threads: int) -> Listing:
    """With each context scaled to sum to 1. Empty orders above 2 are dropped."""
    orders = list(orders)
    while len(orders) > 2 and not len(orders[-1].words):
        orders.pop()
    orders[0] = orders[0].normalised()
    backoffs: list[Array | None] = []
    for at in range(1, len(orders)):
        room = orders[at].room(orders[at - 1])
        has_room = room > 0  # or else no word can take the back-off mass, and any weight serves
        mass = orders[at].backoff_mass * has_room
        orders[at] = orders[at]._replace(backoff_mass=mass).normalised()
        weights = np.divide(orders[at].backoff_mass, room, out=np.ones(len(room)), where=has_room)
        backoffs.append(store_log10(weights))

    def level(at: int) -> Level:
        keys = make_keys(orders[at].prefixes, orders[at].words)
        return Level(keys, store_log10(orders[at].probabilities), [*backoffs, None][at])

    return Listing(run_all(level, range(len(orders)), threads))
