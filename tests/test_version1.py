"""Files of format version 1 keep opening, with the same scores. Never write them anew."""

import json

import pytest
from conftest import DATA

import smoothgram

FOLDER = DATA / "version1"
STORED = json.loads((FOLDER / "scores.json").read_bytes())
RECIPES = json.loads((FOLDER / "recipe-scores.json").read_bytes())


def assert_as_stored(model, name):
    assert list(model.ngrams) == STORED["models"][name]["ngrams"]
    scores = [model.score(line) for line in STORED["lines"]]
    assert scores == pytest.approx(STORED["models"][name]["scores"], abs=1e-6)


@pytest.mark.parametrize("name", STORED["models"])
def test_a_model_opens_whole_and_keeps_its_scores(folder, name):
    model = smoothgram.load(FOLDER / name, verify=True)
    assert_as_stored(model, name)
    assert model.check().faults == []
    model.save("copy.sgram")
    assert_as_stored(smoothgram.load("copy.sgram"), name)


def test_a_count_file_gives_the_model_of_its_text():
    assert_as_stored(smoothgram.train(counts=FOLDER / "text.counts"), "default.sgram")


@pytest.mark.parametrize("name", RECIPES["models"])
def test_a_recipe_keeps_its_rules(folder, name):
    """On curly quotes, Chinese, markers, indentation and letters that have no piece."""
    model, expected = smoothgram.load(FOLDER / name), pytest.approx(RECIPES["models"][name])
    assert model.score_batch(RECIPES["lines"]).tolist() == expected
    assert [*map(model.score, RECIPES["lines"])] == expected
    if name != "words.bin":  # which holds only hashes
        model.save(name)
        assert smoothgram.load(name).score_batch(RECIPES["lines"]).tolist() == expected


def test_an_old_recipe_may_be_named_again():
    for tokenizer in ("words", "words@1"):
        model = smoothgram.load(FOLDER / "words.arpa", tokenizer=tokenizer)
        assert str(model.recipe) == "--tokenizer words@1"
