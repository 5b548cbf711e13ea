"""Fit the networks with Adam. It is seeded, and its sums have a fixed order on any threads."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.threads import run_all, slices
from smoothgram.smoothing.adam import descend
from smoothgram.smoothing.learned.examples import CHUNK, Examples
from smoothgram.smoothing.learned.features import FEATURES
from smoothgram.smoothing.learned.loss import Scratch, add_gradients, chunk_losses
from smoothgram.smoothing.learned.network import Networks
from smoothgram.smoothing.network import initial_parameters, transposed_weights

_SLICES = 4  # of a batch; each has a gradient of its own
_CHUNKS_A_SLICE = 8
_FEWEST_STEPS = 150  # a small text gets smaller batches
_EPOCHS = 4
_PEAK_RATE, _ADAPTING_RATE = 0.015, 0.003
_RESERVED = 16  # one chunk in this many is not fitted on, and judges the result
_ROWS_A_READ, _STRIDE = 1 << 17, 7  # in sampling rows for each feature's mean and variance
_ADDED_VARIANCE = 9  # so that a feature that seldom varies is not magnified


class Fit(NamedTuple):
    networks: Networks
    gain: float  # in nats a token over Kneser-Ney, on the reserved chunks
    error: float  # the standard error of that


def fit(folds: Sequence[Examples], seed: int, threads: int, start: Networks | None = None) -> Fit:
    """Fit new networks, or adapt `start`."""
    random, orders = np.random.default_rng(seed), len(folds[0].bounds)
    untrained = Networks(initial_parameters(orders, FEATURES, random), *_standardisation(folds))
    most_rows = max(int(np.diff(fold.bounds).max(initial=0)) for fold in folds)
    scratch = [Scratch.for_rows(orders, most_rows) for _ in range(_SLICES)]
    before = _reserved_losses(untrained, folds, scratch[0])
    networks = start or untrained
    chunks = _EPOCHS * sum(fold.chunks for fold in folds)
    size = min(max(1, chunks // (_FEWEST_STEPS * _SLICES)), _CHUNKS_A_SLICE)
    minibatches = [minibatch for _ in range(_EPOCHS) for minibatch in _epoch(folds, size, random)]
    _descend(networks, minibatches, _ADAPTING_RATE if start else _PEAK_RATE, scratch, threads)
    gains = (before - _reserved_losses(networks, folds, scratch[0])) / CHUNK
    if len(gains) < 2:
        return Fit(networks, 0.0, math.inf)
    return Fit(networks, float(gains.mean()), gains.std(ddof=1) / math.sqrt(len(gains)))


def _standardisation(folds: Sequence[Examples]) -> tuple[Array, Array]:
    centres, scales = np.zeros((2, len(folds[0].bounds), FEATURES), np.float32)
    for order in range(len(centres)):
        count, sums = 0, np.zeros((2, FEATURES), np.int64)
        for fold in folds:
            first, end = fold.bounds[order, 0], fold.bounds[order, -1]
            for start in range(first, end, _ROWS_A_READ):
                sample = fold.features[start : min(start + _ROWS_A_READ, end) : _STRIDE]
                sums[0] += sample.sum(axis=0, dtype=np.int64)
                sums[1] += np.square(sample, dtype=np.int16).sum(axis=0, dtype=np.int64)
                count += len(sample)
                fold.forget_pages()
        if count:
            mean, squares = sums / count
            # A feature that never varied must not count when it does, in the whole text.
            variance = np.maximum(squares - mean * mean, 0)
            centres[order] = mean
            scales[order] = (variance > 0) / np.sqrt(variance + _ADDED_VARIANCE)
    return centres, scales


def _epoch(
    folds: Sequence[Examples], size: int, random: np.random.Generator
) -> list[tuple[Examples, Array]]:
    """The chunks that are not reserved, shuffled into minibatches of about `size` from one fold."""
    minibatches = []
    for fold in folds:
        chunks = random.permutation(
            np.flatnonzero(np.arange(fold.chunks) % _RESERVED != _RESERVED // 2)
        )
        minibatches += [(fold, part) for part in np.array_split(chunks, len(chunks) // size or 1)]
    return [minibatches[at] for at in random.permutation(len(minibatches))]


def _descend(
    networks: Networks,
    minibatches: list[tuple[Examples, Array]],
    peak_rate: float,
    scratch: list[Scratch],
    threads: int,
) -> None:
    gradients = np.zeros((_SLICES, *networks.parameters.shape), np.float32)

    def gradient_at(step: int) -> Array:
        transposed = transposed_weights(networks.parameters)
        gradients.fill(0)

        def work(at: int) -> None:
            fold, chunks = minibatches[step * _SLICES + at]
            add_gradients(networks, transposed, fold, chunks, scratch[at], gradients[at])
            fold.forget_pages()

        run_all(work, range(_SLICES), threads)
        return gradients.sum(axis=0)

    descend(networks.parameters, gradient_at, len(minibatches) // _SLICES, peak_rate)


def _reserved_losses(networks: Networks, folds: Sequence[Examples], work: Scratch) -> Array:
    losses = []
    for fold in folds:
        chunks = np.arange(_RESERVED // 2, fold.chunks, _RESERVED)
        losses.append(np.empty(len(chunks)))
        for run in slices(len(chunks), _CHUNKS_A_SLICE):
            chunk_losses(networks, fold, chunks[run], work, losses[-1][run])
            fold.forget_pages()
    return np.concatenate(losses)
