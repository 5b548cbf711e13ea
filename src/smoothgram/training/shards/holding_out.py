"""Send each held-out token to the nodes that reaching its contexts, and find its rows there."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from smoothgram.counts.subtree import Subtree, TokenRows, Visitor
from smoothgram.rows.keys import make_keys
from smoothgram.rows.search import history_lengths, search
from smoothgram.runtime.arrays import Array
from smoothgram.text.padding import WORD_BITS
from smoothgram.training.shards import workspace
from smoothgram.training.shards.node_counts import Shard
from smoothgram.training.shards.tree import ROOT, Job, Node, Router


class Held(NamedTuple):
    numbers: Array  # ascending: of these tokens among all
    words: Array  # uint32: [k, i] is the word k places before token i, or a gap if it has none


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
        for node, reaching in zip(
            which.tolist(), np.split(numbers[by_owner], starts[1:]), strict=False
        ):
            if nodes[node].size:
                held[node] = workspace.save(job.folder, Held(reaching, words[:, reaching]))
    return held


def visit_node(
    visitor: Visitor[Any], job: Job, node: Node, shard: Shard, subtree: Subtree, held: Path
) -> list[tuple[tuple[int, int], Path]]:
    """The key and the file of each of the visitor's results."""
    results = visitor(subtree, _rows_by_order(node, shard, workspace.load(held)))
    return [(key, workspace.save(job.folder, result)) for key, result in results]


def _rows_by_order(node: Node, shard: Shard, held: Held) -> Iterator[TokenRows]:
    words = search(shard.words, held.words.ravel()).reshape(held.words.shape)
    contexts = np.zeros(len(held.numbers), np.int64)
    for back, order in enumerate(shard.orders, node.first_order - 1):
        contexts = search(order.contexts, make_keys(words[back], contexts))
        ngrams = search(order.rows.keys, make_keys(contexts, words[0]))
        yield TokenRows(held.numbers, contexts, ngrams)
