"""Smooth one shard or hub, given what its hub's words back off to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from smoothgram.backoff.listing import shared_with_padding
from smoothgram.counts.statistics import Totals
from smoothgram.rows.keys import count_successors, prefixes_of, words_of
from smoothgram.rows.sums import gather
from smoothgram.runtime.arrays import Array
from smoothgram.smoothing import driver
from smoothgram.smoothing.base import Smoother
from smoothgram.smoothing.learned.features import Lower, OrderFeatures, discounts_of, next_traits
from smoothgram.smoothing.learned.network import Networks
from smoothgram.smoothing.learned.plans import learned_plan
from smoothgram.text.word_index import END
from smoothgram.training.shards import workspace
from smoothgram.training.shards.node_counts import Shard
from smoothgram.training.shards.tree import NOBODY, Job, Node, Router

CONTEXT = np.dtype([("successors", np.uint32), ("backoff", np.float32)])
ROW = np.dtype([("word", np.uint32), ("log10", np.float32), ("owner", np.int32)])
# What learned smoothing needs of a hub's rows, and of any word.
TRAITS = np.dtype([("plain", np.float64), ("own", np.int64, 2), ("context", np.int64)])
WORD_PACKS = np.dtype((np.int64, 2))


class Below(NamedTuple):
    """Files that give a value for each word that follows a hub."""

    words: Path | None = None  # uint32, ascending; None for every word
    probabilities: Path | None = None  # float64
    traits: Path | None = None  # TRAITS, for `learned`

    def values(self, path: Path | None, dtype: Any, words: Array) -> Array:
        """Any value will do for a word that does not follow the hub."""
        if self.words:
            words = np.memmap(self.words, np.uint32, "r").searchsorted(words)
        return _values_at(path, dtype, words)


def _values_at(path: Path | None, dtype: Any, places: Array) -> Array:
    """Of a file from `write_column`. A place past its end gives any value."""
    assert path
    values = np.memmap(path, dtype, "r") if path.stat().st_size else np.zeros(1, dtype)
    return np.asarray(values).take(places, axis=0, mode="clip")


class Output(NamedTuple):
    """One order of one node, in the order of the whole model."""

    contexts: Path  # CONTEXT records
    rows: Path  # ROW records; the owner is the node that has the row as a context


@dataclass(frozen=True)
class Method:
    """What a task needs to know of the smoothing."""

    smoother: Smoother
    totals: Sequence[Totals]
    thresholds: Sequence[int]
    router: Router
    base: Path | None = None  # for a fixed fallback
    padding: int = 0
    networks: Networks | None = None
    word_packs: Path | None = None

    def keep(self, order: int, counts: Array) -> Array | None:
        threshold = self.thresholds[order - 1] if order <= len(self.thresholds) else 0
        return counts > threshold if threshold else None


def write_column(job: Job, values: Array) -> Path:
    path = workspace.new_path(job.folder)
    workspace.append(path, values)
    return path


def write_traits(job: Job, lower: Lower) -> Path:
    """A hub's rows have one context."""
    traits = np.empty(len(lower.probabilities), TRAITS)
    traits["plain"], traits["own"] = lower.probabilities, lower.own.reshape(-1, 2)
    traits["context"] = lower.contexts[0]
    return write_column(job, traits)


def shard_traits(
    method: Method, node: Node, shard: Shard, below: Below
) -> Iterator[tuple[OrderFeatures, Lower]]:
    stored = below.values(below.traits, TRAITS, shard.words)
    packs = _values_at(method.word_packs, WORD_PACKS, shard.words).reshape(-1)
    lower = Lower(
        keys=np.zeros(len(stored), np.int64),
        own=np.ascontiguousarray(stored["own"].reshape(-1)),
        contexts=stored["context"][:1].copy(),
        probabilities=stored["plain"].copy(),
    )
    last = shard.words.searchsorted(node.suffix[-1:]).astype(np.uint32)
    for order, (rows, contexts, _) in enumerate(shard.orders, node.first_order):
        first = prefixes_of(contexts).astype(np.uint32)
        last = first if order == 2 else last.take(words_of(contexts))
        discounts = discounts_of(method.totals[order - 1])
        traits, lower = next_traits(
            lower, order, rows, discounts, np.column_stack([first, last]), packs, 1
        )
        yield traits, lower


def estimate_node(
    job: Job, method: Method, task: tuple[Node, Below]
) -> tuple[list[Output], Below | None]:
    """Also, for a hub, what lies below the nodes under it."""
    node, below = task
    shard: Shard = workspace.load(node.path)
    if method.base:
        base = _values_at(method.base, np.float64, shard.words)
    lower = below.values(below.probabilities, np.float64, shard.words)
    traits = shard_traits(method, node, shard, below) if method.networks else None
    owners = method.router.of_words(shard.words, node.suffix)
    owners[END] = NOBODY
    outputs, state = [], None
    for order, (rows, contexts, occurrences) in enumerate(shard.orders, node.first_order):
        if traits and method.networks:
            own_traits, state = next(traits)
            plan = learned_plan(method.networks, own_traits)
        else:
            plan = method.smoother.plan(method.totals[order - 1])
        keep = method.keep(order, rows.counts)
        step = driver.Step(order, rows, method.smoother, plan, keep)
        lower, stored = step.run(
            base if method.base else lower, len(contexts), order == job.order, 1
        )
        found = np.empty(len(rows.keys), ROW)
        found["word"] = gather(shard.words, rows.keys.astype(np.uint32))
        found["log10"] = shared_with_padding(stored.probabilities, found["word"], method.padding)
        if order < job.order:
            first_words = gather(shard.words[prefixes_of(contexts)], prefixes_of(rows.keys))
            owners = method.router.longer(gather(owners, rows.suffixes), first_words)
        found["owner"] = owners if order < job.order else NOBODY
        own = np.empty(len(contexts), CONTEXT)
        own["successors"] = count_successors(_kept(rows.keys, keep), slice(0, len(own)))
        own["backoff"] = stored.backoffs
        own = _kept(own, method.keep(order - 1, occurrences))
        outputs.append(Output(write_column(job, own), write_column(job, _kept(found, keep))))
    if not node.is_heavy_hitter or node.first_order == job.order:
        return outputs, None
    return outputs, below_heavy_hitter(job, shard, lower, state)


def below_heavy_hitter(
    job: Job, hub: Shard, probabilities: Array | None, traits: Lower | None
) -> Below:
    """For the nodes under it."""
    return Below(
        write_column(job, hub.words[hub.orders[0].rows.keys]),
        None if probabilities is None else write_column(job, probabilities),
        None if traits is None else write_traits(job, traits),
    )


def _kept(values: Array, keep: Array | None) -> Array:
    return values if keep is None else values[keep]
