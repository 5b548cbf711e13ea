"""Held-out tokens, with all that the loss needs of the counts.

Tokens are sorted by their history, nearest word first, and cut into chunks. A group is the
tokens of one chunk that share a context. It has their n-grams exactly, and a weighted sample of
the context's other followers to stand for the rest.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.rows.index import ABSENT
from smoothgram.rows.search import follower_rows, history_lengths, rows_ending_at
from smoothgram.runtime.arrays import Array
from smoothgram.smoothing.learned.traits import OrderTraits
from smoothgram.text.framing import WORD_BITS

CHUNK = 128
_SAMPLE = 16  # followers for a group, and one more for each of its tokens
_UNIT = 1 << 30  # the whole of a context's kept weight, or of its passed, in sampling


class Examples(NamedTuple):
    """Rows and groups are numbered within their chunk and order."""

    features: Array  # int8, a row for each n-gram
    weights: Array  # float32: what it keeps and passes under Kneser-Ney, for all it stands for
    groups: Array  # int32: its group
    bounds: Array  # int64, by order and chunk: where the rows start; and lastly, where they end
    token_groups: Array  # int32, by order and token; ABSENT if the context was not seen
    token_rows: Array  # likewise, if the n-gram was not
    floor: float  # the probability below the unigrams

    @property
    def chunks(self) -> int:
        return self.bounds.shape[1] - 1


class OrderExamples(NamedTuple):
    """One order, with rows and groups numbered throughout."""

    features: Array
    weights: Array
    groups: Array
    token_groups: Array
    token_rows: Array


def sorted_places(tokens: Array, places: Array, order: int) -> Array:
    """`places` among `tokens`, in the order of the chunks."""
    words, lengths = tokens & np.uint32(WORD_BITS), history_lengths(tokens)
    history = [
        np.where(lengths[places] >= back, words[places - back].astype(np.int64), -1)
        for back in range(min(order, 6, len(tokens)) - 1, 0, -1)
    ]
    return places[np.lexsort([places, *history])]


def examples_of(
    traits: Iterable[OrderTraits], keys: Sequence[Array], tokens: Array, places: Array, words: int
) -> Examples:
    chunks = np.arange(len(places)) // CHUNK
    found = rows_ending_at(keys, tokens)
    orders = [
        order_examples(own, chunks, contexts[places], ngrams[places])
        for own, (contexts, ngrams) in zip(traits, found, strict=True)
    ]
    return assemble(orders, words)


def order_examples(
    traits: OrderTraits, chunks: Array, contexts: Array, ngrams: Array
) -> OrderExamples:
    """Each token has a chunk, and a row for its context and its n-gram, or ABSENT."""
    keys = traits.counts.keys
    starts, ends = (keys.searchsorted(contexts + step << 32) for step in (0, 1))
    seen = np.flatnonzero(starts < ends)
    _, leaders, owners, sizes = np.unique(
        chunks[seen] << 32 | contexts[seen],
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    token_groups = np.full(len(chunks), ABSENT)
    token_groups[seen] = owners
    hits = np.flatnonzero(ngrams >= 0)
    exact = token_groups[hits] << 32 | ngrams[hits]
    leaders = seen[leaders]
    followers = _Followers(traits, contexts[leaders])
    drawn, stands_for = followers.sample(_SAMPLE + sizes, chunks[leaders])

    entries = np.union1d(exact, drawn)
    groups, rows = entries >> 32, entries & 0xFFFFFFFF
    token_rows = np.full(len(chunks), ABSENT)
    token_rows[hits] = entries.searchsorted(exact)
    shares = np.zeros(len(entries))
    np.add.at(shares, entries.searchsorted(drawn), stands_for)
    is_exact = np.zeros(len(entries), bool)
    is_exact[token_rows[hits]] = True
    weights = np.empty((len(entries), 2), np.float32)
    for column, (own, total) in enumerate(
        zip(traits.kneser_ney(rows), followers.totals, strict=True)
    ):
        # Scale the sample so that, under Kneser-Ney, it has just the weight of the rest.
        sampled = np.where(is_exact, 0, own * shares)
        rest = np.maximum(total - np.bincount(groups, own * is_exact, len(total)), 0)
        scale = rest / np.maximum(np.bincount(groups, sampled, len(total)), 1e-30)
        weights[:, column] = np.where(is_exact, own, sampled * scale[groups])
    if traits.order == 1:  # see `loss.py`
        weights[:, 1] = (
            weights[:, 0] * (followers.totals[1] / np.maximum(followers.totals[0], 1e-30))[groups]
        )
    return OrderExamples(traits.features(rows), weights, groups, token_groups, token_rows)


class _Followers:
    """The followers of each group's context, to be drawn by their share of both its weights."""

    def __init__(self, traits: OrderTraits, contexts: Array) -> None:
        distinct, which = np.unique(contexts, return_inverse=True)
        self._rows, owners = follower_rows(traits.counts.keys, distinct)
        weights = traits.kneser_ney(self._rows)
        totals = [np.bincount(owners, own, len(distinct)) for own in weights]
        shares = sum(
            own / np.maximum(total, 1e-30)[owners]
            for own, total in zip(weights, totals, strict=True)
        )
        # Whole numbers, so that a context's draws do not depend on the contexts before it.
        self._importance = 1 + np.asarray(shares * _UNIT, np.int64)
        self._running = np.concatenate([[0], np.cumsum(self._importance)])
        edges = owners.searchsorted(np.arange(len(distinct) + 1))
        self._starts, self._ends = edges[which], edges[which + 1]
        self.totals = [total[which] for total in totals]

    def sample(self, sizes: Array, chunks: Array) -> tuple[Array, Array]:
        """`group << 32 | row` for each draw, and in proportion how many rows it stands for."""
        is_whole = self._ends - self._starts <= sizes
        sizes = np.minimum(sizes, self._ends - self._starts)
        groups = np.repeat(np.arange(len(sizes)), sizes)
        turns = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        places, stands_for = self._starts[groups] + turns, np.ones(len(groups))
        drawn = np.flatnonzero(~is_whole[groups])
        own = groups[drawn]
        low, high = self._running[self._starts[own]], self._running[self._ends[own]]
        shares = (turns[drawn] + (0.5 + chunks[own] * 0.6180339887) % 1) / sizes[own]
        points = np.minimum(low + (shares * (high - low)).astype(np.int64), high - 1)
        places[drawn] = self._running.searchsorted(points, "right") - 1
        stands_for[drawn] = _UNIT / self._importance[places[drawn]]
        return groups << 32 | self._rows[places], stands_for


