"""Working arrays that are as long as a model's orders, and so may have to live in files."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.files import FileName
from smoothgram.runtime.limits import COMPILER, INTERPRETER, Limits, default_temp
from smoothgram.runtime.memory import Spool, available_memory

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

ALWAYS_FITS = 1 << 25  # bytes for which the machine need not be asked
_ROWS_A_SUM = 1 << 16


class Column(Protocol):
    """An array, a spool, or one field of a layout."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


def has_room(size: int, limits: Limits) -> bool:
    """Whether work that takes `size` bytes fits in memory."""
    return size <= ALWAYS_FITS or size <= limits.total() - INTERPRETER - COMPILER


class MemorySpool:
    """A `Spool` that needs no file. It keeps the pieces themselves, so they must not change."""

    def __init__(self, dtype: "DTypeLike") -> None:
        self._pieces: list[Array] = [np.zeros(0, dtype)]
        self._ends = [0]

    def append(self, piece: Array) -> None:
        self._pieces.append(piece.reshape(-1))
        self._ends.append(len(self) + piece.size)

    def __len__(self) -> int:
        return self._ends[-1]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        parts, at = [], bisect_right(self._ends, start)
        while start < stop:
            parts.append(self._pieces[at][start - self._ends[at - 1] :][: stop - start])
            start, at = self._ends[at], at + 1
        return parts[0] if len(parts) == 1 else np.concatenate([self._pieces[0], *parts])


@dataclass(frozen=True)
class Scratch:
    """Where working arrays go: in nameless files in `folder`, or with none, in memory."""

    folder: FileName | None

    @classmethod
    def for_bytes(cls, size: int, folder: FileName | None) -> "Scratch":
        """In `folder` if there is one. Otherwise in memory, unless `size` would strain it."""
        if folder is None and size > ALWAYS_FITS and size > available_memory() // 2:
            return cls(default_temp())
        return cls(folder)

    def spool(self, dtype: "DTypeLike") -> Spool | MemorySpool:
        return MemorySpool(dtype) if self.folder is None else Spool(dtype, self.folder)


@dataclass(frozen=True)
class Computed:
    """A column whose runs are worked out whenever they are read."""

    length: int
    read: Callable[[slice], Array]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: slice) -> Array:
        return self.read(slice(*rows.indices(self.length)[:2]))


def total_of(column: Column) -> Any:
    """NumPy's sum of the whole array, to the last bit: it adds by halves, cut at multiples of 8."""

    return _total(column, 0, len(column))


def _total(column: Column, start: int, stop: int) -> Any:
    if stop - start <= _ROWS_A_SUM:
        return column[start:stop].sum()
    middle = start + (stop - start) // 16 * 8
    return _total(column, start, middle) + _total(column, middle, stop)
