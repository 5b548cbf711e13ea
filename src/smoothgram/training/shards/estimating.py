"""Have the driver smooth each node, and write its rows for `merging.py`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.columns import OrderColumns
from smoothgram.backoff.listing import shared_with_padding
from smoothgram.counts.cutoffs import above_threshold
from smoothgram.counts.subtree import Subtree
from smoothgram.rows.keys import count_successors, new_positions, prefixes_of
from smoothgram.rows.sums import gather
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.memory import Spool
from smoothgram.runtime.threads import slices
from smoothgram.smoothing import driver
from smoothgram.text.word_index import END
from smoothgram.training.shards import workspace
from smoothgram.training.shards.node_counts import Shard
from smoothgram.training.shards.tree import NO_NODE, Job, Node, Router

CONTEXT = np.dtype([("successors", np.uint32), ("backoff", np.float32)])
ROW = np.dtype([("word", np.uint32), ("log10", np.float32), ("owner", np.int32)])


class Output(NamedTuple):
    """One order of one node, sorted as the whole model is."""

    contexts: Path  # CONTEXT records
    rows: Path  # ROW records; the owner is the node that has the row as a context


class RootOutput(NamedTuple):
    columns: OrderColumns[Spool]  # the words and their log10s
    owners: Spool  # int32: the node that has each word as a context
    new_ids: Array | None  # by counted word, if any were pruned


def write_root(root: driver.Root, is_frequent: Array, router: Router, folder: Path) -> RootOutput:
    """`is_frequent` marks the words that pass the pruning threshold."""
    columns, owners = OrderColumns.empty(folder), Spool(np.int32, folder)
    for run in slices(len(root.log10s)):
        words = np.arange(*run.indices(len(root.log10s)))
        words = words if root.keep is None else words[root.keep[run]]
        columns.words.append(len(columns.words) + np.arange(len(words)))
        columns.log10s.append(
            shared_with_padding(root.log10s[words], words, root.vocabulary.padding)
        )
        # <unk> and <s> are kept however rare, but the nodes drop them as contexts.
        is_context = is_frequent[words] & (words != END)
        owners.append(np.where(is_context, router.of_words(words), NO_NODE))
    return RootOutput(columns, owners, None if root.keep is None else new_positions(root.keep))


def write_node(
    estimation: driver.Estimation,
    router: Router,
    padding: int,
    job: Job,
    node: Node,
    shard: Shard,
    subtree: Subtree,
) -> list[Output]:
    """One for each of the node's orders."""
    owners = router.of_words(shard.words, node.suffix)
    owners[END] = NO_NODE
    outputs = []
    estimates = zip(shard.orders, driver.estimate_subtree(subtree, estimation, 1), strict=True)
    for order, (counted, (stored, keep)) in enumerate(estimates, node.first_order):
        keys = counted.rows.keys
        rows = np.empty(len(keys), ROW)
        rows["word"] = gather(shard.words, keys.astype(np.uint32))
        rows["log10"] = shared_with_padding(stored.probabilities, rows["word"], padding)
        if order < job.order:  # a row's owner follows from its suffix's and its first word
            first_words = gather(shard.words[prefixes_of(counted.contexts)], prefixes_of(keys))
            owners = router.longer(gather(owners, counted.rows.suffixes), first_words)
        rows["owner"] = owners if order < job.order else NO_NODE

        contexts = np.empty(len(counted.contexts), CONTEXT)
        contexts["successors"] = count_successors(_kept(keys, keep), slice(0, len(contexts)))
        contexts["backoff"] = stored.backoffs
        keep_contexts = above_threshold(counted.occurrences, order - 1, estimation.thresholds)
        records = _kept(contexts, keep_contexts), _kept(rows, keep)
        outputs.append(Output(*(workspace.write(job.folder, part) for part in records)))
    return outputs


def _kept(values: Array, keep: Array | None) -> Array:
    return values if keep is None else values[keep]
