"""Fit the networks with Adam. It is seeded, and its sums have a fixed order on any threads."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.messages import progress
from smoothgram.runtime.threads import run_all, slices
from smoothgram.smoothing.learned.examples import CHUNK, Examples
from smoothgram.smoothing.learned.features import FEATURES
from smoothgram.smoothing.learned.loss import Scratch, add_gradients, chunk_losses
from smoothgram.smoothing.learned.network import Networks, initial_parameters, transposed_weights

_SLICES = 4  # of a batch; each has a gradient of its own
_CHUNKS_A_SLICE = 8
_FEWEST_STEPS = 150  # a small text gets smaller batches
_EPOCHS = 4
_PEAK_RATE, _ADAPTING_RATE = 0.015, 0.003
_DECAY = 0.1  # of the weights, in proportion to the rate
_WARM_SHARE, _WARM_STEPS = 0.05, 5  # the rate rises over that share of the steps, and so many more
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
    untrained = Networks(initial_parameters(orders, random), *_standardisation(folds))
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
    steps, adam = len(minibatches) // _SLICES, _Adam(networks.parameters)
    gradients = np.zeros((_SLICES, *networks.parameters.shape), np.float32)

    def gradient_of(batch: list[tuple[Examples, Array]]) -> Array:
        transposed = transposed_weights(networks.parameters)
        gradients.fill(0)

        def work(at: int) -> None:
            fold, chunks = batch[at]
            add_gradients(networks, transposed, fold, chunks, scratch[at], gradients[at])
            fold.forget_pages()

        run_all(work, range(_SLICES), threads)
        return gradients.sum(axis=0)

    with progress("Learning", steps) as advance:
        for step in range(steps):
            rising = (step + 1) / (_WARM_SHARE * steps + _WARM_STEPS)
            falling = (steps - step) / steps
            batch = minibatches[step * _SLICES : (step + 1) * _SLICES]
            adam.step(gradient_of(batch), peak_rate * min(rising, falling))
            advance(1)


class _Adam:
    """With decoupled weight decay, betas of 0.9 and 0.99, and an epsilon of 1e-3."""

    def __init__(self, parameters: Array) -> None:
        self._parameters = parameters
        self._mean, self._square = np.zeros((2, *parameters.shape), np.float32)
        self._mean_bias = self._square_bias = 1.0

    def step(self, gradient: Array, rate: float) -> None:
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient * gradient - self._square)
        self._mean_bias *= 0.9
        self._square_bias *= 0.99
        spread = np.sqrt(self._square / (1 - self._square_bias)) + 1e-3
        self._parameters *= 1 - rate * _DECAY
        self._parameters -= rate / (1 - self._mean_bias) * self._mean / spread


def _reserved_losses(networks: Networks, folds: Sequence[Examples], work: Scratch) -> Array:
    losses = []
    for fold in folds:
        chunks = np.arange(_RESERVED // 2, fold.chunks, _RESERVED)
        losses.append(np.empty(len(chunks)))
        for run in slices(len(chunks), _CHUNKS_A_SLICE):
            chunk_losses(networks, fold, chunks[run], work, losses[-1][run])
            fold.forget_pages()
    return np.concatenate(losses)
