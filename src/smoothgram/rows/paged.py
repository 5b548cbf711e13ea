"""Operations on arrays of one dimension, which may be in memory or `Paged`.

A result is paged if any operand is. Random access goes by ranges: the links are partitioned by
the range of rows that they point into, and each range is then in memory once.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, cast
from weakref import finalize

import numpy as np

from smoothgram.rows import keys, sums
from smoothgram.rows import search as searching
from smoothgram.rows.index import ABSENT, link_all_suffixes
from smoothgram.rows.pager import Paged, Pager
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.memory import Spool
from smoothgram.runtime.threads import run_all, slices
from smoothgram.text.word_index import BEGIN

_ROWS_IN_CACHE = 1 << 15


def first_paged(*operands: object) -> Paged | None:
    return next((operand for operand in operands if isinstance(operand, Paged)), None)


def stored(array: Array) -> Array:
    """See `Paged.stored`."""
    return paged.stored() if (paged := first_paged(array)) is not None else array


def runs_of(array: Array) -> Iterator[Array]:
    paged = first_paged(array)
    return map(array.__getitem__, slices(len(array))) if paged is None else paged.runs()


def elementwise(function: Callable[..., Array]) -> Callable[..., Array]:
    """Let a function that treats each row alone take paged arrays."""

    def apply(*operands: Any) -> Array:
        paged = first_paged(*operands)
        return function(*operands) if paged is None else stored(paged.applied(function, operands))

    return apply


where = elementwise(np.where)


def by_runs(function: Callable[..., Array], arrays: list[Array], threads: int) -> Array:
    """As `elementwise`, for a long formula: in memory too it takes a few rows at a time."""
    if first_paged(*arrays) is not None or not len(arrays[0]):
        return elementwise(function)(*arrays)
    runs = slices(len(arrays[0]), _ROWS_IN_CACHE)
    return np.concatenate(run_all(lambda run: function(*(x[run] for x in arrays)), runs, threads))


def compressed(values: Array, mask: Array) -> Array:
    """`values[mask]`."""
    if (paged := first_paged(values, mask)) is None:
        return values.compress(mask)
    runs = paged.pager.map_runs(lambda run: values[run].compress(mask[run]), len(mask))
    return paged.pager.store(runs, values.dtype)


def new_positions(kept: Array) -> Array:
    """As in `rows/keys.py`."""
    if (paged := first_paged(kept)) is None:
        return keys.new_positions(kept)

    def runs() -> Iterator[Array]:
        done = 0
        for run in paged.runs():
            yield done + keys.new_positions(run)
            done += int(np.count_nonzero(run))

    return paged.pager.store(runs(), np.int32)


def gather(values: Array, links: Array) -> Array:
    """`values[links]`."""
    if (paged := first_paged(links, values)) is None:
        return sums.gather(values, links)

    def taker(rows: slice) -> Callable[[Array], Array]:
        table = paged.pager.loaded(values, rows)
        return lambda some: table.take(some - rows.start)

    return _routed(links, paged.pager).answers(len(values), taker, values.dtype)


def sum_into(links: Array, values: Array, size: int) -> Array:
    """As in `rows/sums.py`."""
    if (paged := first_paged(links, values)) is None:
        return sums.sum_into(links, values, size)
    zeros = np.broadcast_to(0.0, size)
    return _routed(links, paged.pager).updated(zeros, sums.add_into, values.astype(float))


def raised(targets: Array, links: Array, values: Array) -> Array:
    """Each target, or the largest of the values that link to it. `targets` may be overwritten."""
    if (paged := first_paged(links, targets, values)) is None:
        np.maximum.at(targets, links, values)
        return targets
    return _routed(links, paged.pager).updated(targets, np.maximum.at, values)


def search(sorted_keys: Array, wanted: Array) -> Array:
    """The int32 row of each wanted key in paged keys, or ABSENT."""
    pager = cast(Paged, sorted_keys).pager
    starts = range(pager.range_rows, len(sorted_keys), pager.range_rows)
    splitters = np.array([sorted_keys[at : at + 1][0] for at in starts], np.int64)

    def finder(rows: slice) -> Callable[[Array], Array]:
        table = pager.loaded(sorted_keys, rows)
        return lambda some: np.where(
            (found := searching.search(table, some)) == ABSENT, ABSENT, found + rows.start
        )

    routing = _Routing(wanted, lambda run: splitters.searchsorted(run, "right"), pager)
    return routing.answers(len(sorted_keys), finder, np.int32)


def keys_of(words: Array, successors: Array) -> Array:
    """An order's keys, from its last words and from how many successors each context has."""
    if (paged := first_paged(words, successors)) is None:
        prefixes = np.repeat(np.arange(len(successors), dtype=np.uint32), successors)
        return keys.make_keys(prefixes, words)

    def runs() -> Iterator[Array]:
        done = 0
        for contexts in slices(len(successors), paged.pager.run_rows):
            ends = np.cumsum(successors[contexts], dtype=np.int64)
            for rows in slices(int(ends[-1]), paged.pager.run_rows):
                sizes = np.diff(ends.clip(rows.start, rows.stop), prepend=rows.start)
                prefixes = np.repeat(np.arange(contexts.start, contexts.stop), sizes)
                yield keys.make_keys(prefixes, words[done + rows.start : done + rows.stop])
            done += int(ends[-1])

    return paged.pager.store(runs(), np.int64)


