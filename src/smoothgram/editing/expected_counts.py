"""How often each n-gram turns up in text that a model itself would write."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.editing.linked import Order
from smoothgram.rows.sums import gather
from smoothgram.runtime.arrays import Array
from smoothgram.text.word_index import BEGIN, END


def as_history(frequencies: Array, order: int) -> Array:
    """How often each row ends a history: `<s>` does as often as `</s>` is predicted."""
    if order > 1:
        return frequencies
    histories = frequencies.copy()
    histories[BEGIN], histories[END] = frequencies[END], 0
    return histories


def chain_rule(orders: Sequence[Order]) -> list[Array]:
    """Each row's share of all tokens, taking the lower orders for true marginals."""
    frequencies = [orders[0].probabilities]
    for below, order in enumerate(orders[1:], 1):
        frequencies.append(
            gather(as_history(frequencies[-1], below), order.prefixes) * order.probabilities
        )
    return frequencies


class ExpectedCounts(NamedTuple):
    """By order, for each row: how often a history ends in it, and how often it then comes next."""

    histories: list[Array]
    ngrams: list[Array]

    def select(self, keep: Sequence[Array]) -> "ExpectedCounts":
        return ExpectedCounts(
            *([own[mask] for own, mask in zip(side, keep, strict=False)] for side in self)
        )


def run_model(
    orders: Sequence[Order], backoffs: Sequence[Array], counts: Sequence[Array], tokens: int
) -> ExpectedCounts:
    """The traffic after the model has written some `tokens` on from every place in a counted text.

    Kneser-Ney's lower orders are no marginals, so the chain rule would misjudge it.
    """
    surpluses = [
        order.probabilities
        - gather(weights, order.prefixes) * gather(lower.probabilities, order.suffixes)
        for lower, order, weights in zip(orders, orders[1:], backoffs, strict=False)
    ]
    ngrams = list(counts)
    for _ in range(tokens):
        histories = [as_history(own, at + 1) for at, own in enumerate(ngrams[:-1])]
        ngrams = _one_token_on(orders, backoffs, surpluses, histories)
    return ExpectedCounts(histories, ngrams)


def _one_token_on(
    orders: Sequence[Order],
    backoffs: Sequence[Array],
    surpluses: list[Array],
    histories: list[Array],
) -> list[Array]:
    """Going down the orders, `held` is what a history's longer forms did not pass down to it, and
    `extra` is what a row's longer forms were given beyond backing off."""
    held: Array | float = 0.0
    extra: Array | float = 0.0
    ngrams = []
    for at in range(len(orders) - 1, 0, -1):
        order, arriving = orders[at], np.maximum(histories[at - 1] - held, 0)
        each = gather(arriving, order.prefixes)
        ngrams.append(np.maximum(each * order.probabilities + extra, 0))
        extra = order.by_suffix(each * surpluses[at - 1] + extra)
        held = orders[at - 1].by_suffix(histories[at - 1] - arriving * backoffs[at - 1])
    arriving = np.maximum(histories[0].sum() - held, 0)
    return [np.maximum(arriving * orders[0].probabilities + extra, 0), *reversed(ngrams)]
