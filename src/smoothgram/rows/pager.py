"""Arrays in temporary files, to which NumPy's arithmetic applies a run at a time.

`rows/paged.py` has the operations that are not elementwise. Code that keeps to both runs unchanged
on arrays in memory and on these, with the same results to the last bit.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.files import FileName
from smoothgram.runtime.limits import INTERPRETER, Limits, default_temp
from smoothgram.runtime.memory import Spool
from smoothgram.runtime.scratch import Column, Computed, has_room, total_of
from smoothgram.runtime.threads import ordered_map, slices

_MOST_DEFERRED = 10  # reads and operations in an expression, before its result is stored
_OPEN_FILES = 4096  # each array is one, and macOS allows 256 unless asked


@dataclass(frozen=True)
class Pager:
    """Where paged arrays go, and how much of them is in memory at once."""

    folder: FileName
    threads: int
    run_rows: int  # read in order
    range_rows: int  # read or written at random

    @classmethod
    def within(cls, limits: Limits, threads: int) -> Self:
        if sys.platform != "win32":
            import resource

            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            if 0 <= soft < (wanted := _OPEN_FILES if hard < 0 else min(_OPEN_FILES, hard)):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        range_rows = min(max((limits.total() - INTERPRETER) // 96, 1 << 20), 1 << 24)
        run_rows = max(range_rows // 64, 1 << 16)
        return cls(limits.temp or default_temp(), limits.threads(threads), run_rows, range_rows)

    @classmethod
    def unless_room(cls, size: int, limits: Limits, threads: int) -> Self | None:
        """None if work that takes `size` bytes fits in memory."""
        return None if has_room(size, limits) else cls.within(limits, threads)

    def page(self, column: Column) -> Array:
        """The column as it is, with no copy."""
        return cast(Array, Paged(self, column))

    def store(self, runs: Iterable[Array], dtype: Any) -> Array:
        spool = Spool(dtype, self.folder)
        for run in runs:
            spool.append(run)
        return self.page(spool)

    def loaded(self, array: Array, rows: slice) -> Array:
        """A copy of a range. It is read in runs, since deferred arithmetic has temporaries."""
        copy = np.empty(rows.stop - rows.start, array.dtype)
        for run in slices(len(copy), self.run_rows):
            copy[run] = array[rows.start + run.start : rows.start + run.stop]
        return copy

    def map_runs(self, work: Callable[[slice], Any], length: int) -> Iterator[Any]:
        return ordered_map(work, slices(length, self.run_rows), self.threads)


class Paged(NDArrayOperatorsMixin):
    """An immutable array of one dimension, which is typed as an `Array`. A slice of it is one.

    Arithmetic is deferred, so that a whole expression takes one pass. `a += b` rebinds `a`.
    """

    def __init__(self, pager: Pager, column: Column, cost: int = 1) -> None:
        self.pager, self._column, self.cost = pager, column, cost

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, rows: slice) -> Array:
        return self._column[rows]

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError("a paged array is read in slices")

    def __array_ufunc__(self, ufunc: Any, method: Any, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options.keys() - {"out"}:
            return NotImplemented
        return self.applied(ufunc, operands)

    def applied(self, function: Callable[..., Array], operands: tuple[Any, ...]) -> Array:
        """`function` of each run of the operands. One of length 1 is broadcast, as a number is."""
        arrays = [operand for operand in operands if _is_array(operand)]
        (length,) = {len(array) for array in arrays} - {1} or {1}
        operands = tuple(x[:] if _is_array(x) and len(x) != length else x for x in operands)

        def read(rows: slice) -> Array:
            return function(
                *(x[rows] if _is_array(x) and len(x) == length else x for x in operands)
            )

        cost = 1 + sum(getattr(array, "cost", 0) for array in arrays)
        result = Paged(self.pager, Computed(length, read), cost)
        return result.stored() if cost > _MOST_DEFERRED else cast(Array, result)

    def stored(self) -> Array:
        """With nothing deferred, for an array that will be read several times."""
        return cast(Array, self) if self.cost == 1 else self.pager.store(self.runs(), self.dtype)

    def runs(self) -> Iterator[Array]:
        return self.pager.map_runs(self.__getitem__, len(self))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self[:0].dtype

    def astype(self, dtype: Any) -> Array:
        return self.applied(partial(np.asarray, dtype=dtype), (self,))

    def view(self, dtype: Any) -> Array:
        return self.applied(lambda run: run.view(dtype), (self,))

    def sum(self) -> Any:
        return total_of(self)

    def min(self, initial: int) -> Any:
        return min([initial, *(run.min() for run in self.runs())])

    def max(self, initial: int) -> Any:
        return max([initial, *(run.max() for run in self.runs())])


def _is_array(operand: Any) -> bool:
    return isinstance(operand, Paged) or np.ndim(operand) > 0
