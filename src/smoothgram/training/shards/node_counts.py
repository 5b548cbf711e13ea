"""Count one shard's windows, or finish a hub's counts."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from smoothgram.counts.counter import NgramCounter, RawOrder
from smoothgram.counts.statistics import counts_of_counts_in
from smoothgram.counts.table import OrderCounts
from smoothgram.jit.intrinsics import count_ones, trailing_zeros
from smoothgram.jit.kernel import kernel
from smoothgram.rows.insertion import union
from smoothgram.rows.keys import WORD_MASK, make_keys, new_positions, prefixes_of, words_of
from smoothgram.rows.sums import sum_into
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.text.word_index import BEGIN, SPECIAL_WORDS
from smoothgram.training.shards import workspace
from smoothgram.training.shards.partitioning import HeavyHitterCounts
from smoothgram.training.shards.tree import Job, Node


class ShardOrder(NamedTuple):
    """A row's prefix is one of the order's contexts. At the first order its suffix is a word."""

    rows: OrderCounts
    contexts: Array  # sorted int64: `first word << 32 | the rest's context`, or 0 for the hub's
    occurrences: Array  # of each context, followed by a word or not


class Shard(NamedTuple):
    """Ids are places in `words`, so that no array is as long as the whole vocabulary."""

    words: Array  # ascending
    orders: list[ShardOrder]  # from the node's first order


class CountedNode(NamedTuple):
    path: Path  # of its `Shard`
    counts_of_counts: list[tuple[Counter[int], Counter[int]]]  # raw and adjusted, by order
    extensions: Path  # each word that follows the hub, and after how many of our words
    bigrams: Path | None  # for `learned`: each one's first word, second word and count


class _WindowCounter(NgramCounter):
    """The contexts of a shard's rows are not rows of it, so they are numbered as they come."""

    def extend(self, lower: RawOrder, is_last: bool) -> tuple[Array, RawOrder]:
        adjusted, rows = super().extend(lower, is_last)
        contexts = np.empty(len(rows.keys), np.int64)
        self.contexts = contexts[: _number_contexts(rows, contexts)].copy()
        return adjusted, rows

    def link_words(self, lower: RawOrder, words: slice, rows: RawOrder) -> None:
        pass


def count_shard(job: Job, node: Node) -> CountedNode:
    """Every order is counted, but those below the node's first belong to the hubs above it."""
    cells = workspace.read(node.path, np.uint32).reshape(-1, job.width)
    positions = np.ascontiguousarray(cells[:, job.order :]).view(np.int64).reshape(-1)
    cells = np.ascontiguousarray(cells[:, : job.order])
    words = _localise(cells.reshape(-1), job.words)
    # A gap is a word of its own at a window's end, so that its context is counted.
    no_word = len(words)
    cells[:, :-1][cells[:, :-1] == no_word] = no_word + 1
    counter = _WindowCounter(cells.reshape(-1), no_word + 1, 1, job.order, positions)
    orders, contexts = [], np.zeros(0, np.int64)
    moves = None  # what a link to each row of the order below becomes, if it changes
    for order, rows in enumerate(counter.orders(job.order, job.needs.document_frequencies), 1):
        last = rows.keys.astype(np.uint32)
        if order == node.first_order - 1:
            follows = (last != no_word) & (rows.adjusted > 0)
            extensions = words[last[follows]], rows.adjusted[follows]
            moves = last
        elif order >= node.first_order:
            sums = sum_into(prefixes_of(rows.keys), rows.counts, len(contexts)).astype(np.uint32)
            if moves is not None:
                rows = replace(rows, suffixes=moves.take(rows.suffixes))
            real = last != no_word
            moves = None if real.all() else new_positions(real).view(np.uint32)
            orders.append(ShardOrder(rows if moves is None else rows.select(real), contexts, sums))
        contexts = counter.contexts  # it is already an order ahead
    return _finish(job, node, Shard(words, orders), extensions)


