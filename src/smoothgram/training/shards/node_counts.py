"""Count one shard's windows, or finish a heavy hitter's counts."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from smoothgram.counts.statistics import counts_of_counts_in
from smoothgram.counts.table import OrderCounts
from smoothgram.counts.window_counter import WindowCounter
from smoothgram.jit.intrinsics import count_ones, trailing_zeros
from smoothgram.jit.kernel import kernel
from smoothgram.rows.keys import make_keys, new_positions, prefixes_of, words_of
from smoothgram.rows.sums import sum_into
from smoothgram.rows.union import union
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.text.word_index import BEGIN, SPECIAL_WORDS
from smoothgram.training.shards import workspace
from smoothgram.training.shards.partitioning import HeavyHitterCounts
from smoothgram.training.shards.tree import Job, Node
from smoothgram.training.shards.windows import StoredWindows


class ShardOrder(NamedTuple):
    """A row's prefix is one of the order's contexts. At the first order its suffix is a word."""

    rows: OrderCounts
    # Sorted int64: `first word << 32 | index of the rest among the contexts one order down`.
    # At the node's first order the rest is the parent's context, with the index 0.
    contexts: Array
    occurrences: Array  # of each context, followed by a word or not


class Shard(NamedTuple):
    """Ids are places in `words`, so that no array is as long as the whole vocabulary."""

    words: Array  # ascending
    orders: list[ShardOrder]  # from the node's first order


class CountedNode(NamedTuple):
    path: Path  # of its `Shard`
    counts_of_counts: list[tuple[Counter[int], Counter[int]]]  # raw and adjusted, by order
    # For the parent's adjusted counts: each of its successors, and how many distinct words of
    # this node precede that n-gram.
    extensions: Path
    bigrams: Path | None  # if the smoother needs them: first words, second words and counts


def count_shard(job: Job, node: Node) -> CountedNode:
    """Every order is counted, but those below the node's first belong to its ancestors."""
    cells = StoredWindows(node.windows).whole(job)
    extra = np.ascontiguousarray(cells[:, job.order :]).reshape(-1)
    positions, weights = (None, extra) if job.is_weighted else (extra.view(np.int64), None)
    cells = np.ascontiguousarray(cells[:, : job.order])
    words = _to_local_ids(cells.reshape(-1), job.words)
    # A context at the end of the text has no successor, but pruning needs its full count. So a
    # gap in the last column is counted as the word `no_word`, whose rows are dropped below. In
    # the other columns it becomes `no_word + 1`, the counter's gap, which no n-gram crosses.
    no_word = len(words)
    cells[:, :-1][cells[:, :-1] == no_word] = no_word + 1
    counter = WindowCounter(cells.reshape(-1), no_word + 1, 1, job.order, positions, weights)
    orders, contexts = [], np.zeros(0, np.int64)
    new_links = None  # maps suffix links to the order below as it is stored, if they differ
    for order, rows in enumerate(counter.orders(job.order, job.needs.document_frequencies), 1):
        last = rows.keys.astype(np.uint32)
        if order == node.first_order - 1:
            follows = (last != no_word) & (rows.adjusted > 0)
            extensions = words[last[follows]], rows.adjusted[follows]
            new_links = last
        elif order >= node.first_order:
            sums = sum_into(prefixes_of(rows.keys), rows.counts, len(contexts)).astype(np.uint32)
            if new_links is not None:
                rows = replace(rows, suffixes=new_links.take(rows.suffixes))
            real = last != no_word
            new_links = None if real.all() else new_positions(real).view(np.uint32)
            orders.append(
                ShardOrder(rows if new_links is None else rows.select(real), contexts, sums)
            )
        contexts = counter.contexts  # of the next order, which the counter has begun
    return _finish(job, node, Shard(words, orders), extensions)


def finish_heavy_hitter(job: Job, node: Node) -> CountedNode:
    """Once everything under it is counted."""
    streamed: HeavyHitterCounts = workspace.load(node.counts)
    others = np.array(sorted({*range(SPECIAL_WORDS), node.low, *node.suffix}))
    words, keys, _ = union(streamed.words.astype(np.int64), others)
    words, keys = words.astype(np.uint32), keys.astype(np.int64)
    is_raw = node.first_order == job.order or node.low == BEGIN
    adjusted = streamed.counts if is_raw else _adjusted_counts(job, streamed, node.extensions)
    rows = OrderCounts(
        keys, keys.astype(np.uint32), streamed.counts, adjusted, streamed.document_frequencies
    )
    contexts = make_keys(words.searchsorted([node.low]), np.zeros(1, np.uint32))
    shard = Shard(words, [ShardOrder(rows, contexts, np.array([streamed.total]))])
    return _finish(job, node, shard, (streamed.words, np.ones(len(keys), np.uint32)))


