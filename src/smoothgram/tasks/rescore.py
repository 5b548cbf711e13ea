"""Extrinsic evaluation: rerank a recogniser's hypotheses, and count the word errors.

The choice is the highest `score + alpha ln P(text) + beta words`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from smoothgram.lm.logarithm import NATS_PER_LOG10
from smoothgram.model import Model
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.display import Report, Sheet
from smoothgram.runtime.errors import SmoothgramError, option
from smoothgram.runtime.files import FileName, open_output
from smoothgram.runtime.messages import notice
from smoothgram.runtime.numbers import real_number
from smoothgram.tasks.judging import Choice, judge, sheet_of
from smoothgram.tasks.named_models import Models, named_models
from smoothgram.tasks.nbest import NBest, NBestSource, read_nbest

ALPHAS = [step / 10 for step in range(21)]
BETAS = sorted((step / 2 for step in range(-8, 13)), key=abs)  # a tie goes to the first
DEFAULT_ALPHA, DEFAULT_BETA = 0.5, 0.0


@dataclass(frozen=True, repr=False)
class Rescoring(Report):
    before: Choice
    oracle: Choice | None
    models: list[Choice]
    words: int  # in the test references
    notes: list[str]

    @property
    def chosen(self) -> Choice:
        """The model that did best on the dev lists, or else the first."""
        return min(self.models, key=lambda choice: choice.dev_wer or 0)

    def save_text(self, path: FileName) -> None:
        """Write `chosen`'s text, a line for each utterance."""
        with open_output(path) as stream:
            for text in self.chosen.texts:
                stream.write(" ".join(text.split()).encode() + b"\n")

    def as_dict(self) -> dict[str, Any]:
        return {
            "utterances": len(self.before.texts),
            "words": self.words,
            "before": self.before.as_dict(),
            "oracle": self.oracle and self.oracle.as_dict(),
            "models": [choice.as_dict() for choice in self.models],
            "notes": self.notes,
        }

    def parts(self) -> list[Sheet | str]:
        choices = [choice for choice in (self.before, *self.models, self.oracle) if choice]
        return [sheet_of(choices), *self.notes]


def rescore(
    models: Models,
    *,
    test: NBestSource,
    dev: NBestSource | None = None,
    alpha: float | None = None,
    beta: float | None = None,
    encoding: str = "utf-8",
    threads: int | None = None,
    **load_options: Any,
) -> Rescoring:
    """Rerank `test` with each model. `dev` tunes whichever of `alpha` and `beta` is not given."""
    alpha = None if alpha is None else real_number(alpha, option("alpha"))
    beta = None if beta is None else real_number(beta, option("beta"))
    if not (0 <= (alpha or 0) < math.inf and math.isfinite(beta or 0)):
        raise SmoothgramError(
            f"{option('alpha')} must be a number from 0 up, and {option('beta')} a finite number"
        )
    lists = _Lists(read_nbest(test, encoding), None if dev is None else read_nbest(dev, encoding))
    if lists.dev is None and alpha is None:
        notice(
            f"with no {option('dev')} to tune on, alpha is {DEFAULT_ALPHA}; {option('alpha')} and "
            f"{option('beta')} set others"
        )
    alphas, betas = (ALPHAS, BETAS) if lists.dev else ([DEFAULT_ALPHA], [DEFAULT_BETA])
    alphas, betas = alphas if alpha is None else [alpha], betas if beta is None else [beta]
    choices = [
        lists.rescored(name, model, alphas, betas, threads)
        for name, model in named_models(models, threads=threads, **load_options)
    ]
    if not choices:
        raise SmoothgramError("there is no model to rescore with")
    before = lists.choice("first hypothesis", lambda nbest: nbest.starts[:-1])
    if before.errors is None:
        return Rescoring(
            before, None, choices, 0, ["The test lists have no references to judge by."]
        )
    oracle = lists.choice("best possible", lambda nbest: nbest.best(-nbest.errors))
    notes = judge(before, choices, "the first hypotheses")
    return Rescoring(before, oracle, choices, lists.test.reference_words, notes)


@dataclass(frozen=True)
class _Lists:
    test: NBest
    dev: NBest | None

    def __post_init__(self) -> None:
        if self.dev and not self.dev.reference_words:
            raise SmoothgramError(f"the {option('dev')} lists need references to tune on")

    def choice(self, name: str, pick: Callable[[NBest], Array]) -> Choice:
        test, dev, picked = self.test, self.dev, pick(self.test)
        errors = test.errors[picked] if test.reference_words else None
        return Choice(
            name,
            [test.texts[at] for at in picked],
            errors,
            None if errors is None else int(errors.sum()) / test.reference_words,
            None if dev is None else int(dev.errors[pick(dev)].sum()) / dev.reference_words,
        )

    def rescored(
        self, name: str, model: Model, alphas: list[float], betas: list[float], threads: int | None
    ) -> Choice:
        """The model's choice, under whichever weights do best on the dev lists."""
        nats = {
            lists: model.score_batch({"text": lists.texts}, threads=threads) * NATS_PER_LOG10
            for lists in (self.test, self.dev)
            if lists
        }

        def pick(lists: NBest, alpha: float, beta: float) -> Array:
            weighted = alpha * nats[lists] if alpha else 0  # not 0 times minus infinity
            return lists.best(lists.scores + weighted + beta * lists.lengths)

        alpha, beta = alphas[0], betas[0]
        if dev := self.dev:
            pairs = product(alphas, betas)
            alpha, beta = min(pairs, key=lambda pair: dev.errors[pick(dev, *pair)].sum())
        choice = self.choice(name, lambda nbest: pick(nbest, alpha, beta))
        choice.alpha, choice.beta = alpha, beta
        alpha_at_edge = len(alphas) > 1 and alpha == max(alphas)
        if alpha_at_edge or (len(betas) > 1 and beta in (min(betas), max(betas))):
            notice(
                f"{name}: tuning ended at the edge of its range; {option('alpha')} and "
                f"{option('beta')} go past it"
            )
        hopeless = np.isinf(np.maximum.reduceat(nats[self.test], self.test.starts[:-1])).sum()
        if hopeless and alpha:
            notice(
                f"{name} gives zero to every hypothesis of {hopeless:,} of the test lists, so "
                "those keep their first; `explain` shows why"
            )
        if self.test.reference_words and model.stored.lm.gives_probabilities:
            result = model.evaluate(iter(self.test.references or ()), threads=threads)
            choice.perplexity, choice.perplexity_known = result.perplexity, result.perplexity_known
        return choice
