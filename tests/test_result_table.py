"""The table that calls return."""

import pickle
from datetime import date

import numpy as np
import pytest

from smoothgram.runtime.result_table import ResultTable

COLUMNS = {
    "word": [None, "<b>é</b>", "$x$\x1b"],
    "name": ["a", None, "c"],
    "bits": [0.5, 1.25, np.inf],
    "count": [1, 2, 3],
    "oov": [True, False, True],
    "item": [1, None, 3],
    "day": [date(2020, 1, 2), None, date(2021, 3, 4)],
}


def test_each_library_takes_it_whole():
    pandas, polars, pyarrow = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    table = ResultTable(COLUMNS)
    assert pyarrow.table(table).to_pydict() == COLUMNS
    assert polars.DataFrame(table).to_dict(as_series=False) == COLUMNS
    assert polars.Object not in polars.DataFrame(table).dtypes
    frame = pandas.DataFrame(table)
    assert list(frame) == list(COLUMNS)
    assert frame["bits"].tolist() == COLUMNS["bits"]
    assert frame["word"][1] == "<b>é</b>"


def test_it_needs_no_library():
    table = pickle.loads(pickle.dumps(ResultTable(COLUMNS)))
    assert table["name"][table["oov"]].tolist() == ["a", "c"]
    assert (table.num_rows, table.as_dict()) == (3, COLUMNS)
    assert list(table.rows())[1] == {name: values[1] for name, values in COLUMNS.items()}
    with pytest.raises(ValueError, match="one length"):
        ResultTable({"a": [1], "b": []})


def test_it_shows_its_first_rows_as_text():
    table = ResultTable({"<i>": COLUMNS["word"] * 1000})
    page = table._repr_html_()
    assert page.count("<tr>") == 21
    assert "&lt;b&gt;é" in page and "<b>" not in page and "<i>" not in page
    assert "\x1b" not in page + repr(table)
    assert repr(table).endswith("The first 20 of 3,000 rows.")
