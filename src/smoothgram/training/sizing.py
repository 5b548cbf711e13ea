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

# Methods that go by counts alone overrate the longer singletons that look most telling.
_TRUST_IN_SINGLETONS = 0.1


def without_echoes(counts: Counts) -> Counts:
    """Count an n-gram once for each short passage, since repeats there do not earn it a place."""
    orders = [
        rows
        if rows.document_frequencies is None
        else replace(rows, adjusted=np.minimum(rows.adjusted, rows.document_frequencies[0]))
        for rows in counts.orders[1:]
    ]
    return replace(counts, orders=[counts.orders[0], *orders])


def shrink(model: Model, counts: Counts, size: int, threads: int) -> Model:
    """`model` must have a row for each of `counts`."""
    table = model.stored.table
    room = room_above_unigrams(size, table.vocabulary)
    if sum(table.ngrams[1:]) <= room:
        return model
    listing = plain_listing(table, threads, "cut to a size")
    padding = table.vocabulary.padding
    orders = link(listing, padding, threads, [rows.suffixes for rows in counts.orders])
    raw = [rows.counts.astype(float) for rows in counts.orders]
    traffic = run_model(orders, backoff_weights(listing), raw, counts.order + 1)
    is_learned = "held_out_gain" in model.stored.metadata
    trust = [
        np.where((own == 1) & (order > 2 and not is_learned), np.float32(_TRUST_IN_SINGLETONS), 1)
        for order, own in enumerate(raw, 1)
    ]
    small = normalised_listing(distil(orders, traffic, room, trust), threads)
    metadata = {**model.stored.metadata, "size": size}
    metadata["parameters"] = metadata["parameters"][: len(small.levels)]
    table = Table(table.vocabulary, small.with_padding(padding))
    return Model(replace(model.stored, lm=table, metadata=metadata))
