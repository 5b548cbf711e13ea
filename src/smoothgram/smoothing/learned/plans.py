"""The plans that apply fitted networks."""

from functools import partial

import numpy as np

from smoothgram.rows.keys import words_of
from smoothgram.runtime.threads import slices
from smoothgram.smoothing.base import ContextRows, Plan, Split
from smoothgram.smoothing.learned.examples import TINY
from smoothgram.smoothing.learned.features import OrderFeatures
from smoothgram.smoothing.learned.network import Networks

_ROWS_A_RUN = 1 << 13  # their features stay in cache


def learned_plan(networks: Networks, traits: OrderFeatures) -> Plan:
    return Plan(partial(_split, networks, traits))


def _split(networks: Networks, traits: OrderFeatures, rows: ContextRows) -> Split:
    own = words_of(rows.keys) if rows.order == 1 else rows.first_row + np.arange(len(rows.keys))
    kept, passed = traits.kneser_ney(own)
    factors = np.empty((len(own), 2), np.float32)
    for run in slices(len(own), _ROWS_A_RUN):
        factors[run] = networks.factors(rows.order, traits.features(own[run]))
    scaled = kept * factors[:, 0]
    if rows.order == 1:  # see `loss.py`
        unscaling = rows.total(kept) / np.maximum(rows.total(scaled), TINY)
        return Split(scaled * unscaling, rows.total(passed))
    return Split(scaled, rows.total(passed * factors[:, 1]))
