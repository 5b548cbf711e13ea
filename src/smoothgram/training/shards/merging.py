"""Merge the nodes' outputs into a model's columns, without comparing a single n-gram.

Each row names the node that owns it as a context, and that node lists its contexts in the same
order. So the next order is read off by taking from the nodes in turn: if the bigrams' owners are
3, 3, 7, the trigrams are the successors of node 3's first two contexts, then of node 7's first.

A run of rows opens every node's file. So where the nodes are too many for the rows that memory
holds, groups of them are merged first, each into the output of one larger node.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from smoothgram.backoff.columns import Columns, OrderColumns, whole_contexts
from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.memory import Spool
from smoothgram.runtime.messages import progress
from smoothgram.runtime.threads import ordered_map, slices
from smoothgram.training.shards import workspace
from smoothgram.training.shards.estimating import CONTEXT, ROW, Output, RootOutput
from smoothgram.training.shards.tree import NO_NODE, Job

# Takes each run of merged CONTEXT or ROW records: uint32, with a row for each field.
Sink = Callable[[Array], None]


def merge(
    job: Job, root: RootOutput, outputs: Sequence[Mapping[int, Output]], folder: Path, threads: int
) -> Columns:
    """`outputs` are each node's, from order 2. Their files go as they are used."""
    merger = _Merger(job, job.merge_size(len(set().union(*outputs))), threads)
    orders, owners = [root.columns], root.owners
    with progress("Merging", len(outputs)) as advance:
        for by_node in outputs:
            lower, upper = orders[-1], OrderColumns.empty(folder)
            next_owners = None if by_node is outputs[-1] else Spool(np.int32, folder)
            runs = map(owners.__getitem__, slices(len(owners), merger.rows_a_run))
            merger.merge(
                runs, by_node, _completing(lower), _filling(upper, next_owners, root.new_ids)
            )
            orders.append(upper)
            owners = owners if next_owners is None else next_owners
            advance(1)
    return Columns(orders, folder)


def _completing(lower: OrderColumns[Spool]) -> Sink:
    def take(contexts: Array) -> None:
        successors, backoffs = contexts
        lower.successors.append(successors)
        lower.backoffs.append(backoffs.view(np.float32))

    return take


def _filling(upper: OrderColumns[Spool], next_owners: Spool | None, new_ids: Array | None) -> Sink:
    def take(rows: Array) -> None:
        words, log10s, owners = rows
        upper.words.append(words if new_ids is None else new_ids[words])
        upper.log10s.append(log10s.view(np.float32))
        if next_owners is not None:
            next_owners.append(owners.view(np.int32))

    return take


def _appending(path: Path) -> Sink:
    path.touch()
    return lambda fields: workspace.append(path, fields.T)


