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

MIN_MASS = 1e-12  # a floor on back-off mass, for ranking n-grams
TINY = 1e-300  # keeps a divisor, or the argument of a logarithm, above 0


class Order(NamedTuple):
    """One order's rows, sorted by key. Order 1 has a single context, the empty one."""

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

    def lower_mass(self, lower: "Order") -> Array:
        """For each context h, the sum of p(w|h') over the words w that are not successors of h.

        h' is h without its first word, and backoff(h) = backoff_mass(h) / lower_mass(h). The sum is
        the back-off mass of h', plus its successors that h lacks. `listed` and `shared` add in the
        same order, so they cancel exactly where h lacks none.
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
    """`<unk>` takes the mass of the `padding` words too, until `Listing.with_padding`."""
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
        done.append(order._replace(backoff_mass=weights * order.lower_mass(done[-1])))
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
    """Keep all unigrams, and the rows in each order's mask. The rest become back-off mass."""
    selected, new_rows = [orders[0]], None
    for order, mask, contexts in zip(orders[1:], keep[1:], keep, strict=False):
        rows = np.flatnonzero(mask)
        prefixes, suffixes = order.prefixes[rows], order.suffixes[rows]
        if new_rows is not None:
            prefixes, suffixes = gather(new_rows, prefixes), gather(new_rows, suffixes)
        mass = (order.backoff_mass + order.by_context(order.probabilities * ~mask))[contexts]
        selected.append(
            Order(order.words[rows], prefixes, suffixes, order.probabilities[rows], mass)
        )
        new_rows = new_positions(mask).view(np.uint32)
    return selected


def normalised_listing(orders: Sequence[Order], threads: int) -> Listing:
    """With each context scaled to sum to 1. Empty orders above 2 are dropped."""
    orders = list(orders)
    while len(orders) > 2 and not len(orders[-1].words):
        orders.pop()
    orders[0] = orders[0].normalised()
    backoffs: list[Array | None] = []
    for at in range(1, len(orders)):
        lower_mass = orders[at].lower_mass(orders[at - 1])
        can_back_off = lower_mass > 0  # otherwise every word is a successor, and any weight serves
        mass = orders[at].backoff_mass * can_back_off
        orders[at] = orders[at]._replace(backoff_mass=mass).normalised()
        weights = np.divide(
            orders[at].backoff_mass, lower_mass, out=np.ones(len(lower_mass)), where=can_back_off
        )
        backoffs.append(store_log10(weights))

    def level(at: int) -> Level:
        keys = make_keys(orders[at].prefixes, orders[at].words)
        return Level(keys, store_log10(orders[at].probabilities), [*backoffs, None][at])

    return Listing(run_all(level, range(len(orders)), threads))
