"""The plans that apply fitted networks."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from smoothgram.rows.keys import words_of
from smoothgram.smoothing.base import Plan, Rows, Split
from smoothgram.smoothing.learned.network import Networks
from smoothgram.smoothing.learned.traits import OrderTraits


def learned_plans(networks: Networks, traits: Iterable[OrderTraits]) -> Iterator[Plan]:
    return (Plan(partial(_split, networks, own)) for own in traits)


def _split(networks: Networks, traits: OrderTraits, rows: Rows) -> Split:
    own = words_of(rows.keys) if rows.order == 1 else rows.first_row + np.arange(len(rows.keys))
    kept, passed = traits.kneser_ney(own)
    factors = networks.factors(rows.order, traits.features(own))
    scaled = kept * factors[:, 0]
    if rows.order == 1:  # see `loss.py`
        return Split(
            scaled * (rows.total(kept) / np.maximum(rows.total(scaled), 1e-30)), rows.total(passed)
        )
    return Split(scaled, rows.total(passed * factors[:, 1]))