@dataclass(frozen=True)
class _Merger:
    job: Job
    rows_a_run: int
    threads: int

    def merge(
        self,
        owners: Iterable[Array],
        outputs: Mapping[int, Output],
        take_contexts: Sink,
        take_rows: Sink,
    ) -> None:
        """One order. `owners` are int32 runs: each context's node, or NO_NODE, in model order."""
        nodes = max(outputs, default=0) + 1
        if nodes > self.job.fan_in:
            # The square root shares the files evenly between this level and the one below.
            groups = min(math.isqrt(nodes) + 1, self.job.fan_in)
            owners, outputs = self._in_groups(owners, outputs, math.ceil(nodes / groups))
            nodes = groups
        contexts = _Streams(
            {node: files.contexts for node, files in outputs.items()}, nodes, CONTEXT
        )
        rows = _Streams({node: files.rows for node, files in outputs.items()}, nodes, ROW)

        def read_contexts(claim: _Claim) -> tuple[Array, Array]:
            fields = np.zeros((2, len(claim.owners)), np.uint32)
            has_owner = claim.owners != NO_NODE
            for field, found in zip(fields, contexts.read(claim), strict=True):
                field[has_owner] = found
            return claim.owners, fields

        def row_claims() -> Iterator[_Claim]:
            claims = (
                contexts.claim(run_owners, (run_owners != NO_NODE).astype(np.uint32))
                for run_owners in owners
            )
            for run_owners, fields in ordered_map(read_contexts, claims, self.threads):
                take_contexts(fields)
                successors = fields[0]
                for run, _ in whole_contexts(successors, self.rows_a_run):
                    yield rows.claim(run_owners[run], successors[run])

        for fields in ordered_map(rows.read, row_claims(), self.threads):
            take_rows(fields)
        for output in outputs.values():
            output.contexts.unlink()
            output.rows.unlink()

    def _in_groups(
        self, owners: Iterable[Array], outputs: Mapping[int, Output], width: int
    ) -> tuple[Iterator[Array], dict[int, Output]]:
        """The same job with one node for each `width` of these."""
        folder = self.job.folder
        members: dict[int, dict[int, Output]] = {}
        for node, output in outputs.items():
            members.setdefault(node // width, {})[node % width] = output
        outer = workspace.new_path(folder)  # each context's group
        inner = {group: workspace.new_path(folder) for group in members}  # and its member of that
        for path in (outer, *inner.values()):
            path.touch()
        for run in owners:
            workspace.append(outer, run // width)  # NO_NODE stays so
            for group, in_group in _by_group(run[run != NO_NODE], width):
                workspace.append(inner[group], in_group)
        merged = {}
        for group, path in inner.items():
            merged[group] = Output(workspace.new_path(folder), workspace.new_path(folder))
            self.merge(self._used_up(path), members[group], *map(_appending, merged[group]))
        return self._used_up(outer), merged

    def _used_up(self, path: Path) -> Iterator[Array]:
        """A file of owners, in runs. It goes after the last."""
        first = 0
        while len(run := workspace.read(path, np.int32, first, self.rows_a_run)):
            yield run
            first += len(run)
        path.unlink()


def _by_group(nodes: Array, width: int) -> Iterator[tuple[int, Array]]:
    """Each group that occurs, and which of its members do, in their order."""
    groups = (nodes // width).astype(np.uint16)  # which NumPy sorts in linear time
    members = (nodes % width)[groups.argsort(kind="stable")]
    for group, in_group in enumerate(np.split(members, np.cumsum(np.bincount(groups)))):
        if len(in_group):
            yield group, in_group


class _Claim(NamedTuple):
    """The next `sizes[i]` records of node `owners[i]`, for each i in turn."""

    owners: Array  # int32; the size is 0 for NO_NODE
    sizes: Array  # uint32
    firsts: Array  # int64, by node: where in its file they start
    totals: Array  # and how many they are


class _Streams:
    """A file for each node. Claims are made in order, so that threads can read them in any."""

    def __init__(self, paths: Mapping[int, Path], nodes: int, dtype: Any) -> None:
        self._paths, self._dtype, self._claimed = paths, dtype, np.zeros(nodes, np.int64)

    def claim(self, owners: Array, sizes: Array) -> _Claim:
        totals = np.zeros(len(self._claimed), np.int64)
        _total_by_owner(owners, sizes, totals)
        self._claimed += totals
        return _Claim(owners, sizes, self._claimed - totals, totals)

    def read(self, claim: _Claim) -> Array:
        """Its records as uint32, with a row for each field."""
        cursors = np.cumsum(claim.totals) - claim.totals
        records = np.empty(claim.totals.sum(), self._dtype)
        for node in np.flatnonzero(claim.totals).tolist():
            target = records[cursors[node] :][: claim.totals[node]]
            workspace.read_into(self._paths[node], int(claim.firsts[node]), target)
        fields = np.empty((len(self._dtype.names), len(records)), np.uint32)
        _interleave(claim.owners, claim.sizes, cursors, records.view(np.uint32), fields)
        return fields


@kernel
def _total_by_owner(owners: Array, sizes: Array, totals: Array) -> None:
    """Sum `sizes` into `totals`, by node. NO_NODE's sizes are 0, so they may go to node 0."""
    for at in range(len(owners)):
        totals[unsigned(max(owners[at], 0))] += sizes[at]


@kernel
def _interleave(owners: Array, sizes: Array, cursors: Array, records: Array, fields: Array) -> None:
    """For each i, copy the next `sizes[i]` records of node `owners[i]` to columns of `fields`.

    `records` is flat uint32, sorted by node, and `cursors[node]` is that node's next record.
    """
    done = 0
    for at in range(len(owners)):
        owner = unsigned(max(owners[at], 0))
        first = cursors[owner] * len(fields)
        cursors[owner] += sizes[at]
        for _ in range(signed(sizes[at])):
            for field in range(len(fields)):
                fields[field, unsigned(done)] = records[unsigned(first + field)]
            first, done = first + len(fields), done + 1
