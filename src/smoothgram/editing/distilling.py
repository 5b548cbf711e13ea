"""Shrink a model to the n-grams that matter most, and fit those to the whole model's behaviour.

The small model is the one that best predicts the large one's own text (Suresh, Roark, Riley and
Schogol, "Approximating probabilistic models as weighted finite automata", 2021). So its lower
orders take over the traffic of the n-grams that were cut.
"""

from collections.abc import Sequence

import numpy as np

from smoothgram.editing.expected_counts import ExpectedCounts
from smoothgram.editing.linked import NO_ROOM, TINY, Order, select
from smoothgram.editing.ranking import keep_best
from smoothgram.lm.logarithm import natural_logs
from smoothgram.rows.sums import gather
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.messages import progress

_FAR_SHRINK, _NEAR_SHRINK = 0.3, 0.7  # the share of rows that a round keeps
_FAR = 8  # times the size that is wanted
_STEPS, _LAST_STEPS = 1, 8  # of refitting


def distil(
    orders: list[Order], traffic: ExpectedCounts, size: int, trust: Sequence[Array] = ()
) -> list[Order]:
    """At most `size` rows above order 1. Any `trust` scales each row's gain in choosing them."""
    with progress("Choosing n-grams") as advance:
        while (rows := sum(len(order.words) for order in orders[1:])) > size:
            shrink = _FAR_SHRINK if rows > _FAR * size else _NEAR_SHRINK
            gains = _gains(orders, traffic)
            if trust:
                gains = list(map(np.multiply, gains, trust[1:]))
            keep = keep_best(orders, gains, max(size, int(rows * shrink)))
            traffic = traffic.select(keep)
            trust = [scales[mask] for scales, mask in zip(trust, keep, strict=False)]
            orders = _refit(select(orders, keep), traffic, _STEPS)
            advance(1)
    return _refit(orders, traffic, _LAST_STEPS)


def _backed_off(order: Order, at: int, traffic: ExpectedCounts) -> Array:
    """For each context, how often the next word is none of its successors."""
    histories = traffic.histories[at - 1]
    return np.maximum(histories - order.by_context(traffic.ngrams[at]), NO_ROOM * histories)


def _gains(orders: Sequence[Order], traffic: ExpectedCounts) -> list[Array]:
    """For each row above order 1, the nats a token that cutting it alone would lose."""
    gains = []
    for at, order in enumerate(orders[1:], 1):
        own, others = traffic.ngrams[at], gather(_backed_off(order, at, traffic), order.prefixes)
        if at + 1 < len(orders):
            own = np.maximum(own - orders[at + 1].by_suffix(traffic.ngrams[at + 1]), 0)
        lower = gather(orders[at - 1].probabilities, order.suffixes)
        room = gather(np.maximum(1 - order.by_context(lower), NO_ROOM), order.prefixes)
        scale = (room + lower) / (own + others + TINY)
        gains.append(
            own * natural_logs((own * scale + TINY) / (lower + TINY))
            + others * natural_logs((others * scale + TINY) / room)
        )
    return gains


def _refit(orders: list[Order], traffic: ExpectedCounts, steps: int) -> list[Order]:
    """Each probability is how often its row is used, over how often it could have been.

    A longer context that backs off cannot use the rows that it has itself, and makes the others
    likelier by its room. That depends on the probabilities, hence the steps.
    """
    return [_refit_order(orders, at, traffic, steps) for at in range(len(orders))]


def _refit_order(orders: list[Order], at: int, traffic: ExpectedCounts, steps: int) -> Order:
    order, uses = orders[at], traffic.ngrams[at]
    backed_off = _backed_off(order, at, traffic) if at else np.zeros(1)
    if at + 1 == len(orders):
        return _reweighted(order, uses, backed_off)
    upper = orders[at + 1]
    uses = np.maximum(uses - upper.by_suffix(traffic.ngrams[at + 1]), NO_ROOM * uses)
    from_above = _backed_off(upper, at + 1, traffic)
    arrivals = order.by_context(uses) + backed_off
    direct = np.maximum(arrivals - order.by_suffix(from_above), 0)
    for _ in range(steps):
        room = 1 - upper.by_context(gather(order.probabilities, upper.suffixes))
        chances = from_above / np.maximum(room, NO_ROOM)
        everyone = direct + order.by_suffix(chances) + TINY
        each = gather(everyone, order.prefixes)
        barred = upper.by_suffix(gather(chances, upper.prefixes))
        weights = uses / np.maximum(each - barred, 1e-9 * each)
        order = _reweighted(order, weights, backed_off / everyone)
    return order


def _reweighted(order: Order, weights: Array, backoff_weights: Array) -> Order:
    """Probabilities in these proportions, with a trace of the old ones.

    The trace keeps every word possible, and keeps a context that the text never reaches as it is.
    """
    totals = order.by_context(weights) + backoff_weights
    trace = np.where(totals > 0, NO_ROOM * totals, 1)
    return order._replace(
        probabilities=weights + gather(trace, order.prefixes) * order.probabilities,
        backoff_mass=backoff_weights + trace * order.backoff_mass,
    ).normalised()
