"""The tree of shards and heavy hitters, and which of its nodes owns a context."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from smoothgram.rows.keys import make_keys
from smoothgram.runtime.arrays import Array
from smoothgram.smoothing.needs import Needs

ROOT = 0
NO_NODE = -1
ROWS_A_READ = 256  # enough to pay for opening a file


class Job(NamedTuple):
    """What every task of a run needs to know."""

    folder: Path
    order: int
    words: int  # also the id of a gap
    most_windows: int  # in a shard
    fan_in: int  # the most nodes that are merged at once
    tasks: int  # how many a pass over the text or the model is divided into
    needs: Needs
    is_weighted: bool = False  # a window may stand for many occurrences; see `WeightedTokens`

    @property
    def run_size(self) -> int:
        """How many windows or rows are streamed at a time."""
        return min(self.most_windows // 2 + 1, 1 << 18)

    def task_size(self, windows: int) -> int:
        """How many of these windows a task takes."""
        return max(-(-windows // self.tasks), self.most_windows)

    def merge_size(self, nodes: int) -> int:
        """A run of the merge reads from every node's file, so it grows with their number."""
        return max(self.most_windows, min(nodes, self.fan_in) * ROWS_A_READ)

    @property
    def width(self) -> int:
        """How many uint32 a stored window has: its words, then any weight or 64-bit position."""
        return self.order + self.is_weighted + 2 * self.needs.document_frequencies


class WindowFile(NamedTuple):
    path: Path
    size: int  # in windows


@dataclass
class Node:
    """The contexts that end in a word w, with `low` <= w < `high`, and then in `suffix`.

    `suffix` is the parent's context. A heavy hitter has a single w, and owns only the context
    w + `suffix`; its children own the longer ones.
    """

    parent: int
    suffix: tuple[int, ...]
    low: int
    high: int
    size: int  # in windows, where one with a huge weight counts as several
    windows: list[WindowFile] = field(default_factory=list)  # in text order, until it is counted
    counts: Path = Path()  # of its `Shard`; before that, of a heavy hitter's `HeavyHitterCounts`
    is_heavy_hitter: bool = False
    # For a heavy hitter, a file from each child; their sum is its rows' adjusted counts.
    extensions: list[Path] = field(default_factory=list)

    @property
    def first_order(self) -> int:
        return len(self.suffix) + 2


class Router:
    def __init__(self, nodes: list[Node], words: int) -> None:
        """`nodes[ROOT]` stands for the empty context."""
        keys = np.array([node.parent << 32 | node.low for node in nodes[1:]], np.int64)
        self._owners = (np.argsort(keys) + 1).astype(np.int32)
        self._keys, self._gap = np.sort(keys), words
        self._has_children = np.zeros(len(nodes) + 1, bool)  # the last is NO_NODE's
        self._has_children[[node.parent for node in nodes[1:]]] = True

    def longer(self, owners: Array, earlier: Array) -> Array:
        """The owner of w + h, given the owner of each context h and each `earlier` word w."""
        owners = owners.copy()
        at = np.flatnonzero(self._has_children.take(owners))
        places = self._keys.searchsorted(make_keys(owners[at], earlier[at]), "right") - 1
        owners[at] = self._owners[places]
        return owners

    def of_words(self, words: Array, before: tuple[int, ...] = ()) -> Array:
        """The owners of `before` followed by each of `words`."""
        owners = self.longer(np.full(len(words), ROOT, np.int32), words)
        for word in reversed(before):
            owners = self.longer(owners, np.full(len(words), word, np.uint32))
        return owners
