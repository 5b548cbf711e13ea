"""Held-out tokens, with all that the loss needs of the counts.

Tokens are sorted by their history, nearest word first, and cut into chunks. A group is the
tokens of one chunk that share a context. It has their n-grams exactly, and a weighted sample of
the context's other followers to stand for the rest.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from smoothgram.rows.index import ABSENT
from smoothgram.rows.search import follower_rows, history_lengths
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.files import FileName
from smoothgram.runtime.memory import Spool, forget_pages
from smoothgram.smoothing.learned.traits import FEATURES, OrderTraits
from smoothgram.text.framing import WORD_BITS

CHUNK = 128
_SAMPLE = 16  # followers for a group, and one more for each of its tokens
_TOKENS_A_PIECE = 256 * CHUNK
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

    def rest(self) -> None:
        """If the rows are in files, stop those that were read from counting as memory."""
        for column in (self.features, self.weights, self.groups):
            forget_pages(column)


class Piece(NamedTuple):
    """Some consecutive tokens at one order. Rows and groups are numbered within the piece."""

    order: int
    tokens: Array  # their numbers among all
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
        for back in range(min(order, len(tokens)) - 1, 0, -1)
    ]
    return places[np.lexsort([places, *history])]


def pieces_of(
    traits: OrderTraits, tokens: Array, contexts: Array, ngrams: Array
) -> Iterator[Piece]:
    """Each token has a number, and a row for its context and its n-gram, or ABSENT."""
    edges = np.flatnonzero(np.diff(tokens // _TOKENS_A_PIECE, prepend=-1, append=-1))
    for start, end in pairwise(edges.tolist()):
        yield _piece(traits, tokens[start:end], contexts[start:end], ngrams[start:end])


def _piece(traits: OrderTraits, tokens: Array, contexts: Array, ngrams: Array) -> Piece:
    keys, chunks = traits.counts.keys, tokens // CHUNK
    starts, ends = (keys.searchsorted(contexts + step << 32) for step in (0, 1))
    seen = np.flatnonzero(starts < ends)
    is_first = np.diff(chunks[seen] << 32 | contexts[seen], prepend=-1) != 0
    leaders, token_groups = seen[is_first], np.full(len(chunks), ABSENT)
    token_groups[seen] = np.cumsum(is_first) - 1
    sizes = np.bincount(token_groups[seen], minlength=len(leaders))
    hits = np.flatnonzero(ngrams >= 0)
    exact = token_groups[hits] << 32 | ngrams[hits]
    followers = _Followers(traits, contexts[leaders])
    drawn, stands_for = followers.sample(_SAMPLE + sizes, chunks[leaders])

    entries = _distinct(np.concatenate([exact, drawn]))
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
    return Piece(
        traits.order, tokens, traits.features(rows), weights, groups, token_groups, token_rows
    )


def _distinct(values: Array) -> Array:
    values.sort()
    return values[np.diff(values, prepend=-1) != 0]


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


def assemble(
    pieces: Iterable[Piece], tokens: int, orders: int, words: int, folder: FileName | None
) -> Examples:
    """`pieces` come by order and then by token. With a `folder`, the rows are kept in files."""
    dtypes = (np.int8, np.float32, np.int32)
    columns: list[Any] = [[] if folder is None else Spool(dtype, folder) for dtype in dtypes]
    token_groups, token_rows = np.full((2, orders, tokens), ABSENT, np.int32)
    group_counts, row_counts = np.zeros((2, orders, -(-tokens // CHUNK) + 1), np.int64)
    for piece in pieces:
        at, seen, chunks = piece.order - 1, piece.token_groups >= 0, piece.tokens // CHUNK
        group_chunks = np.zeros(piece.token_groups.max(initial=ABSENT) + 1, np.int64)
        group_chunks[piece.token_groups[seen]] = chunks[seen]
        groups = _within_chunks(group_chunks, group_counts[at])
        rows = _within_chunks(group_chunks[piece.groups], row_counts[at])
        token_groups[at, piece.tokens] = np.append(groups, ABSENT)[piece.token_groups]
        token_rows[at, piece.tokens] = np.append(rows, ABSENT)[piece.token_rows]
        for column, own in zip(
            columns, (piece.features, piece.weights, groups[piece.groups]), strict=True
        ):
            column.append(own.reshape(-1))
    features, weights, groups = (
        column.mapped() if folder else np.concatenate([np.zeros(0, dtype), *column])
        for column, dtype in zip(columns, dtypes, strict=True)
    )
    bounds = np.cumsum(row_counts).reshape(row_counts.shape) - row_counts
    features, weights = features.reshape(-1, FEATURES), weights.reshape(-1, 2)
    return Examples(features, weights, groups, bounds, token_groups, token_rows, 1 / words)


def _within_chunks(chunks: Array, counts: Array) -> Array:
    """Number items within their ascending `chunks`, going on from `counts`, and add them to it."""
    numbers = np.arange(len(chunks)) - chunks.searchsorted(chunks) + counts[chunks]
    counts += np.bincount(chunks, minlength=len(counts))
    return numbers.astype(np.int32)
