"""Collapsing repeated windows changes no count, and keeps little more than the distinct ones."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import smoothgram
from smoothgram.counts import collapsing
from smoothgram.counts.counter import NgramCounter
from smoothgram.counts.radix import Packing
from smoothgram.runtime.threads import ordered_map
from smoothgram.text.padding import WORD_BITS
from smoothgram.text.vocabulary import arrange, word_spans
from smoothgram.text.word_index import END, hash_words
from smoothgram.training.shards import opening

GAP = WORD_BITS


def window_at(tokens, end, order):
    start = end
    while end - start + 1 < order and (start == end or tokens[start] not in (END, GAP)):
        start -= 1
    assert start >= 0
    return tuple(tokens[start : end + 1])


def plain_windows(blocks, order):
    tokens = [*[GAP] * (order - 1), *np.concatenate(blocks).tolist(), GAP]
    return Counter(window_at(tokens, end, order) for end in range(order - 1, len(tokens)))


def weighted_windows(pieces, order):
    found = Counter()
    for piece in pieces:
        tokens = piece.tokens.tolist()
        for end in np.flatnonzero(piece.weights).tolist():
            found[window_at(tokens, end, order)] += int(piece.weights[end])
    return found


def collapsed(blocks, order, threads):
    def read(digest):
        return ordered_map(lambda block: digest(block) or block, blocks, threads)

    return list(collapsing.collapsed_pieces(read, order, threads, lambda: 0))


@given(
    blocks=st.lists(st.lists(st.sampled_from([0, 3, 3, 4, END, GAP]), max_size=40), min_size=1),
    order=st.sampled_from([1, 2, 3, 5, 8, 9, 17, 64]),
)
def test_every_window_keeps_its_count(blocks, order):
    blocks = [np.array(block * 2, np.uint32) for block in blocks]
    assert weighted_windows(collapsed(blocks, order, 1), order) == plain_windows(blocks, order)


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("limit", ["cells", "windows"])
def test_segments_that_fill_up_lose_nothing(monkeypatch, threads, limit):
    monkeypatch.setattr(collapsing, "_CELLS_A_CHUNK", 2000)
    monkeypatch.setattr(collapsing, "_FIRST_BUCKETS", 64)
    monkeypatch.setattr(collapsing, "_SEAMS_A_PIECE", 7)
    if limit == "cells":
        monkeypatch.setattr(collapsing, "_FEWEST_CELLS", 12_000)
    else:
        monkeypatch.setattr(collapsing, "_MOST_WINDOWS", 10_000)
    text = np.random.default_rng(0).zipf(1.7, 100_000).astype(np.uint32)
    blocks = np.array_split(text, 20)
    pieces = collapsed(blocks, 4, threads)
    assert len(pieces) > 6
    assert weighted_windows(pieces, 4) == plain_windows(blocks, 4)


@pytest.mark.parametrize("threads", [1, 4])
def test_what_is_kept_follows_the_distinct_windows(threads):
    block = np.random.default_rng(0).integers(3, 1000, 5000).astype(np.uint32)
    pieces = collapsed([block] * 600, 5, threads)
    assert sum(piece.windows for piece in pieces) < (threads + 1) * len(block)
    assert sum(int(piece.weights.sum()) for piece in pieces) == 600 * len(block) + 1


def test_repeats_are_found_after_a_long_stretch_without_any():
    block = np.random.default_rng(0).integers(3, 1000, 60_000).astype(np.uint32)
    pieces = collapsed([block] * 12, 3, 1)
    assert weighted_windows(pieces, 3) == plain_windows([block] * 12, 3)
    assert 1.1 * len(block) < sum(piece.windows for piece in pieces) < 3 * len(block)


@pytest.mark.parametrize("weight_bits", [1, 3, 20])
def test_a_weight_counts_as_so_many_copies(monkeypatch, weight_bits):
    random = np.random.default_rng(0)
    windows = random.integers(3, 7, (50, 2)).astype(np.uint32)
    weights = random.integers(0, 40, 50).astype(np.uint32)
    monkeypatch.setattr(NgramCounter, "link_words", lambda *_: None)  # contexts are not counted
    copies = np.repeat(windows, weights, axis=0).ravel()
    expected = list(NgramCounter(copies, 7, 1, stride=2).orders(2, False))
    packing = Packing(20 + weight_bits, 20, (1 << weight_bits) - 1)
    monkeypatch.setattr(Packing, "of", lambda *_, **__: packing)
    found = NgramCounter(windows.ravel(), 7, 1, stride=2, weights=weights).orders(2, False)
    for rows, plain in zip(found, expected, strict=True):
        assert rows.counts.tolist() == plain.counts.tolist()
        assert rows.adjusted.tolist() == plain.adjusted.tolist()


def test_the_largest_text_leaves_a_bit_for_weights():
    assert Packing.of((1 << 31) - 2, (1 << 31) - 3) == Packing(32, 31, 1)


def test_repetitive_text_stays_in_memory_under_a_limit(tmp_path, monkeypatch):
    """Its 2M tokens alone would need more than the 20M that the limit leaves."""
    monkeypatch.setattr(opening, "counted_in_shards", None)
    lines = [" ".join(f"w{line * word % 97}" for word in range(18)) for line in range(100)]
    (tmp_path / "text").write_text("\n".join(lines * 1000))
    limited = smoothgram.train(tmp_path / "text", 3, "witten-bell", memory="330M", threads=2)
    plain = smoothgram.count(lines * 100, 3)
    expected = smoothgram.train(counts=[plain] * 10, smoothing="witten-bell")
    assert limited.score(lines[5]) == expected.score(lines[5])


def test_words_whose_hashes_start_alike_are_numbered_by_the_rest():
    words = word_spans(["<unk>", "<s>", "</s>", *map(str, range(300_000))])
    hashes = np.empty(len(words.starts), np.uint64)
    hash_words(words, hashes)
    assert len(np.unique(hashes >> np.uint64(32))) < len(hashes)
    _, ids = arrange(words, threads=3)
    assert np.array_equal(np.argsort(ids[3:]), np.argsort(hashes[3:]))
