"""`mix --dynamic`, and through it the files of models that have several parts."""

import pickle
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import smoothgram
from smoothgram import SmoothgramError
from smoothgram.formats import native_parts, tensor_file

FOXES = ["the red fox ran", "a red fox sat", "the fox ran home", "a fox"]
HENS = ["the red hen sat", "the hen sat home", "a hen laid an egg"]
TEXT = ["the red hen ran", "a fox laid an owl", "", "owl owl egg"]


def train(text, order, smoothing="witten-bell", **options):
    return smoothgram.train(text, order, smoothing=smoothing, **options)


@pytest.fixture(scope="module")
def mixture():
    return smoothgram.mix([train(FOXES, 3), train(HENS, 2)], [3, 1], dynamic=True)


def test_it_is_the_weighted_sum_in_every_context():
    words = sorted({*" ".join(FOXES + HENS).split()})
    one, other = train(FOXES, 3, vocab=words), train(HENS, 2, vocab=words)
    mixed = smoothgram.mix([one, other], [3, 1], dynamic=True)
    for *context, word in product(["<s>", "the", "owl"], ["red", "hen"], [*words, "</s>", "owl"]):
        expected = 0.75 * one.prob(word, context) + 0.25 * other.prob(word, context)
        assert mixed.prob(word, context) == approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {}),
        ({"min_count": 2}, {"smoothing": "laplace"}),
        ({"closed_vocab": True}, {}),
        ({"vocab_size": 50}, {}),
        ({"vocab_size": 50}, {"vocab_size": 50}),
        ({"boundaries": False}, {"boundaries": False}),
    ],
)
def test_it_sums_to_one_over_the_union_of_the_vocabularies(first, second):
    mixed = smoothgram.mix([train(FOXES, 3, **first), train(HENS, 2, **second)], dynamic=True)
    assert {"fox", "hen"} <= set(mixed.vocabulary)
    padding = mixed.stored.lm.vocabulary.padding
    for context in product(["the", "egg", "owl"], ["red", "fox", "hen", "owl"]):
        after = mixed.predict(context)
        assert sum(after.values()) + padding * after["<unk>"] == approx(1, abs=1e-5)
        assert dict(after) == approx({word: mixed.prob(word, context) for word in after})
    assert mixed.check().ok


def test_explain_shows_what_each_model_gave(mixture):
    for step in mixture.explain("a fox laid an owl").steps:
        assert [share.weight for share in step.components] == [0.75, 0.25]
        assert sum(weight * p for _, weight, p in step.components) == approx(step.probability)


def test_weights_are_tuned_as_for_a_table_and_are_the_best():
    models, valid = [train(FOXES, 3), train(HENS, 2)], ["the red fox sat", "a hen ran home"]
    tuned = smoothgram.mix(models, valid=valid, dynamic=True)
    weight, _ = weights = tuned.stored.metadata["weights"]
    assert weights == smoothgram.mix(models, valid=valid).stored.metadata["weights"]
    for other in (weight - 0.05, weight + 0.05):
        worse = smoothgram.mix(models, [other, 1 - other], dynamic=True)
        assert tuned.evaluate(valid).perplexity < worse.evaluate(valid).perplexity


@pytest.mark.parametrize("compact", [False, True])
def test_a_saved_mixture_of_mixtures_keeps_its_scores(folder, mixture, compact):
    nested = smoothgram.mix([mixture, train(["an owl"], 4)], dynamic=True)
    nested.save("m.sgram", compact=compact)
    loaded = smoothgram.load("m.sgram", verify=True)
    for copy in (loaded, pickle.loads(pickle.dumps(loaded)), pickle.loads(pickle.dumps(nested))):
        assert copy.score_batch(TEXT).tolist() == nested.score_batch(TEXT).tolist()
    assert len(pickle.dumps(loaded)) < 1000  # it travels by its path
    assert repr(loaded) == repr(nested)
    loaded.save("again.sgram", compact=compact)
    assert Path("again.sgram").read_bytes() == Path("m.sgram").read_bytes()


def test_commands(run, folder):
    train(FOXES, 3).save("a.arpa")
    train(HENS, 2).save("b.sgram")
    run("mix", "a.arpa", "b.sgram", "--dynamic", "-o", "m.sgram")
    facts = run("info", "m.sgram", "--json").json
    assert (facts["smoothing"], facts["order"], facts["vocabulary"]) == ("dynamic mixture", 3, 14)
    assert facts["total_ngrams"] == sum(train(FOXES, 3).ngrams + train(HENS, 2).ngrams)
    assert "No faults: 1,000 sampled" in run("check", "m.sgram").out
    run("convert", "m.sgram", "--quantize", "8", "-o", "small.sgram")
    run("check", "small.sgram")
    for command in (
        "convert m.sgram -o m.arpa",
        "convert m.sgram -o m.bin",
        "prune m.sgram --size 20 -o p.sgram",
    ):
        run(*command.split(), fails="needs a back-off model")
    run("mix", "m.sgram", "a.arpa", "-o", "p.sgram", fails="needs --dynamic")
    assert not [*folder.glob("p.*"), *folder.glob("m.arpa"), *folder.glob("m.bin")]


def test_check_finds_a_faulty_part(write):
    half = write("half.arpa", "\\data\\\nngram 1=2\n\\1-grams:\n-0.6 </s>\n-0.6 fox\n\\end\\\n")
    (fault,) = smoothgram.mix([half, train(HENS, 2)], dynamic=True).check().faults
    assert "sums to 0.751" in fault


def test_scores_that_are_no_probabilities_are_refused():
    with pytest.raises(SmoothgramError, match="cannot be mixed"):
        smoothgram.mix([train(FOXES, 2, "stupid-backoff"), train(HENS, 2)], dynamic=True)


def test_files_that_cannot_be_trusted_are_refused(folder, mixture, monkeypatch):
    mixture.save("m.sgram")
    content = Path("m.sgram").read_bytes()
    file = tensor_file.TensorFile(content, "m.sgram")
    assert file.metadata["version"] == "2"

    Path("flipped.sgram").write_bytes(content.replace(b"\negg\n", b"\nagg\n"))
    with pytest.raises(SmoothgramError, match="checksum"):
        smoothgram.load("flipped.sgram")

    tensors = file.tensors | {"model/ids0": file.tensors["model/ids0"] + np.uint32(99)}
    with Path("wild.sgram").open("wb") as stream:
        stored = {name: tensor_file.Tensor.of(array) for name, array in tensors.items()}
        tensor_file.write(stream, file.metadata, stored)
    with pytest.raises(SmoothgramError, match="do not fit together"):
        smoothgram.load("wild.sgram")

    monkeypatch.setattr(native_parts, "KINDS", {})
    with pytest.raises(SmoothgramError, match=r"kind 'mixture'.*upgrade smoothgram"):
        smoothgram.load("m.sgram")
