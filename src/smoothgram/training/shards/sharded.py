"""Counts that live in shards, with the methods that training calls on any counts."""

import shutil
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from smoothgram.backoff.table import Table
from smoothgram.counts.statistics import Totals, totals_of
from smoothgram.counts.table import Counts, OrderCounts
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.messages import progress
from smoothgram.runtime.workers import Workers
from smoothgram.smoothing.base import Smoother
from smoothgram.smoothing.held_out import HeldOut
from smoothgram.smoothing.kneser_ney import KneserNey
from smoothgram.smoothing.learned.examples import Examples, assemble, pieces_of
from smoothgram.smoothing.learned.network import Networks
from smoothgram.text.padding import WORD_BITS
from smoothgram.text.recipe import Recipe
from smoothgram.training.pruning import keep_by_count
from smoothgram.training.shards import holding_out, node_counts, partitioning, workspace
from smoothgram.training.shards.estimating import Below, Method, Output, estimate_node
from smoothgram.training.shards.merging import merge
from smoothgram.training.shards.root import estimate_root, root_traits
from smoothgram.training.shards.token_file import TokenFile
from smoothgram.training.shards.tree import ROOT, Job, Node, Router


class ShardedCounts:
    """As `InMemoryCounts`. The methods' thread counts give way to the workers'."""

    has_text = True

    def __init__(
        self, job: Job, workers: Workers, text: TokenFile, recipe: Recipe, metadata: dict[str, Any]
    ) -> None:
        self._job, self._workers, self._text = job, workers, text
        self.recipe, self.metadata = recipe, metadata
        self.vocabulary, self.order, self.size = text.vocabulary, job.order, len(text)
        self.spool_folder = job.folder.parent  # for nameless files, which outlast the job's
        self._nodes = partitioning.partition_all(job, workers, text)
        self._bigrams: list[Path] = []
        self._counts_of_counts = [(Counter[int](), Counter[int]()) for _ in range(job.order)]
        self._router = Router(self._nodes, job.words)
        self._count()

    def _count(self) -> None:
        job, nodes = self._job, self._nodes
        shards = [node for node in nodes if node.size and not node.is_heavy_hitter]
        hubs = [node for node in nodes[1:] if node.is_heavy_hitter]
        with progress("Counting", sum(node.size for node in shards)) as advance:
            self._count_nodes(node_counts.count_shard, shards, advance)
        for order in range(job.order, 1, -1):
            own = [hub for hub in hubs if hub.first_order == order]
            self._count_nodes(node_counts.finish_heavy_hitter, own, lambda amount: None)
        self._unigrams = workspace.save(job.folder, node_counts.root_counts(job, nodes[ROOT]))

    def _count_nodes(
        self,
        count: Callable[[Job, Node], node_counts.CountedNode],
        nodes: list[Node],
        advance: Callable[[int], None],
    ) -> None:
        for at, counted in self._workers.map(partial(count, self._job), nodes):
            node = nodes[at]
            node.path.unlink()
            node.path = counted.path
            self._nodes[node.parent].extensions.append(counted.extensions)
            if counted.bigrams:
                self._bigrams.append(counted.bigrams)
            for below, (raw, adjusted) in enumerate(counted.counts_of_counts, node.first_order - 1):
                self._counts_of_counts[below][0].update(raw)
                self._counts_of_counts[below][1].update(adjusted)
            advance(node.size)

    @property
    def unigrams(self) -> Counts:
        """Read afresh, so that it holds no memory while the shards work."""
        size = self._job.words
        rows = OrderCounts(
            np.arange(size), np.zeros(size, np.uint32), *workspace.load(self._unigrams)
        )
        return Counts(self.vocabulary, [rows])

    def totals(self, threads: int) -> list[Totals]:
        first = totals_of(self.unigrams, 1, threads)
        counts_of_counts = [
            (first.counts_of_counts(), first.adjusted_counts_of_counts()),
            *self._counts_of_counts[1:],
        ]
        return [
            Totals(order, self.order, first.words, first.seen_words, raw.copy, adjusted.copy)
            for order, (raw, adjusted) in enumerate(counts_of_counts, 1)
        ]

    def set_aside(self, runs: Array, threads: int) -> tuple["ShardedCounts", Array] | None:
        if not (parts := self._text.set_aside(runs)):
            return None
        text, held = parts
        job = self._job._replace(folder=workspace.new_path(self._job.folder))
        job.folder.mkdir()
        rest = ShardedCounts(job, self._workers, text, self.recipe, {})
        rest.spool_folder = self.spool_folder
        removal = weakref.finalize(rest, shutil.rmtree, job.folder, ignore_errors=True)
        removal.atexit = False  # or a forked child would remove it on leaving
        return rest, held

    def held_out(self, tokens: Array, thresholds: Sequence[int], threads: int) -> HeldOut:
        method = Method(KneserNey(), self.totals(threads), thresholds, self._router)
        held = holding_out.held_by_node(
            self._job, self._nodes, self._router, tokens, np.arange(len(tokens))
        )
        tasks = [(self._nodes[node], path) for node, path in held.items()]
        reduced = self._workers.map(partial(holding_out.reduce_node, method), tasks)
        parts = [part for _, orders in reduced for part in orders]
        unigrams = self.unigrams
        kept_words = keep_by_count(unigrams, thresholds)[0]
        return HeldOut(unigrams, kept_words, method.totals, tokens, parts)

    def examples(self, tokens: Array, places: Array, threads: int) -> Examples:
        job = self._job
        method = Method(KneserNey(), self.totals(threads), (), self._router)
        method, traits, below = root_traits(job, method, self.unigrams, self._bigrams)
        words = (tokens[places] & np.uint32(WORD_BITS)).astype(np.int64)
        first = pieces_of(traits, np.arange(len(places)), np.zeros(len(places), np.int64), words)
        pieces = [(1, int(own.tokens[0]), workspace.save(job.folder, own)) for own in first]
        del traits
        held = holding_out.held_by_node(job, self._nodes, self._router, tokens, places)
        work = partial(holding_out.node_examples, job, method)
        for _, own in self._downward(work, below, {node: (path,) for node, path in held.items()}):
            pieces += own
        in_order = (workspace.load(path) for _, _, path in sorted(pieces))
        return assemble(
            in_order, len(places), self.order, method.totals[0].words, self.spool_folder
        )

    def _downward(
        self,
        work: Callable[[Any], tuple[Any, Below | None]],
        root: Below,
        extras: dict[int, tuple[Any, ...]],
    ) -> Iterator[tuple[int, Any]]:
        """Run a task for each node of `extras`: the hubs by depth, and then the shards.

        A task is the node, what lies below it, and its extras.
        """
        below: dict[int, Below | None] = {ROOT: root}

        def wave(node: int) -> int:
            return (
                self._nodes[node].first_order
                if self._nodes[node].is_heavy_hitter
                else self.order + 1
            )

        for _, group in groupby(sorted(extras, key=wave), wave):
            nodes = list(group)
            tasks = [(self._nodes[at], below[self._nodes[at].parent], *extras[at]) for at in nodes]
            for at, (result, below[nodes[at]]) in self._workers.map(work, tasks):
                yield nodes[at], result

    def table(
        self, smoother: Smoother, networks: Networks | None, thresholds: Sequence[int], threads: int
    ) -> Table:
        """It can be called only once, as it deletes each shard's counts when they are used."""
        method = Method(smoother, self.totals(threads), thresholds, self._router, networks=networks)
        root = estimate_root(self._job, method, self.unigrams, self._bigrams, self.spool_folder)
        outputs: list[dict[int, Output]] = [{} for _ in range(self.order)]
        nodes: dict[int, tuple[Any, ...]] = {
            at: () for at, node in enumerate(self._nodes) if at != ROOT and node.size
        }
        work = partial(estimate_node, self._job, root.method)
        with progress("Smoothing", len(nodes)) as advance:
            for at, own in self._downward(work, root.below, nodes):
                self._nodes[at].path.unlink()
                for order, output in enumerate(own, self._nodes[at].first_order):
                    outputs[order - 1][at] = output
                advance(1)
        columns = merge(self._job, root, outputs[1:], self.spool_folder, self._workers.threads)
        return Table(root.vocabulary, columns, root.fallback)
