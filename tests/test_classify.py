"""`score_documents` and `classify`: a row for each document."""

import json
import math
from pathlib import Path

import numpy as np
import pandas
import pytest
from conftest import DATA
from pytest import approx

import smoothgram
from smoothgram import SmoothgramError
from smoothgram.text import sources

LINES = (DATA / "golden.txt").read_text().splitlines()
DOCUMENTS = [*LINES[:9], "", f"{LINES[0]}\n\nzzz qqq the", None, "\u4e2d\u6587"]
GREEK = str.maketrans("abcdefghijklmnopqrstuvwx", "".join(map(chr, range(0x3B1, 0x3C9))))


@pytest.mark.parametrize("oov", ["spelled", "unk"])
def test_score_documents_equals_filter(folder, monkeypatch, oov):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 100)
    model, frame = smoothgram.train(LINES[4:], 3), pandas.DataFrame({"body": DOCUMENTS})
    frame.to_parquet("in.parquet")
    smoothgram.filter(model, "in.parquet", "out", field="body", oov=oov)
    filtered = pandas.read_parquet("out/in.parquet")
    for corpus in (frame, "in.parquet"):
        table = model.score_documents(corpus, field="body", oov=oov, threads=2)
        for name in ("perplexity", "oov_rate"):
            np.testing.assert_array_equal(table[name], filtered[name])


def test_score_documents_by_hand():
    model = smoothgram.train(["red fox", "red hen"], 2, "laplace")
    table = model.score_documents(["red fox", "", "owl\nred"], oov="unk")
    assert table["bits"][:2] == approx([math.log2(7 / 3 * 7 / 2 * 6 / 2), 0])
    assert table["perplexity"][:2] == approx([24.5 ** (1 / 3), math.nan], nan_ok=True)
    assert (table["tokens"].tolist(), table["oovs"].tolist()) == ([3, 0, 4], [0, 0, 1])
    assert model.score_documents([]).num_rows == 0


@pytest.mark.parametrize("tokenizer", ["whitespace", "chars"])
def test_a_model_does_not_win_by_knowing_little(tokenizer):
    greek = [line.translate(GREEK) for line in LINES]
    models = {
        "en": smoothgram.train(LINES[10:], 3, tokenizer=tokenizer),
        "el": smoothgram.train(greek[10:], 3, tokenizer=tokenizer),
        "tiny": smoothgram.train(["1 2"], 3, tokenizer=tokenizer),
    }
    test = [line for line in LINES[:10] if len(line) > 20]
    truth = ["en"] * len(test) + ["el"] * len(test)
    test += [line.translate(GREEK) for line in test]
    table = smoothgram.classify(models, test)
    assert table["model"].tolist() == truth
    bits = np.sort([model.score_documents(test)["bits"] for model in models.values()], axis=0)
    assert table["margin"] == approx(bits[1] - bits[0])
    if tokenizer == "whitespace":  # where most words are unknown to all three
        assert "tiny" in smoothgram.classify(models, test, oov="unk")["model"]


def test_the_command(run, write):
    smoothgram.train(["red fox"], 2).save("fox.v2.arpa.gz")
    smoothgram.train(["old hen"], 2).save("hen.sgram")
    write("t.csv", "id,text\n1,red fox\n2,\n3,old hen\n")
    command = ("classify", "fox.v2.arpa.gz", "hen.sgram", "--test", "t.csv")
    assert run(*command).out == "fox.v2\n\nhen\n"
    first, blank, _ = map(json.loads, run(*command, "--json").out.splitlines())
    assert first["margin"] == approx(first["bits_hen"] - first["bits_fox.v2"])
    assert set(blank.values()) == {"", None}
    run(*command, "-o", "out.csv")
    lines = Path("out.csv").read_text().splitlines()
    assert lines[0] == "id,text,model,margin,bits_fox.v2,bits_hen"
    assert lines[1].startswith("1,red fox,fox.v2,") and lines[2] == "2,,,,,"
    run("classify", "hen.sgram", "--test", "t.csv", fails="two or more")


def test_models_that_cannot_be_compared(caplog):
    closed = [smoothgram.train([line], 2, closed_vocab=True) for line in ("red", "fox")]
    table = smoothgram.classify(dict(zip("ab", closed, strict=True)), ["fox", "owl"], oov="unk")
    assert table["model"].tolist() == ["b", ""] and table["margin"][0] == math.inf
    assert "differently" not in caplog.text
    smoothgram.classify([closed[0], smoothgram.train(["red"], lowercase=True)], ["Red"])
    assert "differently" in caplog.text
    with pytest.raises(SmoothgramError, match="not probabilities"):
        smoothgram.classify([closed[0], smoothgram.train(["red"], 2, "stupid-backoff")], ["red"])
