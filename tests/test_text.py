"""Text in: files, iterables, encodings, splitting and tokenizers."""

import re
import unicodedata

import numpy as np
import plain
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from xopen import xopen

import smoothgram
from smoothgram import SmoothgramError
from smoothgram.text import sources
from smoothgram.text.collector import WordCollector
from smoothgram.text.corpus import item_blocks
from smoothgram.text.recipe import Recipe
from smoothgram.text.sources import Block
from smoothgram.text.splitting import split
from smoothgram.text.vocabulary import spelling

RED = ["red fox", "red hen"]


@pytest.fixture
def trained(folder):
    """The bytes of the model of a corpus."""

    def trained(corpus, **options):
        smoothgram.train(corpus, 3, **options).save("trained.sgram")
        return (folder / "trained.sgram").read_bytes()

    return trained


def tokens(text, tokenizer, unknown="<unk>"):
    return Recipe(tokenizer, revision=1).apply(Block(text.encode()), unknown).decode().split()


def words_of(spans):
    return [spelling(spans, at) for at in range(len(spans.starts))]


@pytest.mark.parametrize(
    "text",
    [
        "red fox\nred hen",
        "red fox\r\nred hen\r\n",
        "\ufeffred fox\n\ufeffred hen\n",
        "\n \nred \t fox \n\n  red hen\n\n",
        "red \x0b fox\nred\0hen\x0c\n",
        "<s> red fox </s>\nred hen </s>\n<s> </s>\n",
    ],
    ids=ascii,
)
def test_spellings_of_the_same_text(trained, write, text):
    assert trained(write("t.txt", text)) == trained(RED)


def test_every_kind_of_corpus(trained, corpus, write):
    mixed = [write("first.txt", "red fox"), ["red", "hen"]]
    kinds = [corpus, str(corpus), [corpus], iter(RED), map(str.split, RED), np.array(RED), mixed]
    with corpus.open() as lines:
        assert {trained(kind) for kind in [*kinds, lines]} == {trained(RED)}


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compressed_text(trained, run, folder, suffix):
    for line in RED:  # two members, as `cat` or a parallel compressor makes
        with xopen(f"t.{suffix}", "at", threads=0) as file:
            print(line, file=file)
    assert trained(f"t.{suffix}") == trained(RED)
    data = (folder / f"t.{suffix}").read_bytes()
    piped = run("train", "-", "-n", 3, "-o", "-", "--format", "sgram", stdin=data)
    assert piped.raw == trained(RED)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-be", "utf-32", "gb18030"])
def test_other_encodings(trained, write, monkeypatch, encoding):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 7)
    lines = ["café crème", "thé à la crème"]
    path = write("t.txt", "\n".join(lines).encode(encoding))
    assert trained(path, encoding=encoding) == trained(lines)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"red fox\n" * 100_000 + b"caf\xe9\n", "t.txt, line 100001: .*encoding="),
        ("red fox\n".encode("utf-16"), "UTF-16"),
        ("red fox\n".encode("utf-16-le"), "UTF-16"),
        ("red fox".encode("utf-16-be"), "UTF-16"),
        (b"red fox\rred hen\r", "CR alone"),
    ],
    ids=range(5),
)
def test_text_that_would_be_misread(write, data, message):
    with pytest.raises(SmoothgramError, match=message):
        smoothgram.train(write("t.txt", data))


def test_undecodable_lines_can_be_skipped(trained, write, caplog):
    path = write("t.txt", b"\xff\nred fox\ncaf\xe9 au lait\nred hen\n")
    assert trained(path, bad_lines="skip") == trained(RED)
    assert "left out: 2" in caplog.text


@pytest.mark.parametrize("name", ["m.arpa", "m.sgram"])
def test_unicode_spaces_and_odd_words_survive(folder, name):
    words = ["\x85", "\xa0", "a\u2028b", "\x1c", "\\end\\", "-1.5", "#", "é" * 5000]
    model = smoothgram.train([" ".join(words)], 2)
    model.save(name)
    assert set(smoothgram.load(name).vocabulary) == {*words, "<s>", "</s>", "<unk>"}


@pytest.mark.parametrize(
    ("train", "test", "hint"),
    [
        ("caf\xe9 cafe\u0301", "x", "normal form"),
        ("10\xa0km", "x", "no-break space"),
        ("red fox", "Red Fox", "lower case"),
        ("caf\xe9", "cafe\u0301", "normal form NFC"),
    ],
)
def test_likely_mistakes_are_named(caplog, train, test, hint):
    smoothgram.train([train]).evaluate([test])
    assert hint in caplog.text


@given(st.lists(st.binary(max_size=70) | st.sampled_from([b" ", b"\n", b"\r\n", b"x" * 63])))
def test_splitting_is_that_of_bytes(pieces):
    data = b"".join(pieces)
    lines = data.replace(b"\0", b" ").split(b"\n")
    assert words_of(split(data)) == [w for line in lines for w in [*line.split(), b"\n"]][:-1]


@given(st.lists(st.text("ab\xe9", min_size=1, max_size=20), max_size=80))
@example(["a" * length for length in range(1, 40)] * 2)
@example([f"word-number-{at % 40_000}" for at in range(50_000)])
def test_words_get_the_same_id_only_if_they_are_the_same(words):
    collector = WordCollector()
    ids = collector.ids(split(" ".join(words).encode()))
    spellings = words_of(collector.words())
    assert [spellings[at].decode() for at in ids] == words
    assert len(spellings) == len(set(words)) + 3


unmarked = st.text(st.characters(exclude_categories=["M", "Cs"], exclude_characters="\0<"))


@given(unmarked | st.text("ab1_.,' \n"))
def test_words_are_those_of_the_regex(text):
    text = unicodedata.normalize("NFC", text)
    assert tokens(text, "words") == re.findall(r"\w+|[^\w\s]+", text)


@given(unmarked.map(lambda text: text.replace("\n", " ")))
def test_chars_are_code_points_with_a_sign_for_each_gap(text):
    assert tokens(text, "chars") == list("\u2581".join(unicodedata.normalize("NFC", text).split()))


def test_combining_marks_stay_in_their_word():
    assert tokens("हिन्दी, cafe\u0301!", "words") == ["हिन्दी", ",", "caf\xe9", "!"]


def test_every_tokenizer_keeps_the_special_words_whole():
    text = "<s> a<unk>, <b> </s>"
    assert tokens(text, "words") == ["<s>", "a", "<unk>", ",", "<", "b", ">", "</s>"]
    assert tokens(text, "chars") == ["<s>", "a", "<unk>", *",\u2581<b>", "</s>"]
    assert tokens("a [UNK].", "words", "[UNK]") == ["a", "[UNK]", "."]


def test_token_lists_are_not_tokenized_again():
    model = smoothgram.train([["Don't", "go"]], tokenizer="words", lowercase=True)
    assert "don't" in model.vocabulary


def test_block_size_changes_nothing(trained, write, monkeypatch):
    path = write("t.txt", "\n".join(plain.random_lines(1)))
    expected = trained(path, min_count=15)
    monkeypatch.setattr(sources, "BLOCK_BYTES", 50)
    assert trained(path, min_count=15, threads=3) == expected


def test_items_that_grow_longer_still_come_in_even_blocks(monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 1000)
    lines = ["a"] * 100 + ["word " * 20] * 100 + ["long " * 400]
    blocks = list(item_blocks(lines))
    assert b"".join(block.data for block in blocks).decode().splitlines() == lines
    assert max(len(block.data) for block in blocks[:-1]) <= 1000
    assert blocks[-1].first_line + blocks[-1].data.count(b"\n") == len(lines) + 1
