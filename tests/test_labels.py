"""Every kind of labels reads as the same thing, and an unclear one is refused."""

import json

import pytest

from smoothgram import SmoothgramError
from smoothgram.text.labels import Labels


@pytest.mark.parametrize(
    ("names", "texts", "blank"),
    [
        (["a", " ", ""], ["a", " ", ""], 2),
        (["<pad>", "<s>", "<unk>", "|", "A"], ["", "", "", " ", "A"], 0),
        (["a", "|", "[UNK]", "[PAD]"], ["a", " ", "", ""], 3),
        (["<pad>", "<blank>", "<space>", "a"], ["", "", " ", "a"], 1),
        (["-", "|", "E"], ["", " ", "E"], 0),
        (["_", " ", "|", "-"], ["", " ", "|", "-"], 0),
        ([" ", "a"], [" ", "a", ""], 2),
        (["<blk>", "▁the", "s", "▁", "▁⁇▁"], ["", " the", "s", " ", ""], 0),
        (["[PAD]", "the", "##s"], ["", " the", "s"], 0),
    ],
)
def test_what_each_column_writes(names, texts, blank):
    labels = Labels.of(names)
    assert (list(labels.texts), labels.blank) == (texts, blank)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.json", '["<blk>", " ", "é"]'),
        ("vocab.json", '{"é": 2, "<pad>": 0, "|": 1}'),
        ("alphabet.json", '{"labels": ["", " ", "é"], "is_bpe": false}'),
        ("tokens.txt", "<blk> 0\né 2\n  1\n#0 3\n"),
        ("tokens.txt", "\ufeff<blk>\r\n \r\né\r\n"),
    ],
)
def test_files(name, content, tmp_path):
    (tmp_path / name).write_bytes(content.encode())
    assert Labels.of(tmp_path / name).texts == ("", " ", "é")


def test_a_folder_of_transformers_has_its_added_tokens(tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps({"a": 0, "|": 1, "[PAD]": 2}))
    (tmp_path / "added_tokens.json").write_text(json.dumps({"<s>": 3}))
    assert Labels.of(tmp_path).names == ("a", "|", "[PAD]", "<s>")


def test_a_sentencepiece_model_gets_a_last_blank_unless_one_is_named(tmp_path):
    library = pytest.importorskip("sentencepiece")
    with (tmp_path / "pieces").open("wb") as file:
        library.SentencePieceTrainer.train(
            sentence_iterator=iter(["the cat sat"] * 9),
            model_writer=file,
            vocab_size=12,
            hard_vocab_limit=False,
            minloglevel=2,
        )
    labels = Labels.of(tmp_path / "pieces")
    assert (labels.alphabet, labels.blank) == ("acehst", len(labels) - 1)
    with pytest.raises(SmoothgramError, match="blank=0"):
        labels.check_columns(len(labels) - 1)
    assert Labels.of(labels, "<unk>").names == labels.names[:-1]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (["", "a", "a"], "'a' labels 2 columns"),
        (["<blk>", "<blank>", "a"], "could be the blank"),
        ({"a": 0, "b": 2}, "no label has column 1"),
        ({"eng": {"a": 0}}, "several languages"),
        (["", "th@@", "e"], "where words end"),
        (["", "a b"], "word break inside"),
        (["", "<unk>"], "no label writes"),
        ([1, 2], "list of strings"),
    ],
)
def test_unclear_labels(source, cause):
    with pytest.raises(SmoothgramError, match=cause):
        Labels.of(source)