def finish_heavy_hitter(job: Job, node: Node) -> CountedNode:
    """Once everything under it is counted."""
    hub: HeavyHitterCounts = workspace.load(node.path)
    others = np.array(sorted({*range(SPECIAL_WORDS), node.low, *node.suffix}))
    words, keys, _ = union(hub.words.astype(np.int64), others)
    words, keys = words.astype(np.uint32), keys.astype(np.int64)
    is_raw = node.first_order == job.order or node.low == BEGIN
    adjusted = hub.counts if is_raw else _adjusted_counts(job, hub, node.extensions)
    rows = OrderCounts(keys, keys.astype(np.uint32), hub.counts, adjusted, hub.document_frequencies)
    contexts = make_keys(words.searchsorted([node.low]), np.zeros(1, np.uint32))
    shard = Shard(words, [ShardOrder(rows, contexts, np.array([hub.total]))])
    return _finish(job, node, shard, (hub.words, np.ones(len(keys), np.uint32)))


def root_counts(job: Job, root: Node) -> tuple[Array, Array, Array | None]:
    """Each word's count, adjusted count and document frequencies. The other nodes come first."""
    hub: HeavyHitterCounts = workspace.load(root.path)
    dtype = np.uint32 if hub.total < 1 << 32 else np.int64
    counts, adjusted = np.zeros((2, job.words), dtype)
    counts[hub.words] = adjusted[hub.words] = hub.counts
    if job.order > 1:
        adjusted[hub.words] = _adjusted_counts(job, hub, root.extensions)
        adjusted[BEGIN] = counts[BEGIN]
    if hub.document_frequencies is None:
        return counts, adjusted, None
    document_frequencies = np.zeros((len(hub.document_frequencies), job.words), dtype)
    document_frequencies[:, hub.words] = hub.document_frequencies
    return counts, adjusted, document_frequencies


def _adjusted_counts(job: Job, hub: HeavyHitterCounts, extensions: list[Path]) -> Array:
    adjusted = np.zeros(job.words, np.uint32)
    for path in extensions:
        words, counts = workspace.load(path)
        adjusted[words] += counts
    return adjusted[hub.words].astype(np.int64) + hub.after_break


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


def _localise(cells: Array, gap: int) -> Array:
    """Renumber the words in place, in their order, and give them. A gap becomes their number."""
    present = np.zeros(gap // 64 + 1, np.int64)
    for words in (cells, np.array([*range(SPECIAL_WORDS), gap], np.uint32)):
        _mark(words, present)
    words = np.empty(min(len(cells) + SPECIAL_WORDS, gap) + 1, np.uint32)
    count = _rank(present, np.empty(len(present), np.uint32), words, cells)
    return words[: count - 1].copy()


@kernel
def _mark(words: Array, present: Array) -> None:
    """`present` has a bit for each word id, 64 to an int64."""
    for word in words:
        present[word >> 6] |= 1 << (signed(word) & 63)


@kernel
def _rank(present: Array, before: Array, words: Array, cells: Array) -> int:
    """List the marked ids in `words`, turn each of `cells` into its place there, and count them."""
    count = 0
    for block in range(len(present)):
        before[block], bits = count, present[block]
        while bits:
            words[count] = 64 * block + trailing_zeros(bits)
            bits, count = bits ^ 1 << trailing_zeros(bits), count + 1
    for at in range(len(cells)):
        block = unsigned(cells[at] >> 6)
        cells[at] = before[block] + count_ones(present[block] & ~(-1 << (signed(cells[at]) & 63)))
    return count


@kernel
def _number_contexts(rows: RawOrder, contexts: Array) -> int:
    """`rows.keys` hold their suffixes' keys, and get their own. Gives the number of contexts.

    The rows are sorted by first word and then by suffix, so those of a context stand together.
    """
    count, before = 0, -1
    for word in range(len(rows.firsts) - 1):
        for row in range(rows.firsts[word], rows.firsts[word + 1]):
            context = word << 32 | rows.keys[unsigned(row)] >> 32
            count += context != before
            contexts[unsigned(count - 1)] = before = context
            rows.keys[unsigned(row)] = count - 1 << 32 | rows.keys[unsigned(row)] & WORD_MASK
    return count
