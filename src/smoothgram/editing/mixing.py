"""Interpolate models into one back-off model.

Every n-gram of any model gets the weighted sum of all their probabilities for it, and the back-off
weights are then worked out afresh. A model gives probability zero to a word that only the others
know, so the mixture sums to 1. Models padded to one size have a share for such words already.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from smoothgram.backoff.listing import Listing
from smoothgram.backoff.logarithm import powers_of_ten
from smoothgram.backoff.plain import plain_listing
from smoothgram.backoff.table import Table
from smoothgram.editing.linked import (
    Order,
    normalised_listing,
    settle_special_words,
    with_backoff_mass,
)
from smoothgram.rows.index import link_all_suffixes
from smoothgram.rows.insertion import union
from smoothgram.rows.keys import make_keys, prefixes_of, words_of
from smoothgram.rows.sums import gather
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.text.collector import WordCollector
from smoothgram.text.vocabulary import DEFAULT_UNKNOWN, Vocabulary, arrange
from smoothgram.text.word_index import SPECIAL_WORDS, UNKNOWN

_MOST_STEPS = 500
_SETTLED = 1e-7  # no weight moves further in the last step


def mix_tables(tables: Sequence[Table], weights: Sequence[float], threads: int) -> Table:
    listings = [plain_listing(table, threads, "mixed") for table in tables]
    vocabulary, ids = joint_vocabulary([table.vocabulary for table in tables])
    keys, rows = _joint_rows(listings, ids, vocabulary.size)
    links = link_all_suffixes(keys, threads)
    orders = [Order.of(keys, links, at, np.zeros(len(own))) for at, own in enumerate(keys)]
    for table, listing, own_rows, weight in zip(tables, listings, rows, weights, strict=True):
        missing = listing.levels[0].log10s[UNKNOWN] if vocabulary.padded_size else -np.inf
        padding = (vocabulary if vocabulary.padded_size else table.vocabulary).padding
        part = _on_joint_rows(listing, own_rows, orders, missing, padding)
        for order, share in zip(orders, part, strict=True):
            order.probabilities[:] += weight * share.probabilities
            order.backoff_mass[:] += weight * share.backoff_mass
    return Table(vocabulary, normalised_listing(orders, threads).with_padding(vocabulary.padding))


def joint_vocabulary(vocabularies: Sequence[Vocabulary]) -> tuple[Vocabulary, list[Array]]:
    """Also each vocabulary's ids in it, which ascend, since all order their words alike."""
    unknown = next((own.unknown for own in vocabularies if own.is_open), DEFAULT_UNKNOWN)
    collector = WordCollector(unknown, [own.unknown for own in vocabularies])
    arrivals = [collector.ids(own.spans) for own in vocabularies]
    joint, ids = arrange(collector.words())
    each = [ids[own] for own in arrivals]
    if any((np.diff(own.astype(np.int64)) <= 0).any() for own in each):
        raise SmoothgramError(
            "one model's unknown word is an ordinary word of another; load them with the same --unk"
        )
    listed = tuple(any(own.listed[at] for own in vocabularies) for at in range(SPECIAL_WORDS))
    joint = replace(joint, listed=listed)  # type: ignore[arg-type]
    sizes = {own.padded_size for own in vocabularies}
    if len(sizes) == 1 and min(sizes) >= joint.predictable:
        joint = replace(joint, padded_size=min(sizes))
    return joint, each


def _joint_rows(
    listings: Sequence[Listing], ids: Sequence[Array], words: int
) -> tuple[list[Array], list[list[Array]]]:
    """The keys of every model's n-grams, and for each model and order, where its rows are."""
    keys, rows = [np.arange(words)], [[own] for own in ids]
    for at in range(1, max(len(listing.levels) for listing in listings)):
        joint, placed = np.zeros(0, np.int64), list[list[Array]]()
        for listing, own_ids, own_rows in zip(listings, ids, rows, strict=True):
            if at < len(listing.levels):
                own = listing.levels[at].keys
                moved = make_keys(own_rows[-1].take(prefixes_of(own)), own_ids.take(words_of(own)))
                joint, earlier, added = union(joint, moved)
                for other in placed:  # the union moved the rows of the models before
                    other[-1] = earlier.take(other[-1])
                own_rows.append(added)
                placed.append(own_rows)
        keys.append(joint)
    return keys, rows


def _on_joint_rows(
    listing: Listing, rows: list[Array], orders: list[Order], missing: float, padding: int
) -> list[Order]:
    """The same model, with a row for each of `orders`. A word that it lacks scores `missing`."""
    part, backoffs = [], []
    log10s = np.full(len(orders[0].words), missing, np.float32)
    for at, order in enumerate(orders):
        if at:
            log10_backoffs = np.zeros(order.contexts, np.float32)
            if at < len(listing.levels):
                log10_backoffs[rows[at - 1]] = listing.levels[at - 1].backoffs
            log10s = gather(log10s, order.suffixes) + gather(log10_backoffs, order.prefixes)
            backoffs.append(powers_of_ten(log10_backoffs))
        if at < len(listing.levels):
            log10s[rows[at]] = listing.levels[at].log10s
        part.append(order._replace(probabilities=powers_of_ten(log10s)))
        settle_special_words(part[-1].probabilities, order.words, padding)
    return with_backoff_mass(part, backoffs)


def best_weights(probabilities: Array) -> list[float]:
    """By expectation-maximisation. `probabilities` has a model a row, and a token a column."""
    probabilities = probabilities.compress(probabilities.any(axis=0), axis=1)
    if not probabilities.size:
        raise SmoothgramError("every token of the --valid text has probability zero")
    weights = np.full(len(probabilities), 1 / len(probabilities))
    for _ in range(_MOST_STEPS):
        mixed = np.einsum("m,mt->t", weights, probabilities)
        shares = weights * np.einsum("mt,t->m", probabilities, 1 / mixed)
        before, weights = weights, shares / shares.sum()
        if abs(weights - before).max() < _SETTLED:
            break
    # A model with no weight would make the words that only it knows impossible.
    return np.maximum(weights.round(6), 1e-6).tolist()
