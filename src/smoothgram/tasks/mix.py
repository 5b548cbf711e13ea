"""`mix`: choose the weights, and interpolate."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from smoothgram.editing.mixing import best_weights, joint_vocabulary, mix_tables, unknown_shares
from smoothgram.formats.stored import StoredModel
from smoothgram.lm.logarithm import powers_of_ten
from smoothgram.model import Model
from smoothgram.runtime.errors import SmoothgramError, option, quoted
from smoothgram.runtime.messages import notice
from smoothgram.runtime.threads import thread_count
from smoothgram.tasks.named_models import Models, named_models
from smoothgram.text.padding import CONTEXT_RESET, SENTENCE_START, WORD_BITS
from smoothgram.text.recipe import Recipe
from smoothgram.text.sources import Block, Corpus
from smoothgram.text.word_index import UNKNOWN
from smoothgram.training.validation import read_valid, valid_text


def mix(
    models: Models,
    weights: str | Sequence[float] | None = None,
    *,
    valid: Corpus | None = None,
    field: str | None = None,
    encoding: str = "utf-8",
    threads: int | None = None,
    **load_options: Any,
) -> Model:
    """One model from several, of any orders and vocabularies.

    `weights` are scaled to sum to 1. With `valid` they are tuned, and with neither they are equal.
    """
    if weights is not None and valid is not None:
        raise SmoothgramError(f"pass either {option('weights')} or {option('valid')}")
    threads = thread_count(threads)
    blocks = None if valid is None else valid_text(valid, encoding, field)
    named = dict(named_models(models, threads=threads, **load_options))
    if not named:
        raise SmoothgramError("there are no models to mix")
    # A model of text that was already in a recogniser's spelling mixes with one that has labels.
    recipe = max((model.recipe for model in named.values()), key=lambda its: its.alphabet)
    if {model.recipe for model in named.values()} - {recipe, replace(recipe, alphabet="")}:
        recipes = "; ".join(f"{name}: {model.recipe.as_options()}" for name, model in named.items())
        raise SmoothgramError(f"mixing needs models that share one recipe ({recipes})")
    loaded = list(named.values())
    given = _parse(weights, len(loaded)) if blocks is None else _tuned(loaded, recipe, blocks)
    shares = [weight / sum(given) for weight in given]
    if weights is None:
        notice("weights: " + ", ".join(f"{w:.4f} {n}" for n, w in zip(named, shares, strict=True)))
    tables = [model.stored.table for model, share in zip(loaded, shares, strict=True) if share]
    table = mix_tables(tables, [share for share in shares if share], threads)
    return Model(StoredModel(table, recipe, {"smoothing": "mixed", "weights": shares}))


def _parse(weights: str | Sequence[float] | None, models: int) -> list[float]:
    parts = weights.split(",") if isinstance(weights, str) else weights
    try:
        values = [1.0] * models if parts is None else [float(part) for part in parts]
    except ValueError:
        values = []
    if len(values) != models or not (min(values) >= 0 and 0 < sum(values) < math.inf):
        raise SmoothgramError(
            f"{option('weights')} {quoted(str(weights))} must be {models} numbers from 0 up, one "
            "for each model, and not all 0"
        )
    return values


def _tuned(models: list[Model], recipe: Recipe, valid: list[Block]) -> list[float]:
    vocabularies = [model.stored.lm.vocabulary for model in models]
    joint, ids = joint_vocabulary(vocabularies)
    probabilities, joint_ids, unigrams = [], [], []
    for model, its_ids in zip(models, ids, strict=True):
        tokens = read_valid(replace(model.scorer.encoder, recipe=recipe), valid)
        predicted = tokens != SENTENCE_START
        probabilities.append(powers_of_ten(model.stored.lm.scores(tokens)[0][predicted]))
        joint_ids.append(its_ids[tokens[predicted] & np.uint32(WORD_BITS)])
        alone = np.arange(len(its_ids), dtype=np.uint32) | np.uint32(CONTEXT_RESET)
        unigrams.append(model.stored.lm.scores(alone)[0])
    words = np.max(joint_ids, axis=0)  # UNKNOWN is 0, so this is the id if any model has one
    shares = np.array(unknown_shares(vocabularies, unigrams, joint, ids))[:, words]
    return best_weights(np.where(np.equal(joint_ids, UNKNOWN), shares, 1) * probabilities)
