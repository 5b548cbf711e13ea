"""Prune any model by relative entropy (Stolcke 1998), as SRILM's `-prune` does.

Unlike SRILM we keep the suffix of every n-gram that stays, since some decoders need it.
"""

import math
from collections.abc import Sequence

import numpy as np

from smoothgram.backoff.logarithm import natural_logs
from smoothgram.backoff.plain import plain_listing
from smoothgram.backoff.table import Table
from smoothgram.editing.linked import NO_ROOM, TINY, Order, link, normalised_listing, select
from smoothgram.editing.traffic import as_history, chain_rule
from smoothgram.formats.stored import StoredModel
from smoothgram.rows.sums import gather
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.threads import run_all, slices
from smoothgram.text.vocabulary import Vocabulary


def prune(
    model: StoredModel, size: int | None, threshold: float | None, threads: int
) -> StoredModel:
    if (size is None) == (threshold is None):
        raise SmoothgramError("pass either --size or --threshold")
    if threshold is not None and not 0 <= threshold < math.inf:
        raise SmoothgramError("--threshold is a small number from 0 up, such as 1e-7")
    vocabulary = model.table.vocabulary
    room = None if size is None else room_above_unigrams(size, vocabulary)
    orders = link(plain_listing(model.table, threads, "pruned"), vocabulary.padding, threads)
    frequencies = chain_rule(orders[:-1] or orders)
    losses = [
        _losses(orders[at], orders[at - 1], as_history(frequencies[at - 1], at), threads)
        for at in range(1, len(orders))
    ]
    if room is not None:
        keep = keep_best(orders, losses, room)
    else:
        _raise_to_dependants(orders, losses)
        least = math.log1p(threshold or 0)
        keep = [np.ones(vocabulary.size, bool), *(own >= least for own in losses)]
    listing = normalised_listing(select(orders, keep), threads).with_padding(vocabulary.padding)
    history = {name: value for name, value in model.history.items() if name == "smoothing"}
    history["pruned"] = {"size": size} if threshold is None else {"threshold": threshold}
    return StoredModel(Table(vocabulary, listing), model.recipe, history)


def room_above_unigrams(size: int, vocabulary: Vocabulary) -> int:
    """How many longer n-grams a file of `size` holds. The unigrams all stay, so they must fit."""
    words = vocabulary.size - (not vocabulary.is_open)
    if size < words:
        raise SmoothgramError(
            f"--size {size:,} cannot hold the {words:,} unigrams; raise it, or train with "
            "--max-vocab or --min-count"
        )
    return size - words


def _losses(order: Order, lower: Order, histories: Array, threads: int) -> Array:
    """For each row, the nats a token that removing it alone would cost."""
    left, room = (np.maximum(side, NO_ROOM) for side in (order.backoff_mass, order.room(lower)))
    losses = np.empty(len(order.words))

    def judge(rows: slice) -> None:
        own, contexts = order.probabilities[rows], order.prefixes[rows]
        below = gather(lower.probabilities, order.suffixes[rows])
        rest, own_room = gather(left, contexts), gather(room, contexts)
        new_backoff = (rest + own) / (own_room + below)
        change = own * natural_logs((own + TINY) / (below * new_backoff + TINY))
        change += rest * natural_logs(rest / (own_room * new_backoff))
        losses[rows] = np.maximum(gather(histories, contexts) * change, 0)

    run_all(judge, slices(len(losses), 1 << 15), threads)
    return losses


def _raise_to_dependants(orders: Sequence[Order], gains: list[Array]) -> None:
    """Make each row count as at least as good as any that has it for a prefix or a suffix."""
    for at in range(len(gains) - 1, 0, -1):
        for links in (orders[at + 1].prefixes, orders[at + 1].suffixes):
            np.maximum.at(gains[at - 1], links, gains[at])


def keep_best(orders: Sequence[Order], gains: list[Array], size: int) -> list[Array]:
    """Masks of every unigram and the `size` best other rows, whose `gains` start at order 2."""
    _raise_to_dependants(orders, gains)
    joined = np.concatenate([np.zeros(0), *gains])
    size = min(size, len(joined))
    least = np.partition(joined, -size)[-size] if size else np.inf
    keep = joined > least
    # Ties go to the lower orders, which the others need.
    keep[np.flatnonzero(joined == least)[: size - int(keep.sum())]] = True
    edges = np.cumsum([len(own) for own in gains], dtype=int)
    return [np.ones(len(orders[0].words), bool), *np.split(keep, edges)[:-1]]
