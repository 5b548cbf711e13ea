"""The unit of work above the unigrams, which is the same in memory and in shards.

Contexts form a tree in which "of the" is a child of "the", the context that it backs off to. A
subtree holds whole contexts with all their successors, so it can be smoothed alone, given a few
values from the order below it. Counts in memory are a single subtree, from order 2 up.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from smoothgram.counts.table import Counts, OrderCounts
from smoothgram.rows.keys import prefixes_of, words_of
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.threads import slices

T = TypeVar("T")


class Inherited(NamedTuple):
    """Named columns that a subtree gets from outside. Two sets are by the subtree's word ids."""

    # Of the n-gram, one order below the subtree's first, that ends in the word.
    lower: dict[str, Array]
    by_word: dict[str, Array]  # of the word itself, whatever its context
    shared: dict[str, Array]  # whole arrays, which every subtree gets as they are


class SubtreeOrder(NamedTuple):
    order: int
    rows: OrderCounts  # at the subtree's first order, a row's suffix link is its last word
    contexts: int  # how many the keys' prefixes range over


class Subtree(NamedTuple):
    orders: list[SubtreeOrder]  # ascending
    inherited: Inherited
    # For each order in turn, uint32 with a row for each context: its first word and its last.
    context_words: Iterator[Array]
    # If longer contexts lie in other subtrees, this one has a single order. The work on it then
    # puts here, with a value for each row, the columns that they inherit as `lower`.
    for_children: dict[str, Array] | None = None


class TokenRows(NamedTuple):
    """Where some held-out tokens fall in one order of a subtree."""

    numbers: Array  # ascending: which of all the tokens these are
    contexts: Array  # each one's context, or ABSENT
    ngrams: Array  # each one's row, or ABSENT


# Work on held-out tokens. It yields results by ascending key: (order, number of the first token).
Visitor: TypeAlias = Callable[[Subtree, Iterable[TokenRows]], Iterable[tuple[tuple[int, int], T]]]

# Each call gives all the bigrams, in batches of (first words, second words, counts).
Bigrams: TypeAlias = Callable[[], Iterable[tuple[Array, Array, Array]]]


def whole_tree(counts: Counts, inherited: Inherited) -> Subtree:
    """Every order above 1 of counts in memory, where an order's contexts are the rows below."""

    def context_words() -> Iterator[Array]:
        first = counts.orders[0].keys.astype(np.uint32)
        for order, rows in enumerate(counts.orders[:-1], 1):
            if order > 1:
                first = first.take(prefixes_of(rows.keys))
            yield np.column_stack([first, rows.keys.astype(np.uint32)])

    orders = [
        SubtreeOrder(order, rows, len(counts.orders[order - 2].keys))
        for order, rows in enumerate(counts.orders[1:], 2)
    ]
    return Subtree(orders, inherited, context_words())


def bigrams_of(counts: Counts) -> Iterator[tuple[Array, Array, Array]]:
    for rows in counts.orders[1:2]:
        for run in slices(len(rows.keys)):
            yield prefixes_of(rows.keys[run]), words_of(rows.keys[run]), rows.counts[run]
