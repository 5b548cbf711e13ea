"""A node as a `Subtree`: what it inherits from its parent travels in files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from smoothgram.counts.subtree import Inherited, Subtree, SubtreeOrder
from smoothgram.rows.keys import prefixes_of, words_of
from smoothgram.runtime.arrays import Array
from smoothgram.training.shards import workspace
from smoothgram.training.shards.node_counts import Shard
from smoothgram.training.shards.tree import Job, Node


class ColumnFile(NamedTuple):
    path: Path
    dtype: np.dtype[Any]  # of a whole row

    def mapped(self) -> Array:
        is_empty = not self.path.stat().st_size
        return (
            np.zeros(0, self.dtype)
            if is_empty
            else np.asarray(np.memmap(self.path, self.dtype, "r"))
        )

    def take(self, places: Array) -> Array:
        """A place past the end gives an arbitrary value."""
        values = self.mapped()
        return (values if len(values) else np.zeros(1, self.dtype)).take(
            places, axis=0, mode="clip"
        )


class InheritedFiles(NamedTuple):
    """An `Inherited`, for all the children of the root or of a heavy hitter."""

    successors: Path | None  # uint32, ascending: the words that `lower` covers; None for all
    lower: dict[str, ColumnFile]
    by_word: dict[str, ColumnFile]
    shared: dict[str, ColumnFile]

    @classmethod
    def of_root(cls, job: Job, inherited: Inherited) -> "InheritedFiles":
        return cls(None, *(_spill(job, columns) for columns in inherited))

    def subtree(self, job: Job, node: Node, shard: Shard) -> Subtree:
        """A word that never follows the parent gets arbitrary `lower` values, which no row uses."""
        places = shard.words
        if self.successors:
            places = np.memmap(self.successors, np.uint32, "r").searchsorted(places)
        inherited = Inherited(
            {name: file.take(places) for name, file in self.lower.items()},
            {name: file.take(shard.words) for name, file in self.by_word.items()},
            {name: file.mapped() for name, file in self.shared.items()},
        )
        orders = [
            SubtreeOrder(order, rows, len(contexts))
            for order, (rows, contexts, _) in enumerate(shard.orders, node.first_order)
        ]
        has_children = node.is_heavy_hitter and node.first_order < job.order
        return Subtree(orders, inherited, _context_words(node, shard), {} if has_children else None)

    def for_children(self, job: Job, shard: Shard, subtree: Subtree) -> "InheritedFiles | None":
        """Once the work on `subtree` is done."""
        if subtree.for_children is None:
            return None
        successors = workspace.write(job.folder, shard.words[shard.orders[0].rows.keys])
        return self._replace(successors=successors, lower=_spill(job, subtree.for_children))


def _spill(job: Job, columns: dict[str, Array]) -> dict[str, ColumnFile]:
    """Move the columns to files, so that they hold no memory while the shards work."""
    files = {
        name: ColumnFile(
            workspace.write(job.folder, array), np.dtype((array.dtype, array.shape[1:]))
        )
        for name, array in columns.items()
    }
    columns.clear()
    return files


def _context_words(node: Node, shard: Shard) -> Iterator[Array]:
    last = shard.words.searchsorted(node.suffix[-1:]).astype(np.uint32)
    for order, (_, contexts, _) in enumerate(shard.orders, node.first_order):
        first = prefixes_of(contexts).astype(np.uint32)
        last = first if order == 2 else last.take(words_of(contexts))
        yield np.column_stack([first, last])
