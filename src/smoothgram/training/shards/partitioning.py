"""Partition the windows until each shard is small enough, counting heavy hitters on the way."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from smoothgram.counts.table import DOCUMENT_WINDOWS
from smoothgram.jit.intrinsics import prefetch
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.messages import progress
from smoothgram.runtime.threads import ordered_map
from smoothgram.runtime.workers import Workers
from smoothgram.text.word_index import END
from smoothgram.training.shards import workspace
from smoothgram.training.shards.token_file import TokenFile
from smoothgram.training.shards.tree import NO_NODE, ROOT, Job, Node

_FAN_OUT = 120  # a part aims at 1/120 of its node or more, so there are under 255 parts
_SKIPPED = 255  # the uint8 part of a window that goes to no child
_PREFETCH = 32


class Windows(NamedTuple):
    """Window i is `order` words from `cells[i * stride]`. In a text they overlap."""

    cells: Array
    stride: int
    size: int
    position: int  # of the first, in a text; stored windows hold their own


class HeavyHitterCounts(NamedTuple):
    """The words that follow a heavy hitter's context."""

    words: Array
    counts: Array  # int64
    starts_text: Array  # whether it also occurs with no word before the context
    document_frequencies: Array | None
    total: int  # how often the context occurs, followed by a word or not


WindowSource = Callable[[], Iterator[Windows]]


def partition_all(job: Job, workers: Workers, text: TokenFile) -> list[Node]:
    """Every node, the root first. The text is split here, and large nodes by the workers."""
    with progress("Dealing") as advance:
        source = text_windows(job, text)
        counts = workspace.save(job.folder, count_heavy_hitter(job, source, 0))
        nodes = [Node(ROOT, (), 0, job.words, len(text), counts, is_heavy_hitter=True)]
        parts = _under(ROOT, partition(job, source, (), 0, job.words, workers.threads))
        while parts:
            large = [node for node in parts if node.size > job.most_windows]
            nodes += [node for node in parts if node.size <= job.most_windows]
            parts = []
            for at, (counts_path, children) in workers.map(partial(split_node, job), large):
                node = large[at]
                node.path.unlink()
                parent = node.parent
                if counts_path:
                    node.path, parent = counts_path, len(nodes)
                    nodes.append(node)
                parts += _under(parent, children)
                advance(1)
    return nodes


def _under(parent: int, parts: list[Node]) -> list[Node]:
    return [replace(part, parent=parent) for part in parts]


def text_windows(job: Job, text: TokenFile) -> WindowSource:
    def windows() -> Iterator[Windows]:
        for position, cells in text.runs(job.run_size, job.order - 1):
            yield Windows(cells, 1, len(cells) - job.order + 1, position)

    return windows


