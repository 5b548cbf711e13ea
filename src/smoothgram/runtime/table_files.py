"""Write columns as CSV, TSV or Parquet, for R, data frames and spreadsheets."""

import csv
import io
import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from smoothgram.runtime.errors import SmoothgramError, option, printable, quoted
from smoothgram.runtime.extras import require
from smoothgram.runtime.files import FileName, is_standard_output, open_output, plain_suffix
from smoothgram.runtime.messages import notice
from smoothgram.runtime.threads import slices

if TYPE_CHECKING:
    from smoothgram.runtime.result_table import ResultTable

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t"}
_PARQUET = (".parquet", ".pq")
_ROWS_A_RUN = 1 << 14
# A spreadsheet computes a cell that starts with one of these signs, even in quotes. A number, a
# dash or a sign alone is harmless.
_FORMULA = re.compile(r"\s*+(?!([-+][\d.,]+([eE][-+]?\d+)?%?|-Inf|-+|.)\s*\Z)[-+=@]")


def delimiter_for(path: FileName) -> str | None:
    """None for Parquet. Call it before long work, as it refuses what cannot be written."""
    suffix = ".tsv" if is_standard_output(path) else plain_suffix(path)
    if suffix in _PARQUET:
        require("pyarrow.parquet", "parquet", "writing Parquet")
    elif suffix not in _DELIMITERS:
        raise SmoothgramError(f"cannot write {path}: a table's name ends in .csv, .tsv or .parquet")
    return _DELIMITERS.get(suffix)


def write_table(table: "ResultTable", path: FileName, verbatim: bool) -> None:
    if (delimiter := delimiter_for(path)) is None:
        return _write_parquet(table, path)
    formulas: dict[str, None] = {}
    is_shown = is_standard_output(path) and sys.stdout.isatty()

    def cell(value: Any) -> str:
        text = _as_r_reads(value)
        if not verbatim and _FORMULA.match(text):
            formulas[text], text = None, f"'{text}"
        return printable(text) if is_shown else text

    with open_output(path) as stream:
        stream.write("\ufeff".encode() * (table.has_mark and not is_standard_output(path)))
        stream.write(delimited_lines([map(cell, table)], delimiter))
        for run in slices(table.num_rows, _ROWS_A_RUN):
            columns = (map(cell, column) for column in table.lists(run))
            stream.write(delimited_lines(zip(*columns, strict=True), delimiter))
    if formulas:
        notice(
            "put an apostrophe before text that a spreadsheet would run as a formula, such as "
            f"{quoted(next(iter(formulas)))}; Parquet and {option('verbatim', True)} add none"
        )


def delimited_lines(rows: Iterable[Iterable[str]], delimiter: str) -> bytes:
    lines = _Lines()
    csv.writer(lines, delimiter=delimiter).writerows(rows)
    return lines.getvalue().encode(errors="replace")


class _Lines(io.StringIO):
    """Ends rows with LF. Asked to do that, Python 3.11's writer would leave a CR unquoted."""

    def write(self, row: str) -> int:
        return super().write(row.removesuffix("\r\n") + "\n")


def _as_r_reads(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return "" if math.isnan(value) else str(value).replace("inf", "Inf")
    if isinstance(value, bool):
        return str(value).upper()
    return "" if value is None else str(value)


def _write_parquet(table: "ResultTable", path: FileName) -> None:
    import pyarrow
    from pyarrow import parquet

    def array(values: Sequence[Any]) -> Any:
        try:
            return pyarrow.array(values, from_pandas=True)  # so NaN is null
        except (pyarrow.ArrowException, OverflowError):  # as for JSON values of mixed types
            return pyarrow.array([None if value is None else str(value) for value in values])

    with open_output(path) as stream:
        parquet.write_table(pyarrow.table({name: array(table[name]) for name in table}), stream)
