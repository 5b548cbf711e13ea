"""Reading a file in parts, or a long line in pieces, changes nothing."""

import gzip
from pathlib import Path

import pytest
from at_scale import as_text, sentences
from hypothesis import given
from hypothesis import strategies as st

import smoothgram
from smoothgram import SmoothgramError
from smoothgram.text import sources
from smoothgram.text.corpus import read_blocks
from smoothgram.text.file_parts import divide, files_of

WORDS = ["a", "Bc", "a", "ΟΔΟΣ", "日本", "é", "x,", " ", "\u3000", "\ufeffa", "<unk>", "\n", "\r"]
FAULTS = ["<s>", "</s>", "a</s>", "\udcff"]


def outcome(path, **options):
    try:
        smoothgram.train(path, 3, "witten-bell", output="model.sgram", **options)
    except SmoothgramError as error:
        return str(error).partition(": ")[0]  # the place
    return Path("model.sgram").read_bytes()


@given(
    words=st.lists(st.sampled_from(WORDS * 4 + FAULTS), min_size=10, max_size=40),
    tokenizer=st.sampled_from(["whitespace", "words", "chars"]),
    boundaries=st.booleans(),
    lowercase=st.booleans(),
)
def test_lines_that_are_cut(write, words, tokenizer, boundaries, lowercase):
    options = {"tokenizer": tokenizer, "boundaries": boundaries, "lowercase": lowercase}
    path = write("text", " ".join(["first line\n", *words]).encode(errors="surrogateescape"))
    expected = outcome(path, bad_lines="skip", **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "BLOCK_BYTES", 4)
        assert outcome(path, bad_lines="skip", **options) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_long_line_comes_in_small_blocks(write, monkeypatch, encoding):
    line = " ".join(sentences(1000))
    path = write("text", f"a\n{line}\nb".encode(encoding))
    expected = outcome(path, encoding=encoding)
    monkeypatch.setattr(sources, "BLOCK_BYTES", 100)
    assert max(len(block.data) for block in read_blocks(path, encoding, cuts_lines=True)) < 500
    assert outcome(path, encoding=encoding) == expected
    write("text", f"a\n{line}\n{line} <s> b\n".encode(encoding))
    assert outcome(path, encoding=encoding).endswith("line 3")


@given(lengths=st.lists(st.integers(0, 30), min_size=1, max_size=12), count=st.integers(1, 20))
def test_parts_hold_each_line_once(write, lengths, count):
    text = as_text(f"{at}" + "x" * length for at, length in enumerate(lengths))
    files = [write("a", text[:-1]), write("b", gzip.compress(text.encode())), write("c", text)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "BLOCK_BYTES", 4)
        parts = divide(files_of(files), count, None, "utf-8")
        blocks = [block for part in parts for block in read_blocks(part)]
    assert b"".join(block.data for block in blocks).decode() == text * 3
    assert sum(block.starts_source for block in blocks) == 3
    assert len(parts) <= count
