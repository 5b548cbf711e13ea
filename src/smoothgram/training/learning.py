"""Fit `learned`: hold out parts of the text in turn, and learn from the counts of the rest."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from smoothgram.counts.deriving import thin
from smoothgram.counts.table import Counts
from smoothgram.rows.keys import spell_out
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.messages import notice, progress
from smoothgram.runtime.threads import ordered_map
from smoothgram.smoothing import driver
from smoothgram.smoothing.base import Plan
from smoothgram.smoothing.kneser_ney import KneserNey
from smoothgram.smoothing.learned.examples import Examples, examples_of, sorted_places
from smoothgram.smoothing.learned.fitting import Fit, fit
from smoothgram.smoothing.learned.method import Learned
from smoothgram.smoothing.learned.plans import learned_plans
from smoothgram.smoothing.learned.traits import OrderTraits, traits_by_order
from smoothgram.text.framing import FRESH, SENTENCE_START, WORD_BITS
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.training.counted import Counted
from smoothgram.training.validation import set_aside

FOLDS = 10  # so each holds out at most a tenth
_MOST_HELD_OUT = 900_000  # tokens, over all folds
_RUN_TOKENS = 18_000  # long enough that most of a run is far from the text around it
_FEWEST_RUNS = 50
_FEWEST_TOKENS = 4000
_LEAST_GAIN = 0.002  # nats a token


def learn(
    counted: Counted, method: Learned, valid: Array | None, threads: int
) -> tuple[Iterable[Plan], dict[str, Any]]:
    """The plans, and what the model's history should say of them."""
    counts = counted.counts
    adapting = None if valid is None else _examples(counts, valid, None, threads)
    result = fit_networks(_folds(counted, method.seed, threads), adapting, method.seed, threads)
    if result is None:
        return driver.plans_for(counts, KneserNey(), threads), outcome(result)
    return learned_plans(result.networks, _traits(counts, threads)), outcome(result)


def fit_networks(
    folds: list[Examples], valid: Examples | None, seed: int, threads: int
) -> Fit | None:
    """None unless the gain is clear. The folds give `valid` a start, as it is seldom long."""
    result = fit(folds, seed, threads) if folds else None
    if valid is not None and valid.chunks:
        result = fit([valid], seed, threads, result.networks if result else None)
    if result and result.gain > max(_LEAST_GAIN, 2 * result.error):
        notice(f"learned: {-math.expm1(-result.gain):.1%} below Kneser-Ney's held-out perplexity")
        return result
    notice(
        "learned smoothing shows no clear gain on held-out text, which is likely too small, "
        "so this model is Kneser-Ney"
    )
    return None


def outcome(result: Fit | None) -> dict[str, Any]:
    if result is None:
        return {"smoothing": str(KneserNey())}
    return {"held_out_gain": round(-math.expm1(-result.gain), 4)}


def fold_runs(tokens: int) -> list[Array]:
    """For each fold, the (start, end) of its runs, which are spread evenly over the text."""
    if tokens < _FEWEST_TOKENS:
        return []
    held = min(tokens, _MOST_HELD_OUT)
    runs = max(_FEWEST_RUNS, held // _RUN_TOKENS)
    starts = np.arange(runs) * tokens // runs
    folds = math.ceil(FOLDS * held / tokens)
    return [np.column_stack([starts, starts + held // runs])[fold::folds] for fold in range(folds)]


def _folds(counted: Counted, seed: int, threads: int) -> list[Examples]:
    counts, tokens = counted.counts, counted.tokens
    size = int(counts.orders[0].counts.sum()) if tokens is None else len(tokens)
    plan = fold_runs(size)
    side_by_side = min(threads, max(len(plan), 1))

    def from_text(fold: int) -> Examples | None:
        parts = set_aside(np.asarray(tokens), counts.vocabulary, plan[fold])
        own = threads // side_by_side
        return parts and _examples(counted.recounted(parts[0], own).counts, parts[1], None, own)

    def from_counts(fold: int) -> Examples | None:
        share = np.diff(plan[fold]).sum() / size
        rest, taken = thin(counts, share, np.random.default_rng([seed, fold]))
        return _examples(rest, *_as_tokens(counts, taken), threads // side_by_side)

    folds = []
    with progress("Holding out", len(plan)) as advance:
        work = from_counts if tokens is None else from_text
        for fold in ordered_map(work, range(len(plan)), side_by_side):
            folds += [fold] if fold and fold.chunks else []
            advance(1)
    return folds


def _as_tokens(counts: Counts, taken: list[Array]) -> tuple[Array, Array]:
    """The n-grams at these rows, end to end, and the place of each one's last word."""
    keys, tokens, sizes = [rows.keys for rows in counts.orders], [], []
    for below, rows in enumerate(taken):
        words = spell_out(keys[:below], keys[below][rows])
        words[0] |= np.uint32(FRESH)
        tokens.append(words.T.ravel())
        sizes.append(np.full(len(rows), below + 1))
    return np.concatenate(tokens), np.cumsum(np.concatenate(sizes)) - 1


def predicted_places(tokens: Array, vocabulary: Vocabulary) -> Array:
    possible = vocabulary.predictable_mask()[tokens & np.uint32(WORD_BITS)]
    return np.flatnonzero((tokens != SENTENCE_START) & possible)


def _examples(counts: Counts, tokens: Array, places: Array | None, threads: int) -> Examples:
    vocabulary, keys = counts.vocabulary, [rows.keys for rows in counts.orders]
    places = predicted_places(tokens, vocabulary) if places is None else places
    words = vocabulary.predictable + vocabulary.padding
    in_order = sorted_places(tokens, places, counts.order)
    return examples_of(_traits(counts, threads), keys, tokens, in_order, words)


def _traits(counts: Counts, threads: int) -> Iterator[OrderTraits]:
    plans = driver.plans_for(counts, KneserNey(), threads)
    return traits_by_order(
        counts, [(plan.parameters or {})["discounts"] for plan in plans], threads
    )
