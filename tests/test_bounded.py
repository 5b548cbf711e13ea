"""What is built a run at a time, with its scratch in files, has the bytes of one run in memory."""

from pathlib import Path

import numpy as np
import pytest
from at_scale import force_shards, sentences
from hypothesis import given, settings
from hypothesis import strategies as st

import smoothgram
from smoothgram.backoff.layouts import compacting, quantising
from smoothgram.formats.kenlm_binary import hash_tables
from smoothgram.rows import bins
from smoothgram.runtime.scratch import Scratch

TEXT = sentences(300)


def shrink_bins(patch):
    patch.setattr(bins, "_FAN_OUT_BITS", 2)
    patch.setattr(bins, "_RECORDS_A_BLOCK", 3)
    patch.setattr(bins, "_BLOCKS_A_READ", 2)
    patch.setattr(hash_tables, "_RANGE_BITS", 3)


def saved(model, name, **how):
    model.save(name, **how)
    return Path(name).read_bytes()


@pytest.mark.parametrize(
    ("name", "how"),
    [("a.sgram", {"compact": True}), ("a.sgram", {"quantize": 5}), ("a.bin", {})],
    ids=str,
)
@pytest.mark.parametrize(
    "options", [{}, {"boundaries": False}, {"smoothing": "laplace", "prune": "0,1"}], ids=str
)
def test_every_form_is_written_from_shards(folder, monkeypatch, name, how, options):
    monkeypatch.setattr(quantising, "_MOST_SAMPLES", 200)
    expected = saved(smoothgram.train(TEXT, 4, **options), name, **how)
    force_shards(monkeypatch, 400)
    shrink_bins(monkeypatch)
    monkeypatch.setattr(compacting, "_ROWS_A_RUN", 64)
    monkeypatch.setattr(quantising, "ROWS_A_RUN", 130)
    model = smoothgram.train(TEXT, 4, memory="2G", temp=folder, **options)
    assert saved(model, name, **how) == expected


def test_a_mean_by_runs_is_that_of_the_whole():
    values = np.random.default_rng(0).lognormal(0, 5, 1_000_003)
    assert quantising.mean_of(values) == values.mean()


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(1, 400), st.booleans()), max_size=90), st.integers(1, 40))
def test_a_hash_table_by_ranges_is_one_filled_in_order(entries, spare):
    size, sign = len(entries) + spare, 1 << 31
    extended = {key for key, is_extended in entries if is_extended}
    expected = [[0, 0, 0] for _ in range(size)]
    for row, (key, _) in enumerate(entries):
        bucket = key % size
        while expected[bucket][0] not in (0, key):
            bucket = (bucket + 1) % size
        expected[bucket] = [key, 0, row + sign * (key not in extended)]
    with pytest.MonkeyPatch.context() as patch:
        shrink_bins(patch)
        table = hash_tables.HashTable(size, 3, Scratch(None))
        records = [(key, row + sign, row) for row, (key, _) in enumerate(entries)]
        for target, fields, rows in (table.entries, 3, records), (table.extended, 1, [*extended]):
            array = np.array(rows, np.int64).reshape(-1, fields)
            target.add(array, table.homes(array))
        assert np.concatenate(list(table.pieces())).tolist() == expected