def change_counts(
    change: Callable[[OrderCounts], OrderCounts], job: Job, node: Node
) -> tuple[Path, list[Counter[int]]]:
    """The node's new `Shard`, and for each order its adjusted counts of counts."""
    shard: Shard = workspace.load(node.counts)
    orders = [order._replace(rows=change(order.rows)) for order in shard.orders]
    adjusted = [counts_of_counts_in(order.rows.adjusted, 1) for order in orders]
    return workspace.save(job.folder, Shard(shard.words, orders)), adjusted


def root_counts(job: Job, root: Node) -> tuple[Array, Array, Array | None]:
    """Each word's count, adjusted count and document frequencies. The other nodes come first."""
    streamed: HeavyHitterCounts = workspace.load(root.counts)
    dtype = np.uint32 if streamed.total < 1 << 32 else np.int64
    counts, adjusted = np.zeros((2, job.words), dtype)
    counts[streamed.words] = adjusted[streamed.words] = streamed.counts
    if job.order > 1:
        adjusted[streamed.words] = _adjusted_counts(job, streamed, root.extensions)
        adjusted[BEGIN] = counts[BEGIN]
    if streamed.document_frequencies is None:
        return counts, adjusted, None
    document_frequencies = np.zeros((len(streamed.document_frequencies), job.words), dtype)
    document_frequencies[:, streamed.words] = streamed.document_frequencies
    return counts, adjusted, document_frequencies


def _adjusted_counts(job: Job, streamed: HeavyHitterCounts, extensions: list[Path]) -> Array:
    adjusted = np.zeros(job.words, np.uint32)
    for path in extensions:
        words, counts = workspace.load(path)
        adjusted[words] += counts
    return adjusted[streamed.words].astype(np.int64) + streamed.starts_text


def _finish(job: Job, node: Node, shard: Shard, extensions: tuple[Array, Array]) -> CountedNode:
    counts_of_counts = [
        (counts_of_counts_in(order.rows.counts, 1), counts_of_counts_in(order.rows.adjusted, 1))
        for order in shard.orders
    ]
    bigrams = None
    if job.needs.bigrams and node.first_order == 2:
        rows, contexts, _ = shard.orders[0]
        pairs = prefixes_of(contexts)[prefixes_of(rows.keys)], words_of(rows.keys)
        bigrams = workspace.save(job.folder, (*(shard.words[ids] for ids in pairs), rows.counts))
    path = workspace.save(job.folder, shard)
    return CountedNode(path, counts_of_counts, workspace.save(job.folder, extensions), bigrams)


def _to_local_ids(cells: Array, gap: int) -> Array:
    """Replace each id in `cells` by its rank among those present, and give the ids, ascending.

    The special words always count as present. A gap ranks last and is not listed.
    """
    present = np.zeros(gap // 64 + 1, np.int64)
    for words in (cells, np.array([*range(SPECIAL_WORDS), gap], np.uint32)):
        _mark_present(words, present)
    words = np.empty(min(len(cells) + SPECIAL_WORDS, gap) + 1, np.uint32)
    count = _rank_present(present, np.empty(len(present), np.uint32), words, cells)
    return words[: count - 1].copy()


@kernel
def _mark_present(words: Array, present: Array) -> None:
    """`present` has a bit for each word id, 64 to an int64."""
    for word in words:
        present[word >> 6] |= 1 << (signed(word) & 63)


@kernel
def _rank_present(present: Array, ranks: Array, words: Array, cells: Array) -> int:
    """List the ids of the bitmap `present` in `words`, replace `cells` by ranks, and count them.

    `ranks[block]` is filled with the number of bits that are set in the earlier blocks of 64.
    """
    count = 0
    for block in range(len(present)):
        ranks[block], bits = count, present[block]
        while bits:
            words[count] = 64 * block + trailing_zeros(bits)
            bits, count = bits ^ 1 << trailing_zeros(bits), count + 1
    for at in range(len(cells)):
        block = unsigned(cells[at] >> 6)
        cells[at] = ranks[block] + count_ones(present[block] & ~(-1 << (signed(cells[at]) & 63)))
    return count
