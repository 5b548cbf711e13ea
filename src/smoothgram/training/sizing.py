"""Training to a size: train the whole model, and distil it."""

from dataclasses import replace

import numpy as np

from smoothgram.backoff.plain import plain_listing
from smoothgram.backoff.table import Table
from smoothgram.counts.table import Counts
from smoothgram.editing.distilling import distil
from smoothgram.editing.expected_counts import run_model
from smoothgram.editing.linked import backoff_weights, link, normalised_listing
from smoothgram.editing.pruning import room_above_unigrams
from smoothgram.model import Model


def shrink(model: Model, counts: Counts, size: int, singleton_trust: float, threads: int) -> Model:
    """`model` must have a row for each of `counts`."""
    table = model.stored.table
    room = room_above_unigrams(size, table.vocabulary)
    if sum(table.ngrams[1:]) <= room:
        return model
    listing = plain_listing(table, threads, "cut to a size")
    padding = table.vocabulary.padding
    orders = link(listing, padding, threads, [rows.suffixes for rows in counts.orders])
    raw = [rows.counts.astype(float) for rows in counts.orders]
    expected_counts = run_model(orders, backoff_weights(listing), raw, counts.order + 1)
    trust = [
        np.where((order_counts == 1) & (order > 2), np.float32(singleton_trust), 1)
        for order, order_counts in enumerate(raw, 1)
    ]
    small = normalised_listing(distil(orders, expected_counts, room, trust), threads)
    metadata = {**model.stored.metadata, "size": size}
    metadata["parameters"] = metadata["parameters"][: len(small.levels)]
    table = Table(table.vocabulary, small.with_padding(padding))
    return Model(replace(model.stored, lm=table, metadata=metadata))