def suffix_links(keys_by_order: list[Array], threads: int) -> list[Array]:
    """As `link_all_suffixes`."""
    if first_paged(*keys_by_order) is None:
        return link_all_suffixes(keys_by_order, threads)
    links = [(keys_by_order[0] * 0).astype(np.int32)]
    links += [keys.words_of(bigrams).astype(np.int32) for bigrams in keys_by_order[1:2]]
    for lower, upper in pairwise(keys_by_order[1:]):
        contexts = gather(np.maximum(links[-1], 0), keys.prefixes_of(upper).astype(np.uint32))
        links.append(search(lower, keys.make_keys(contexts, keys.words_of(upper))))
    return links


def initial_rows(keys_by_order: list[Array]) -> Iterator[Array]:
    """For each order, a mask of the rows that start with `<s>`. They stand together."""
    low, high = BEGIN, BEGIN + 1  # their keys lie between these
    for order_keys in keys_by_order:
        is_before, is_not_after = order_keys < low, order_keys < high
        yield is_not_after & ~is_before
        low, high = int(is_before.sum()) << 32, int(is_not_after.sum()) << 32


class _Routing:
    """Queries in a file, with each run in a stable order by the range that they ask about."""

    def __init__(self, queries: Array, range_of: Callable[[Array], Array], pager: Pager) -> None:
        self._pager, self._runs = pager, slices(len(queries), pager.run_rows)
        self._queries = Spool(queries.dtype, pager.folder)
        self._rankings = Spool(np.uint32, pager.folder)  # none for a run that was in order
        self._ranked: dict[int, slice] = {}  # from a run's first row to its ranking
        sizes = []

        def partition(rows: slice) -> tuple[Array, Array | None, Array]:
            run = queries[rows]
            ranges = range_of(run).astype(np.uint16)  # which NumPy sorts in linear time
            if (ranges[:-1] <= ranges[1:]).all():
                return run, None, np.bincount(ranges)
            ranking = ranges.argsort(kind="stable")
            return run.take(ranking), ranking, np.bincount(ranges)

        for run, ranking, run_sizes in pager.map_runs(partition, len(queries)):
            if ranking is not None:
                start = len(self._rankings)
                self._ranked[len(self._queries)] = slice(start, start + len(ranking))
                self._rankings.append(ranking)
            self._queries.append(run)
            sizes.append(run_sizes)
        # _sizes[run, range] queries lie together: a *piece*.
        self._sizes = np.zeros((len(sizes), max(map(len, sizes), default=0)), np.int64)
        for row, run_sizes in zip(self._sizes, sizes, strict=True):
            row[: len(run_sizes)] = run_sizes
        self._ends = self._sizes.cumsum().reshape(self._sizes.shape)

    def _ranges(self, length: int) -> Iterator[tuple[slice, list[slice]]]:
        """Each range of an array of this length, and the pieces that ask about it."""
        for at, rows in enumerate(slices(length, self._pager.range_rows) or [slice(0, 0)]):
            yield rows, _pieces(self._sizes[:, at : at + 1], self._ends[:, at : at + 1])

    def answers(
        self, length: int, answerer: Callable[[slice], Callable[[Array], Array]], dtype: Any
    ) -> Array:
        """In the queries' own order. `answerer(rows)` answers those about one range."""
        by_range = Spool(dtype, self._pager.folder)
        for rows, pieces in self._ranges(length):
            answer = answerer(rows)
            for piece in pieces:
                by_range.append(answer(self._queries[piece]))
            del answer
        if not self._ranked and (np.diff(self._sizes.nonzero()[1]) >= 0).all():
            return self._pager.page(by_range)
        ends = self._sizes.T.cumsum().reshape(self._sizes.T.shape).T

        def restore(rows: slice) -> Array:
            at = rows.start // self._pager.run_rows
            run = np.concatenate([by_range[piece] for piece in _pieces(self._sizes[at], ends[at])])
            if ranking := self._ranked.get(rows.start):
                run[self._rankings[ranking]] = run.copy()
            return run

        return self._pager.store(self._pager.map_runs(restore, len(self._queries)), dtype)

    def updated(
        self, targets: Array, update: Callable[[Array, Array, Array], None], values: Array
    ) -> Array:
        """After `update(targets, links, values)`; each target meets its links in order."""

        def ranked(rows: slice) -> Array:
            ranking = self._ranked.get(rows.start)
            return values[rows].take(self._rankings[ranking]) if ranking else values[rows]

        routed = values
        if self._ranked:
            routed = self._pager.store(self._pager.map_runs(ranked, len(values)), values.dtype)

        results = Spool(targets.dtype, self._pager.folder)
        for rows, pieces in self._ranges(len(targets)):
            table = self._pager.loaded(targets, rows)
            for piece in pieces:
                update(table, self._queries[piece] - rows.start, routed[piece])
            results.append(table)
            del table
        return self._pager.page(results)


def _pieces(sizes: Array, ends: Array) -> list[slice]:
    pairs = zip(sizes[sizes > 0].tolist(), ends[sizes > 0].tolist(), strict=True)
    return [slice(end - size, end) for size, end in pairs]


_routings: dict[int, _Routing] = {}  # by the id of paged links, for as long as those live


def _routed(links: Array, pager: Pager) -> _Routing:
    if (routing := _routings.get(id(links))) is None:
        routing = _Routing(links.astype(np.uint32), lambda run: run // pager.range_rows, pager)
        if first_paged(links) is not None:
            _routings[id(links)] = routing
            finalize(links, _routings.pop, id(links))
    return routing
