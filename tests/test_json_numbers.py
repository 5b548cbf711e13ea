"""The numbers that `filter` adds to JSON records and to plain lines."""

import json
from decimal import Decimal

import numpy as np
import pytest

from smoothgram.tasks.filtering.json_records import with_fields, without_fields
from smoothgram.tasks.filtering.plain_records import with_columns


def written(values):
    values = np.array(values, np.float64)
    lines = with_fields(b'{"a": 0}\n' * len(values), {"x": values}, np.ones(len(values), bool))
    return [line.removeprefix('{"a": 0, "x": ')[:-1] for line in bytes(lines).decode().splitlines()]


def test_the_digits_are_those_of_repr():
    random = np.random.default_rng(0)
    edges = np.array([*2.0 ** np.arange(-1074, 1024), *(float(f"1e{n}") for n in range(-323, 309))])
    any_bits = random.integers(0, 0x7FF << 52, 20_000).view(np.float64)
    usual = random.lognormal(5, 5, 5000)
    values = [*edges, *np.nextafter(edges, 0), *any_bits, *-usual, *usual.round(2)]
    assert [*map(Decimal, written(values))] == [Decimal(repr(float(value))) for value in values]


@pytest.mark.parametrize(
    "text", ["0.0", "-0.0", "120.0", "0.00001", "1e-6", "1000000000000000.0", "1e+16", "-1.5e+300"]
)
def test_only_very_large_and_small_numbers_have_an_exponent(text):
    assert written([json.loads(text)]) == [text]


def test_what_is_not_finite_is_null():
    assert written([np.inf, -np.inf, np.nan]) == ["null"] * 3


def test_plain_lines_get_exactly_repr():
    values = [0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324]
    values += [digits * 10.0**power for power in range(-12, 20) for digits in (1, -1.25, 1 / 3)]
    column, keep = np.array(values), np.ones(len(values), bool)
    lines = with_columns(b"a\r\r\n" * len(values), [column, -column], keep)
    assert bytes(lines).decode() == "".join(f"{value!r}\t{-value!r}\ta\r\n" for value in values)


def test_an_old_score_is_found_at_any_offset():
    for before in range(140):
        for after in (b"", b'{"a": "' + b"perplexity " * 9 + b'"}\n'):
            start = b'{"a": "%b"' % (b"x" * before)
            lines = start + b', "perplexity": 1}\n' + after
            assert without_fields(lines, ["perplexity"]) == start + b"}\n" + after
