"""Fit `learned`: hold out parts of the text in turn, and learn from the counts of the rest."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from smoothgram.counts.deriving import thin
from smoothgram.counts.table import Counts
from smoothgram.rows.keys import spell_out
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.messages import notice, progress
from smoothgram.runtime.threads import ordered_map
from smoothgram.smoothing.kneser_ney import KneserNey
from smoothgram.smoothing.learned.examples import Examples, sorted_places
from smoothgram.smoothing.learned.fitting import Fit, fit
from smoothgram.smoothing.learned.method import Learned
from smoothgram.text.padding import CONTEXT_RESET, WORD_BITS
from smoothgram.training.in_memory import AnyCounts, InMemoryCounts

FOLDS = 10  # so each holds out at most a tenth
_MOST_HELD_OUT = 900_000  # tokens, over all folds
_RUN_TOKENS = 18_000  # long enough that most of a run is far from the text around it
_FEWEST_RUNS = 50
_FEWEST_TOKENS = 12_000  # below this, no fold has a chunk to judge the result by
_LEAST_GAIN = 0.002  # nats a token


def learn(counted: AnyCounts, method: Learned, valid: Array | None, threads: int) -> Fit | None:
    if isinstance(counted, InMemoryCounts) and counted.counts.has_cutoff:
        notice("learned smoothing needs the rare n-grams that were cut off, so this is Kneser-Ney")
        return None
    adapting = None if valid is None else examples_in(counted, valid, None, threads)
    return _fit_networks(_folds(counted, method.seed, threads), adapting, method.seed, threads)


def _fit_networks(
    folds: list[Examples], valid: Examples | None, seed: int, threads: int
) -> Fit | None:
    """None unless the gain is clear. The folds give `valid` a start, as it is seldom long."""
    result = fit(folds, seed, threads) if folds else None
    if valid is not None and valid.chunks:
        adapted = fit([valid], seed, threads, deepcopy(result.networks) if result else None)
        if _is_clear(result) and not _is_clear(adapted):
            notice("--valid shows no clear gain, as it is likely too short, so it is not used")
        else:
            result = adapted
    if result and _is_clear(result):
        notice(f"learned: {-math.expm1(-result.gain):.1%} below Kneser-Ney's held-out perplexity")
        return result
    notice(
        "learned smoothing shows no clear gain on held-out text, which is likely too small, "
        "so this model is Kneser-Ney"
    )
    return None


def _is_clear(result: Fit | None) -> bool:
    return result is not None and result.gain > max(_LEAST_GAIN, 2 * result.error)


def outcome(result: Fit | None) -> dict[str, Any]:
    """What the model's history records of it."""
    if result is None:
        return {"smoothing": str(KneserNey())}
    return {"held_out_gain": round(-math.expm1(-result.gain), 4)}


def _fold_runs(tokens: int) -> list[Array]:
    """For each fold, the (start, end) of its runs, which are spread evenly over the text."""
    if tokens < _FEWEST_TOKENS:
        return []
    held = min(tokens, _MOST_HELD_OUT)
    runs = max(_FEWEST_RUNS, held // _RUN_TOKENS)
    starts = np.arange(runs) * tokens // runs
    folds = math.ceil(FOLDS * held / tokens)
    return [np.column_stack([starts, starts + held // runs])[fold::folds] for fold in range(folds)]


def _folds(counted: AnyCounts, seed: int, threads: int) -> list[Examples]:
    plan = _fold_runs(counted.size)
    # Shards already keep every worker busy.
    side_by_side = min(threads, len(plan) or 1) if isinstance(counted, InMemoryCounts) else 1
    own_threads = threads // side_by_side

    def from_text(fold: int) -> Examples | None:
        parts = counted.set_aside(plan[fold], own_threads)
        return parts and examples_in(parts[0], parts[1], None, own_threads)

    def from_counts(fold: int) -> Examples | None:
        assert isinstance(counted, InMemoryCounts)
        share = np.diff(plan[fold]).sum() / counted.size
        rest, taken = thin(counted.counts, share, np.random.default_rng([seed, fold]))
        return examples_in(replace(counted, counts=rest), *_as_tokens(rest, taken), own_threads)

    folds = []
    with progress("Holding out", len(plan)) as advance:
        work = from_text if counted.has_text else from_counts
        for fold in ordered_map(work, range(len(plan)), side_by_side):
            if fold and fold.chunks:
                folds.append(fold)
            advance(1)
    return folds


def _as_tokens(counts: Counts, taken: list[Array]) -> tuple[Array, Array]:
    """The n-grams at these rows, end to end, and the place of each one's last word."""
    keys, tokens, sizes = [rows.keys for rows in counts.orders], [], []
    for below, rows in enumerate(taken):
        words = spell_out(keys[:below], keys[below][rows])
        words[0] |= np.uint32(CONTEXT_RESET)
        tokens.append(words.T.ravel())
        sizes.append(np.full(len(rows), below + 1))
    return np.concatenate(tokens), np.cumsum(np.concatenate(sizes)) - 1


def examples_in(counted: AnyCounts, tokens: Array, places: Array | None, threads: int) -> Examples:
    """For the tokens at `places`, or for all that can be predicted."""
    if places is None:
        places = np.flatnonzero(
            counted.vocabulary.predictable_mask()[tokens & np.uint32(WORD_BITS)]
        )
    return counted.examples(tokens, sorted_places(tokens, places, counted.order), threads)
