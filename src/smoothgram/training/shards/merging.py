"""Merge the nodes' outputs into a model's columns, without comparing a single n-gram.

Each row names the node that owns it as a context, and that node lists its contexts in the same
order. So the next order is read off by taking from the nodes in turn.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from smoothgram.backoff.columns import Columns, OrderColumns, whole_contexts
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.jit import kernel
from smoothgram.runtime.memory import Spool
from smoothgram.runtime.messages import progress
from smoothgram.runtime.threads import ordered_map, slices
from smoothgram.training.shards import workspace
from smoothgram.training.shards.estimating import CONTEXT, ROW, Output
from smoothgram.training.shards.root import Root


class _Streams:
    """A file for each node, each read from front to back."""

    def __init__(self, paths: Mapping[int, Path], nodes: int, dtype: Any) -> None:
        self._paths, self._dtype, self._done = paths, dtype, np.zeros(nodes, np.int64)

    def claim(self, owners: Array, sizes: Array) -> tuple[Array, Array]:
        """Where in each file the next `sizes[i]` of `owners[i]` start, and how many they are."""
        wanted = np.zeros(len(self._done), np.int64)
        _total_by_owner(owners, sizes, wanted)
        self._done += wanted
        return self._done - wanted, wanted

    def read(self, owners: Array, sizes: Array, firsts: Array, wanted: Array) -> Array:
        """Those records, interleaved, with a row for each field."""
        cursors = np.cumsum(wanted) - wanted
        records = np.empty(wanted.sum(), self._dtype)
        for node in np.flatnonzero(wanted).tolist():
            own = records[cursors[node] :][: wanted[node]]
            workspace.read_into(self._paths[node], int(firsts[node]), own)
        fields = np.empty((len(self._dtype.names), len(records)), np.uint32)
        _interleave(owners, sizes, cursors, records.view(np.uint32), fields)
        return fields


def merge(
    root: Root, outputs: Sequence[Mapping[int, Output]], folder: Path, rows_a_run: int, threads: int
) -> Columns:
    """`outputs` are each node's, from order 2. Their files go as they are used."""
    orders, owners = [root.columns], root.owners
    with progress("Merging", len(outputs)) as advance:
        for own in outputs:
            orders.append(OrderColumns.empty(folder))
            next_owners = None if own is outputs[-1] else Spool(np.int32, folder)
            _merge_order(
                orders[-2], owners, own, orders[-1], next_owners, root.new_ids, rows_a_run, threads
            )
            for path in chain(*own.values()):
                path.unlink()
            owners = owners if next_owners is None else next_owners
            advance(1)
    return Columns(orders, folder)


def _merge_order(
    lower: OrderColumns,
    owners: Spool,
    outputs: Mapping[int, Output],
    upper: OrderColumns,
    next_owners: Spool | None,
    new_ids: Array | None,
    rows_a_run: int,
    threads: int,
) -> None:
    """Complete `lower`, whose rows have these `owners`, and fill the rows of `upper`."""
    nodes = max(outputs, default=0) + 1
    contexts = _Streams({node: own.contexts for node, own in outputs.items()}, nodes, CONTEXT)
    rows = _Streams({node: own.rows for node, own in outputs.items()}, nodes, ROW)

    def claimed_contexts() -> Iterator[tuple[Array, ...]]:
        for run in slices(len(owners), rows_a_run):
            own = owners[run]
            sizes = (own >= 0).astype(np.uint32)
            yield own, sizes, *contexts.claim(own, sizes)

    def read_contexts(claim: tuple[Array, ...]) -> tuple[Array, Array, Array]:
        own, has_owner = claim[0], claim[1] > 0
        followers, backoffs = np.zeros((2, len(own)), np.uint32)
        followers[has_owner], backoffs[has_owner] = contexts.read(*claim)
        return own, followers, backoffs.view(np.float32)

    def claimed_rows() -> Iterator[tuple[Array, ...]]:
        for own, followers, backoffs in ordered_map(read_contexts, claimed_contexts(), threads):
            lower.followers.append(followers)
            lower.backoffs.append(backoffs)
            for run, _ in whole_contexts(followers, rows_a_run):
                yield own[run], followers[run], *rows.claim(own[run], followers[run])

    for words, log10s, own in ordered_map(lambda claim: rows.read(*claim), claimed_rows(), threads):
        upper.words.append(words if new_ids is None else new_ids[words])
        upper.log10s.append(log10s.view(np.float32))
        if next_owners is not None:
            next_owners.append(own.view(np.int32))


@kernel
def _total_by_owner(owners: Array, sizes: Array, totals: Array) -> None:
    for at in range(len(owners)):
        totals[unsigned(max(owners[at], 0))] += sizes[at]


@kernel
def _interleave(owners: Array, sizes: Array, cursors: Array, records: Array, fields: Array) -> None:
    done = 0
    for at in range(len(owners)):
        owner = unsigned(max(owners[at], 0))
        first = cursors[owner] * len(fields)
        cursors[owner] += sizes[at]
        for _ in range(signed(sizes[at])):
            for field in range(len(fields)):
                fields[field, unsigned(done)] = records[unsigned(first + field)]
            first, done = first + len(fields), done + 1
