"""Sorting, finding and merging rows, and row numbers too large to reach by training."""

from collections import Counter
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smoothgram.backoff.columns import Columns, OrderColumns
from smoothgram.backoff.layouts import packing
from smoothgram.backoff.layouts.trie import (
    LOW_BITS,
    Trie,
    capacity,
    successors_in,
)
from smoothgram.jit.kernel import kernel
from smoothgram.rows import joining
from smoothgram.rows.builder import RowBuilder
from smoothgram.rows.index import ABSENT, RowIndex
from smoothgram.rows.keys import MAX_ROWS, make_keys
from smoothgram.rows.packed import Packing
from smoothgram.rows.sorting import sort_rows
from smoothgram.rows.storage import Storage
from smoothgram.rows.union import union

seeds = st.integers(0, 1000)
limits = st.sampled_from([1, 3, 1000, 1 << 20, 1 << 30])
threads = st.integers(1, 3)


def random_keys(seed, size, contexts, words):
    chance = np.random.default_rng(seed)
    return make_keys(chance.integers(contexts, size=size), chance.integers(words, size=size))


def assert_finds(keys, wanted, words, threads):
    places = keys.searchsorted(wanted)
    expected = np.where(np.append(keys, -1)[places] == wanted, places, ABSENT)
    found = RowIndex(keys, words, threads).find(wanted >> 32, wanted & LOW_BITS)
    assert np.array_equal(found, expected)


@given(seeds, st.sampled_from([0, 1, 50, 4000]), st.sampled_from([1, 3, 1000]), limits, limits)
def test_the_sort_is_stable_however_the_words_are_spread(seed, size, contexts, used, unused):
    keys = random_keys(seed, size, contexts, used)
    halves = (keys >> 32).astype(np.int32), keys.astype(np.uint32)
    ascending, origins, counts = sort_rows(*halves, contexts, used + unused)
    assert np.array_equal(origins, keys.argsort(kind="stable"))
    assert np.array_equal(ascending, keys[origins])
    assert np.array_equal(counts, np.bincount(keys >> 32, minlength=contexts))


@given(seeds, limits | st.just((1 << 21) - 1), st.integers(1, 9))
def test_packed_ngrams_compare_as_their_words_do(seed, words, order):
    ngrams = np.random.default_rng(seed).choice([0, words // 2, words - 1], (order, 50))
    packing = Packing.of(words)
    limbs = packing.pack(ngrams.astype(np.uint32))
    assert np.array_equal(np.lexsort(limbs[::-1]), np.lexsort(ngrams[::-1]))
    assert np.array_equal(packing.unpack(limbs.T.copy(), order), ngrams)


@pytest.mark.parametrize("in_files", [False, True])
@pytest.mark.parametrize(
    ("used", "words", "top"), [(1, 3, 4), (40, 40, 3), (6, 70_000, 5), (3, 70_000, 8)]
)
def test_built_rows_are_sorted_summed_and_closed(monkeypatch, tmp_path, in_files, used, words, top):
    """Buckets are small enough to spill, to be split again, and to differ past their first limb."""
    monkeypatch.setattr(joining, "_ROWS_A_BUCKET", 40)
    chance, expected = np.random.default_rng(top), Counter()
    storage = Storage(tmp_path if in_files else None, buffer_bytes=2000, largest_bucket=200)
    builder = RowBuilder(np.zeros((1, words), np.uint32), np.zeros(1, np.uint32), storage, 2)
    for order in range(2, top + 1):
        size = 600 if order == top else int(chance.choice([0, 200]))
        ngrams = chance.integers(words - used, words, (order, size), np.uint32)
        expected.update(map(tuple, ngrams.T.tolist()))
        unsorted = builder.start_order(size, fields=1)
        for piece in np.array_split(ngrams, 5, axis=1):
            unsorted.add(unsorted.partition(piece, np.ones_like(piece[:1])))
        builder.finish_order(unsorted, lambda ones, at, _: np.add.reduceat(ones, at, axis=1))
    closed = {n[i:j] for n in expected for j in range(len(n) + 1) for i in range(j - 1)}
    rows = [(word,) for word in range(words)]
    for order, (lower, built) in enumerate(pairwise(builder.orders), 2):
        prefixes = np.repeat(np.arange(len(rows)), lower.successors[:])
        rows = [(*rows[at], word) for at, word in zip(prefixes, built.words[:], strict=True)]
        assert rows == sorted(ngram for ngram in closed if len(ngram) == order)
        assert built.values[0][:].tolist() == [expected[row] for row in rows]


@given(seeds, st.sampled_from([0, 1, 50, 3000]), limits | st.just(MAX_ROWS), limits, threads)
def test_an_index_finds_its_rows_and_no_others(seed, size, contexts, words, threads):
    keys = np.unique(random_keys(seed, size, contexts, words))
    wanted = np.concatenate([keys, random_keys(seed + 1, 100, contexts, words)])
    assert_finds(keys, wanted, words, threads)


@pytest.mark.parametrize(("size", "words"), [(3000, 1 << 30), (300_000, 1 << 22)])
def test_keys_that_differ_only_in_bits_that_a_slot_does_not_store(size, words):
    keys = np.unique(random_keys(0, size, MAX_ROWS, words))
    twins = [keys ^ 1 << bit for bit in range(54, 63)]
    assert_finds(keys, np.concatenate([keys, *twins]), words, threads=3)


def test_an_absent_prefix_has_no_successors():
    index = RowIndex(np.arange(5), 5, 1)
    assert index.find(np.array([ABSENT, 0]), np.array([2, 2])).tolist() == [ABSENT, 2]


@given(st.sets(st.integers(0, 40)), st.sets(st.integers(0, 40)))
def test_a_union_tells_where_each_key_went(one, other):
    left, right = (np.array(sorted(side), np.int64) for side in (one, other))
    merged, left_rows, right_rows = union(left, right)
    assert merged.tolist() == sorted(one | other)
    assert np.array_equal(merged[left_rows], left) and np.array_equal(merged[right_rows], right)


@kernel
def _ranges(trie, limit, ranges):
    unigrams = trie.at_order(1)
    for node in range(len(ranges)):
        ranges[node, 0], ranges[node, 1] = unigrams.successors(node, limit)


@given(
    st.lists(st.sampled_from([0, 1, 1 << 30, 1 << 31, LOW_BITS - 1]), min_size=1, max_size=30),
    st.integers(1, 6),
)
def test_successors_are_found_past_four_billion_slots(sizes, rows_a_run):
    """Only the first order is real. The second is a number of slots, which are never read."""
    counts = np.array([successors_in.function(size) for size in sizes], np.uint32)
    edges = np.cumsum([0, *(capacity.function(count) for count in counts.tolist())])
    words, values = np.arange(len(sizes), dtype=np.uint32), np.zeros(len(sizes), np.float32)
    unigrams = OrderColumns(words, values, values, counts)
    rows = Columns([unigrams, OrderColumns(*(column[:0] for column in unigrams))], None)
    rows.context_runs = lambda order, threads: []
    with mock.patch.object(packing, "ROWS_A_RUN", rows_a_run):
        packer = packing.Packer(rows, 1)
    assert len(packer.wraps) == edges[-1] >> 32
    runs, sentinel, *_ = packer.pieces()
    cells = np.concatenate([*(runs.make(run).ravel() for run in runs.runs), sentinel])
    trie = Trie(cells, packer.orders, packer.wraps)
    ranges = np.zeros((len(sizes), 2), np.int64)
    _ranges(trie, edges[-1], ranges)
    assert np.array_equal(ranges, np.column_stack([edges[:-1], edges[1:]]))
