"""What tuning and learning need of one node, for the held-out tokens whose context it owns."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from smoothgram.rows.keys import make_keys
from smoothgram.rows.search import history_lengths, search
from smoothgram.runtime.arrays import Array
from smoothgram.smoothing.held_out import ReducedOrder, reduce_order
from smoothgram.smoothing.learned.examples import pieces_of
from smoothgram.text.padding import WORD_BITS
from smoothgram.training.shards import workspace
from smoothgram.training.shards.estimating import Below, Method, below_heavy_hitter, shard_traits
from smoothgram.training.shards.node_counts import Shard
from smoothgram.training.shards.tree import ROOT, Job, Node, Router


class Held(NamedTuple):
    numbers: Array  # ascending: of these tokens among all
    words: Array  # a token a column: it, then each word before it; a gap where its history ends


def held_by_node(
    job: Job, nodes: list[Node], router: Router, tokens: Array, places: Array
) -> dict[int, Path]:
    """For each node, a file with those of the tokens at `places` that reach it."""
    ids, lengths = tokens & np.uint32(WORD_BITS), history_lengths(tokens)[places]
    words = np.array(
        [
            np.where(lengths >= back, ids.take(places - back, mode="clip"), job.words)
            for back in range(job.order)
        ],
        np.uint32,
    )
    numbers, owners = np.arange(len(places)), np.full(len(places), ROOT, np.int32)
    held = {}
    for back in range(1, job.order):
        moved = router.longer(owners, words[back, numbers])
        onward = (moved != owners) & (lengths[numbers] >= back)
        numbers, owners = numbers[onward], moved[onward]
        by_owner = np.argsort(owners, kind="stable")
        which, starts = np.unique(owners[by_owner], return_index=True)
        for node, own in zip(which.tolist(), np.split(numbers[by_owner], starts[1:]), strict=False):
            if nodes[node].size:
                held[node] = workspace.save(job.folder, Held(own, words[:, own]))
    return held


def _rows_by_order(node: Node, shard: Shard, held: Held) -> Iterator[tuple[Array, Array]]:
    """For each order, each token's context and n-gram in the shard, or ABSENT."""
    words = search(shard.words, held.words.ravel()).reshape(held.words.shape)
    contexts = np.zeros(len(held.numbers), np.int64)
    for back, order in enumerate(shard.orders, node.first_order - 1):
        contexts = search(order.contexts, make_keys(words[back], contexts))
        yield contexts, search(order.rows.keys, make_keys(contexts, words[0]))


def reduce_node(method: Method, task: tuple[Node, Path]) -> list[ReducedOrder]:
    node, held_path = task
    held: Held = workspace.load(held_path)
    shard: Shard = workspace.load(node.path)
    found = zip(shard.orders, _rows_by_order(node, shard, held), strict=True)
    return [
        reduce_order(order, own.rows, method.keep(order, own.rows.counts), held.numbers, *rows)
        for order, (own, rows) in enumerate(found, node.first_order)
    ]


def node_examples(
    job: Job, method: Method, task: tuple[Node, Below, Path]
) -> tuple[list[tuple[int, int, Path]], Below | None]:
    """The order, first token and file of each piece; and for a hub, what lies below its nodes."""
    node, below, held_path = task
    held: Held = workspace.load(held_path)
    shard: Shard = workspace.load(node.path)
    pieces = []
    found = _rows_by_order(node, shard, held)
    for (traits, lower), rows in zip(shard_traits(method, node, shard, below), found, strict=True):
        state = lower
        for piece in pieces_of(traits, held.numbers, *rows):
            pieces.append((piece.order, int(piece.tokens[0]), workspace.save(job.folder, piece)))
    return pieces, below_heavy_hitter(job, shard, None, state) if node.is_heavy_hitter else None
