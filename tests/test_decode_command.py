"""`decode` and `check --labels`, from files to reports."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from simulated_speech import VOCAB, logits_for, write_recordings

import smoothgram

WORDS = ["fox", "hen", "otter", "saw", "chased", "the", "isn't", "heron", "badger"]
DECODE = ["decode", "model.sgram", "test.npz", "--labels", "vocab.json"]
JUDGED = [*DECODE, "--references", "test.ref"]
DEV = ["--dev", "dev.npz", "--dev-references", "dev.ref"]


@pytest.fixture(autouse=True)
def files(folder):
    chance = random.Random(0)
    sentences = [" ".join(chance.choices(WORDS, k=5)) for _ in range(260)]
    smoothgram.train(sentences[:200], 2, labels=VOCAB, output="model.sgram")
    write_recordings(folder, "dev", sentences[200:220], chance)
    write_recordings(folder, "test", sentences[220:], chance)


def test_errors_by_hand(run, folder, write):
    write_recordings(folder, "test", ["the fox saw", "hen", ""])
    write("test.ref", "\ufefftest-2\tThe hen\r\n\r\ntest-1 the box saw\r\ntest-3\r\nother x\r\n")
    done = run(*JUDGED, "--json", "-o", "out.txt")
    figures = [done.json[name] for name in ("errors", "words", "wer", "cer")]
    assert figures == [2, 5, 2 / 5, (1 + 4) / (11 + 7)]
    assert Path("out.txt").read_text() == "test-1 THE FOX SAW\ntest-2 HEN\ntest-3\n"
    assert run(*DECODE).out == Path("out.txt").read_text()
    assert "1 of the references have no logits" in done.err


def test_tuning_lowers_the_errors_and_keeps_a_given_weight(run):
    smoothgram.train(["A YAK", "AN OWL"], 2, output="other.arpa")
    report = run("decode", "other.arpa", *JUDGED[1:], *DEV, "--beta", "0.25", "--json").json
    other, model = report["models"]
    assert report["errors"] == model["errors"] < report["before"]["errors"] / 4
    assert model["p_value"] < 0.01 and other["p_value_against_best"] < 0.01
    assert model["beta"] == 0.25
    said = [line.split(" ", 1)[1] for line in Path("test.ref").read_text().splitlines()]
    assert model["perplexity"] == smoothgram.load("model.sgram").evaluate(said).perplexity
    assert "no model" in run(*JUDGED).out


def test_rescore_reads_the_lists(run):
    errors = run(*JUDGED, "--nbest", 5, "-o", "lists.jsonl", "--json").json["errors"]
    lists = [*map(json.loads, Path("lists.jsonl").read_text().splitlines())]
    assert max(len(one["hypotheses"]) for one in lists) == 5
    done = run("rescore", "model.sgram", "--test", "lists.jsonl", "--json")
    assert done.json["before"]["errors"] == errors
    assert "not costs" not in done.err


def test_times_and_hot_words(run, folder, write):
    (folder / "arrays").mkdir()
    logits = logits_for("the box")
    logits[8, VOCAB.index("F")] = 14
    np.save("arrays/a.npy", logits)
    arguments = ["decode", "model.sgram", "arrays", "--labels", "vocab.json"]
    timed = run(*arguments, "--ctm", "-", "--frame-seconds", 0.1).out
    assert timed == "a 1 0.000 0.500 THE 1.000\na 1 0.800 0.500 FOX 0.500\n"
    hot = ["--hotwords", write("hot.txt", "the box\n"), "--hotword-weight", 20]
    assert run(*arguments, *hot).out == "a THE BOX\n"


@pytest.mark.parametrize(
    ("logits", "cause"),
    [
        ({"a": np.full((2, len(VOCAB)), np.nan)}, "NaN"),
        ({"a": np.zeros((2, 5))}, "5 columns"),
        ({"a b": logits_for("a")}, "white space"),
        ({"a": np.array([None])}, "arrays of numbers"),
        ({}, "no recording"),
    ],
)
def test_bad_logits(run, logits, cause):
    np.savez("test.npz", **logits)
    run(*DECODE, fails=cause)


def test_other_faults(run, write):
    run(*DECODE, "--references", "dev.ref", fails="40 of the 40 recordings have no reference")
    run(*DECODE, "--references", write("twice", "a x\na y\n"), fails="line 2")
    run(*DECODE, "--dev", "dev.npz", fails="--dev-references")
    run(*DECODE, "test.npz", fails="both have the id 'test-1'")
    run(*DECODE, write("text.npz", "words"), fails="text.npz does not hold")
    run(*JUDGED, "-o", "test.ref", fails="test.ref")
    run("decode", "model.sgram", "--labels", "vocab.json", fails="Name the logits")
    smoothgram.train(["кот и пёс"], 2, output="model.sgram")
    run(*DECODE, fails="does not fit the labels")


def test_check_names_the_words_that_cannot_be_written(run, write):
    assert "can write all of the model's 9" in run("check", "model.sgram", "--labels", ".").out
    smoothgram.train(["the the the fox , THE"], 1, "mle", output="raw.sgram")
    fit = smoothgram.load("raw.sgram").check(labels=VOCAB).labels
    assert (fit.missing, fit.examples[0], fit.fits_in_case) == (3, "the", "upper")
    assert fit.missing_share == pytest.approx(5 / 6)
    write("words.txt", "<eps> 0\nthe 1\nTHE 2\n, 3\n#0 4\n<s> 5\n</s> 6\n")
    findings = smoothgram.load("raw.sgram").check(labels="words.txt")
    assert findings.as_dict()["labels"]["examples"] == ["fox"]
    assert "the symbol table lacks 1 of" in findings.faults[0]
    pieces = ["<blk>", "▁the", "▁fo", "x"]
    assert smoothgram.train(["▁the ▁fo x"], 2).check(labels=pieces).ok
    assert smoothgram.train(["▁the ▁fox"], 2).check(labels=pieces).labels.examples == ["▁fox"]
