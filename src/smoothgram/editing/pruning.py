"""Prune any model, given nothing but the model.

Relative entropy pruning (Stolcke 1998) takes the lower orders for marginals of the higher ones.
Kneser-Ney's are not (Chelba, Brants, Neveitt and Xu 2010), so a model like that is distilled.
Unlike SRILM we keep the suffix of every n-gram that stays, since some decoders need it.
"""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np

from smoothgram.backoff.plain import plain_listing
from smoothgram.backoff.table import Table
from smoothgram.editing.distilling import distil
from smoothgram.editing.expected_counts import ExpectedCounts, as_history, chain_rule, run_model
from smoothgram.editing.linked import (
    NO_ROOM,
    TINY,
    Order,
    backoff_weights,
    link,
    normalised_listing,
    select,
)
from smoothgram.editing.ranking import keep_above, keep_best
from smoothgram.formats.stored import StoredModel
from smoothgram.lm.logarithm import natural_logs
from smoothgram.rows.sums import gather
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.threads import run_all, slices
from smoothgram.text.vocabulary import Vocabulary

# Nats between the words that a model writes and its unigrams. Kneser-Ney has from 0.06 on a few
# pages to 0.3 on a million words. Katz, Witten-Bell and absolute discounting have less.
_MOST_DIVERGENCE = 0.05
_TOKENS_TO_JUDGE = 4  # that a model writes before that divergence is taken
_TOKENS_TO_SETTLE = 4  # further ones, besides one for each order


def prune(
    model: StoredModel,
    size: int | None,
    threshold: float | None,
    threads: int,
    refit: bool | None = None,
) -> StoredModel:
    if (size is None) == (threshold is None):
        raise SmoothgramError("pass either --size or --threshold")
    if threshold is not None:
        if not (isinstance(threshold, Real) and 0 <= threshold < math.inf):
            raise SmoothgramError("--threshold is a small number from 0 up, such as 1e-7")
        threshold = float(threshold)
    table, vocabulary = model.table, model.table.vocabulary
    room = None if size is None else room_above_unigrams(size, vocabulary)
    listing = plain_listing(table, threads, "pruned")
    orders = link(listing, vocabulary.padding, threads)
    keep = None
    if room is None:
        keep = keep_above(orders, _all_losses(orders, threads), math.log1p(threshold or 0))
        room = sum(int(mask.sum()) for mask in keep[1:])
    if room < sum(listing.sizes[1:]):
        if traffic := _traffic_to_refit(orders, backoff_weights(listing), refit):
            small = distil(orders, traffic, room)
        else:
            small = select(orders, keep or keep_best(orders, _all_losses(orders, threads), room))
        listing = normalised_listing(small, threads).with_padding(vocabulary.padding)
        table = Table(vocabulary, listing)
    history = {name: value for name, value in model.metadata.items() if name == "smoothing"}
    history["pruned"] = {"size": size} if threshold is None else {"threshold": threshold}
    return StoredModel(table, model.recipe, history)


def room_above_unigrams(size: int, vocabulary: Vocabulary) -> int:
    """How many longer n-grams a file of `size` holds. The unigrams all stay, so they must fit."""
    words = vocabulary.size - (not vocabulary.is_open)
    if size < words:
        raise SmoothgramError(
            f"--size {size:,} cannot hold the {words:,} unigrams; raise it, or train with "
            "--max-vocab or --min-count"
        )
    return size - words


def _traffic_to_refit(
    orders: Sequence[Order], backoffs: Sequence[Array], refit: bool | None
) -> ExpectedCounts | None:
    """The expected counts in the model's text, or None if its probabilities are to stay."""
    if refit is not None and not refit:
        return None
    traffic = run_model(orders, backoffs, chain_rule(orders), _TOKENS_TO_JUDGE)
    if not refit and not _is_too_flat(orders[0].probabilities, traffic.ngrams[0]):
        return None
    return run_model(orders, backoffs, traffic.ngrams, len(orders) + _TOKENS_TO_SETTLE)


def _is_too_flat(unigrams: Array, word_counts: Array) -> bool:
    """Whether the unigrams are far from the words' frequencies, and have the higher entropy."""
    stated, actual = (values / (values.sum() + TINY) + TINY for values in (unigrams, word_counts))
    log_stated, log_actual = natural_logs(stated), natural_logs(actual)
    divergence = (actual * (log_actual - log_stated)).sum()
    is_flatter = (stated * log_stated).sum() < (actual * log_actual).sum()
    return bool(is_flatter and divergence > _MOST_DIVERGENCE)


def _all_losses(orders: Sequence[Order], threads: int) -> list[Array]:
    frequencies = chain_rule(orders[:-1] or orders)
    return [
        _losses(orders[at], orders[at - 1], as_history(frequencies[at - 1], at), threads)
        for at in range(1, len(orders))
    ]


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
