"""`train`'s keywords, and a smoother that the pipeline has never heard of."""

import inspect
import pydoc
from dataclasses import dataclass, fields

import plain
import pytest
from at_scale import force_shards

import smoothgram
from smoothgram.lm.protocol import LanguageModel
from smoothgram.smoothing.base import Fitted
from smoothgram.training.count_corpus import TextOptions

LINES = plain.random_lines(1, 60)


@pytest.mark.parametrize("function", [smoothgram.train, smoothgram.count])
def test_help_shows_each_text_option_with_its_default(function):
    parameters = inspect.signature(function).parameters
    for field in fields(TextOptions):
        assert parameters[field.name].default == field.default
        assert f"{field.name}:" in pydoc.render_doc(function)


def test_a_misspelt_keyword_is_named_with_the_right_one():
    with pytest.raises(TypeError, match=r"train.. has no keyword 'mincount'; .* 'min_count'"):
        smoothgram.train(LINES, mincount=2)
    with pytest.raises(TypeError, match=r"count.. has no keyword 'size'"):
        smoothgram.count(LINES, size="1G")


class Halved(LanguageModel):
    """No table: half of another model's probabilities."""

    vocabulary = order = fingerprint = None

    def __init__(self, inner):
        self.inner, self.vocabulary, self.order = inner, inner.vocabulary, inner.order

    def scores(self, tokens):
        found = self.inner.scores(tokens)
        return found._replace(log10s=found.log10s - 0.30103)

    def next_log10s(self, contexts):
        return self.inner.next_log10s(contexts) - 0.30103


@dataclass(frozen=True)
class Halving(smoothgram.Smoother):
    name = "halving"

    def fit(self, counts, valid, thresholds, threads):
        return Fitted(Halved(counts.table(smoothgram.KneserNey(), thresholds, threads)), {})


@pytest.mark.parametrize("memory", [None, "2G"])
def test_fitting_may_give_a_model_that_is_no_table(folder, monkeypatch, memory):
    expected = smoothgram.train(LINES, 3).score_batch(["w0 w1"])[0] - 3 * 0.30103
    force_shards(monkeypatch, 50)
    model = smoothgram.train(LINES, 3, Halving(), memory=memory, temp=folder)
    assert model.score_batch(["w0 w1"])[0] == pytest.approx(expected, rel=1e-5)