def assemble(orders: Sequence[OrderExamples], words: int) -> Examples:
    tokens = len(orders[0].token_groups)
    chunks = np.arange(tokens) // CHUNK
    bounds, groups, token_groups, token_rows, rows_before = [], [], [], [], 0
    for own in orders:
        seen = own.token_groups >= 0
        group_chunks = np.zeros(own.token_groups.max(initial=ABSENT) + 1, np.int64)
        group_chunks[own.token_groups[seen]] = chunks[seen]
        first_groups = group_chunks.searchsorted(np.arange(-(-tokens // CHUNK) + 1))
        first_rows = own.groups.searchsorted(first_groups)
        groups.append(own.groups - first_groups[group_chunks[own.groups]])
        token_groups.append(np.where(seen, own.token_groups - first_groups[chunks], ABSENT))
        token_rows.append(
            np.where(own.token_rows >= 0, own.token_rows - first_rows[chunks], ABSENT)
        )
        bounds.append(rows_before + first_rows)
        rows_before += len(own.groups)
    return Examples(
        np.concatenate([own.features for own in orders]),
        np.concatenate([own.weights for own in orders]),
        np.concatenate(groups).astype(np.int32),
        np.array(bounds),
        np.array(token_groups, np.int32),
        np.array(token_rows, np.int32),
        1 / words,
    )
