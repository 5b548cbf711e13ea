"""`Output` writes the same bytes to every kind of stream, on any number of threads."""

import gzip
import os
import sys

import numpy as np
import pytest

from smoothgram.backoff import columns
from smoothgram.backoff.columns import Columns, OrderColumns
from smoothgram.runtime import output
from smoothgram.runtime.files import open_output
from smoothgram.runtime.output import Output, Runs

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux maps its output")

DATA = np.resize(np.arange(251, dtype=np.uint8), 9 << 20)
# Many tiny runs, an empty one, one that ends on a page, and one of several pages.
ENDS = [*range(1500), 1499, 700_001, 2 << 20, 7_000_000, len(DATA)]


def write_data(stream, threads):
    runs, seen = list(map(slice, [0, *ENDS], ENDS)), []
    with Output(stream, threads) as out:
        out.write_runs(Runs(DATA.__getitem__, runs), lambda run, array: seen.append(run))
    assert seen == runs


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("mode", ["wb", "w+b", "a+b"])
def test_the_stream_can_be_written_before_and_after(tmp_path, mode, threads):
    with (tmp_path / "out").open(mode) as stream:
        stream.write(b"before")
        write_data(stream, threads)
        stream.write(b"after")
    assert (tmp_path / "out").read_bytes() == b"before" + DATA.tobytes() + b"after"


def test_compressed(tmp_path):
    with open_output(tmp_path / "out.gz") as stream:
        write_data(stream, 5)
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()) == DATA.tobytes()


def test_what_lies_further_on_in_a_file_stays(tmp_path):
    (tmp_path / "out").write_bytes(bytes(len(DATA)) + b"end")
    with (tmp_path / "out").open("r+b") as stream:
        write_data(stream, 5)
    assert (tmp_path / "out").read_bytes() == DATA.tobytes() + b"end"


@on_linux
def test_short_writes_where_pages_cannot_be_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "_madvise", lambda: lambda *arguments: -1)
    monkeypatch.setattr(os, "pwritev", lambda fd, parts, at: os.pwrite(fd, parts[0][:500_000], at))
    with open_output(tmp_path / "out") as stream:
        write_data(stream, 5)
    assert (tmp_path / "out").read_bytes() == DATA.tobytes()


@on_linux
@pytest.mark.parametrize("threads", [1, 5])
def test_a_file_that_cannot_grow_is_an_error_and_leaves_nothing(tmp_path, threads):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5 << 20, before[1]))
    try:
        with pytest.raises(OSError, match="too large"), open_output(tmp_path / "out") as stream:
            write_data(stream, threads)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("share_with_successors", [0.02, 0.7])
def test_columns_give_the_words_of_any_run(monkeypatch, share_with_successors):
    monkeypatch.setattr(columns, "_CONTEXTS_A_BLOCK", 4)
    monkeypatch.setattr(columns, "ROWS_A_RUN", 8)
    chance, orders = np.random.default_rng(0), []
    ngrams = [[(word,) for word in range(3000)]]
    for _ in range(3):
        size = len(ngrams[-1])
        counts = chance.integers(1, 6, size) * (chance.random(size) < share_with_successors)
        words = np.array([ngram[-1] for ngram in ngrams[-1]], np.uint32)
        orders.append(OrderColumns(words, words, words, counts.astype(np.uint32)))
        pairs = zip(ngrams[-1], counts, strict=True)
        ngrams.append([(*ngram, word) for ngram, count in pairs for word in range(count)])
    words_of = Columns(orders, None).word_reader(2)
    for order, expected in enumerate(ngrams[:3], 1):
        for start in range(0, len(expected), 97):
            rows = slice(start, min(start + 100, len(expected)))
            assert list(map(tuple, words_of(order, rows).T.tolist())) == expected[rows]
