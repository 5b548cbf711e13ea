"""The table that calls return. It is a `dict` of columns, which every data frame library takes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.display import Report, Sheet
from smoothgram.runtime.files import FileName

Column = Array | list[Any]

_SHOWN_ROWS = 20
_SHOWN_CHARACTERS = 40
_NUMBER_TYPES = {bool: np.bool_, int: np.int64, float: np.float64}


class ResultTable(Report, dict[str, Any]):
    """Columns of equal length, by name.

    `pandas.DataFrame(table)`, `polars.DataFrame(table)` and `pyarrow.table(table)` convert it.
    Numbers and strings are NumPy arrays, and a column of anything else is a list.
    """

    has_mark = False  # whether `save` starts CSV with a byte-order mark, as Excel needs for UTF-8

    def __init__(self, columns: Mapping[str, Sequence[Any] | Array]) -> None:
        super().__init__({name: as_column(values) for name, values in columns.items()})
        if len({*map(len, self.values())}) > 1:
            raise ValueError("the columns of a table must be of one length")

    @property
    def num_rows(self) -> int:
        """`len` counts the columns, as it does for any `dict`."""
        return len(next(iter(self.values()), ()))

    def rows(self) -> Iterator[dict[str, Any]]:
        """Each row, as a `dict` of Python's own values."""
        return (dict(zip(self, row, strict=True)) for row in zip(*self.lists(), strict=True))

    def lists(self, rows: slice = slice(None)) -> list[list[Any]]:
        """Each column, as a list of Python's own values."""
        parts = (column[rows] for column in self.values())
        return [part.tolist() if isinstance(part, np.ndarray) else part for part in parts]

    def save(self, path: FileName, verbatim: bool = False) -> None:
        """Write CSV, TSV or Parquet, by the suffix.

        In the first two, text such as `=1+1` gets an apostrophe before it unless `verbatim`, so
        that a spreadsheet does not run it.
        """
        from smoothgram.runtime.table_files import write_table

        write_table(self, path, verbatim)

    def as_dict(self) -> dict[str, Any]:
        return dict(zip(self, self.lists(), strict=True))

    def parts(self) -> list[Sheet | str]:
        first = self.lists(slice(_SHOWN_ROWS))
        align = "".join("<" if str in map(type, column) else ">" for column in first)
        rows = [[*map(_shown, row)] for row in zip(*first, strict=True)]
        note = f"The first {_SHOWN_ROWS} of {self.num_rows:,} rows."
        return [Sheet(rows, [*map(str, self)], align), *[note] * (self.num_rows > _SHOWN_ROWS)]


def as_column(values: Sequence[Any] | Array) -> Column:
    """An array if the values are of one plain type. Polars would not look inside any other.

    It tells an array of strings by the first value, so strings that start with None are a list.
    """
    if isinstance(values, np.ndarray):
        if values.dtype != object or (len(values) and type(values[0]) is str):
            return values
        if not len(values):
            return values.astype(str)
    kinds = {*map(type, values)}
    if kinds - {type(None)} == {str} and values[0] is not None:
        return np.array(values, object)
    if len(kinds) == 1 and (dtype := _NUMBER_TYPES.get(kinds.pop())):
        with suppress(OverflowError):
            return np.array(values, dtype)
    return list(values)


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    text = "" if value is None else str(value)
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 3] + "..."