def stored_windows(job: Job, node: Node) -> WindowSource:
    def windows() -> Iterator[Windows]:
        size = job.run_size
        for first in range(0, node.size, size):
            cells = workspace.read(node.path, np.uint32, first * job.width, size * job.width)
            yield Windows(cells, job.width, len(cells) // job.width, 0)

    return windows


def split_node(job: Job, node: Node) -> tuple[Path | None, list[Node]]:
    """Split a node that is too large. Gives its counts, if it is a heavy hitter, and its parts.

    The caller sets each part's `parent`.
    """
    source = stored_windows(job, node)
    if not node.is_heavy_hitter:
        return None, partition(job, source, node.suffix, node.low, node.high, 1)
    suffix = (node.low, *node.suffix)
    counts = workspace.save(job.folder, count_heavy_hitter(job, source, len(suffix)))
    return counts, partition(job, source, suffix, 0, job.words, 1)


def count_heavy_hitter(job: Job, source: WindowSource, depth: int) -> HeavyHitterCounts:
    """`depth` is the length of its context."""
    counts, starts_text = np.zeros(job.words + 1, np.int64), np.zeros(job.words + 1, bool)
    for windows in source():
        _count_last_words(windows, job.order, job.order - 2 - depth, counts, starts_text)
    words = np.flatnonzero(counts[:-1])
    document_frequencies = None
    if job.needs.document_frequencies:
        document_frequencies = np.empty((len(DOCUMENT_WINDOWS), len(words)), np.int64)
        for window, row in zip(DOCUMENT_WINDOWS, document_frequencies, strict=True):
            window_ends, by_word = np.zeros((2, job.words + 1), np.int64)
            for windows in source():
                _count_document_frequencies(windows, job.order, window, window_ends, by_word)
            row[:] = by_word[words]
    return HeavyHitterCounts(
        words.astype(np.uint32),
        counts[words],
        starts_text[words],
        document_frequencies,
        int(counts.sum()),
    )


def partition(
    job: Job, source: WindowSource, suffix: tuple[int, ...], low: int, high: int, threads: int
) -> list[Node]:
    """Split the windows by the word before `suffix`. Those that have none are left out."""
    column = job.order - 2 - len(suffix)
    if column < 0:
        return []
    sizes = np.zeros(job.words + 1, np.int64)
    for windows in source():
        _count_last_words(windows, column + 1, -1, sizes, np.zeros(0, bool))
    sizes[END] = 0
    nodes = [
        Node(NO_NODE, suffix, start, stop, size, workspace.new_path(job.folder))
        for start, stop, size in _ranges(sizes[low:high], low, job.most_windows)
    ]
    del sizes
    parts = np.full(job.words + 1, _SKIPPED, np.uint8)
    for part, node in enumerate(nodes):
        parts[node.low : node.high] = part
        node.is_heavy_hitter = node.size > job.most_windows and node.high - node.low == 1
    parts[END] = _SKIPPED

    def sort(windows: Windows) -> tuple[Array, Array]:
        ends, window_parts = np.zeros(_SKIPPED + 1, np.int64), np.empty(windows.size, np.uint8)
        cells = np.empty((windows.size, job.width), np.uint32)
        _sort_by_part(windows, job.order, column, parts, window_parts, ends, cells)
        return cells, ends

    if any(node.size for node in nodes):
        for cells, ends in ordered_map(sort, source(), threads):
            for node, rows in zip(nodes, np.split(cells, ends), strict=False):
                if len(rows):
                    workspace.append(node.path, rows)
    return nodes


def _ranges(sizes: Array, first: int, most_windows: int) -> Iterator[tuple[int, int, int]]:
    """(low, high, windows) for ranges that cover the words from `first`, given each one's size.

    Only a range of a single word can pass the target size. `sizes` is overwritten.
    """
    ends = np.cumsum(sizes, out=sizes)
    target, start, done = max(most_windows, -(-int(ends[-1]) // _FAN_OUT)), 0, 0
    while start < len(ends):
        stop = max(int(ends.searchsorted(done + target, "right")), start + 1)
        yield first + start, first + stop, int(ends[stop - 1]) - done
        start, done = stop, int(ends[stop - 1])


@kernel
def _count_last_words(
    windows: Windows, length: int, earlier: int, counts: Array, starts_text: Array
) -> None:
    """Count the word in column `length` - 1 of each window.

    `counts` and `starts_text` are by word, with the gap last. A word is marked in `starts_text`
    if column `earlier` holds `</s>` or a gap, so that no word precedes its n-gram. A negative
    `earlier` marks none.
    """
    for at in range(windows.size):
        ahead = min(at + _PREFETCH, windows.size - 1)
        prefetch(counts, windows.cells[unsigned(ahead * windows.stride + length - 1)])
        word = windows.cells[unsigned(at * windows.stride + length - 1)]
        counts[word] += 1
        if earlier >= 0:
            before = windows.cells[unsigned(at * windows.stride + earlier)]
            if (before == END) | (before == len(counts) - 1):
                starts_text[word] = True


@kernel
def _count_document_frequencies(
    windows: Windows, order: int, window: int, window_ends: Array, by_word: Array
) -> None:
    """The windowed document frequency of each window's last word. They come in text order.

    `window_ends` is by word: the position from which it next counts as in a new document.
    """
    for at in range(windows.size):
        word = windows.cells[at * windows.stride + order - 1]
        position = _position(windows, order, at)
        if position >= window_ends[word]:
            by_word[word] += 1
            window_ends[word] = position + window + 1


@inline
def _position(windows: Windows, order: int, at: int) -> int:
    """Where a window stood in the text. A stored one has that in two uint32 after its words."""
    if windows.stride == 1:
        return windows.position + at
    halves = windows.cells[at * windows.stride + order :]
    return signed(halves[1]) << 32 | halves[0]


@kernel
def _sort_by_part(
    windows: Windows,
    order: int,
    column: int,
    parts: Array,
    window_parts: Array,
    ends: Array,
    out: Array,
) -> None:
    """A stable counting sort. `ends` gets where each part's windows end in `out`.

    `parts` gives the part of each word, which is read in `column`. `window_parts` is scratch.
    """
    for at in range(windows.size):
        window_parts[at] = parts[windows.cells[unsigned(at * windows.stride + column)]]
        ends[window_parts[at]] += 1
    start = 0
    for part in range(len(ends)):
        ends[part], start = start, start + ends[part]
    for at in range(windows.size):
        row = unsigned(ends[window_parts[at]])
        ends[window_parts[at]] += 1
        for place in range(order):
            out[row, place] = windows.cells[unsigned(at * windows.stride + place)]
        if out.shape[1] > order:
            position = _position(windows, order, at)
            out[row, order], out[row, order + 1] = position, position >> 32
