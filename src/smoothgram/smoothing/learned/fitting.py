"""Fit the networks with Adam. It is seeded, and its sums have a fixed order on any threads."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.messages import progress
from smoothgram.runtime.threads import run_all, slices
from smoothgram.smoothing.learned.examples import CHUNK, Examples
from smoothgram.smoothing.learned.loss import Scratch, add_gradients, chunk_losses
from smoothgram.smoothing.learned.network import Networks, initial_parameters, transposed_weights
from smoothgram.smoothing.learned.traits import FEATURES

_SLICES = 4  # of a batch; each has a gradient of its own
_CHUNKS_A_SLICE = 8
_FEWEST_STEPS = 150  # a small text gets smaller batches
_EPOCHS = 4
_PEAK_RATE, _ADAPTING_RATE = 0.015, 0.003
_DECAY = 0.1
_RESERVED = 16  # one chunk in this many is not fitted on, and judges the result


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
    pieces = [piece for _ in range(_EPOCHS) for piece in _epoch(folds, size, random)]
    _descend(networks, pieces, _ADAPTING_RATE if start else _PEAK_RATE, scratch, threads)
    gains = (before - _reserved_losses(networks, folds, scratch[0])) / CHUNK
    if len(gains) < 2:
        return Fit(networks, 0.0, math.inf)
    return Fit(networks, float(gains.mean()), gains.std(ddof=1) / math.sqrt(len(gains)))


def _standardisation(folds: Sequence[Examples]) -> tuple[Array, Array]:
    centres, scales = np.zeros((2, len(folds[0].bounds), FEATURES), np.float32)
    for order in range(len(centres)):
        count, sums = 0, np.zeros((2, FEATURES), np.int64)
        for fold in folds:
            for start in range(fold.bounds[order, 0], fold.bounds[order, -1], 1 << 17):
                sample = fold.features[start : min(start + (1 << 17), fold.bounds[order, -1]) : 7]
                sums += [
                    own.sum(axis=0, dtype=np.int64)
                    for own in (sample, np.square(sample, dtype=np.int16))
                ]
                count += len(sample)
                fold.rest()
        if count:
            mean, squares = sums / count
            # A feature that never varied must not count when it does, in the whole text.
            variance = np.maximum(squares - mean * mean, 0)
            centres[order], scales[order] = mean, (variance > 0) / np.sqrt(variance + 9)
    return centres, scales


def _epoch(
    folds: Sequence[Examples], size: int, random: np.random.Generator
) -> list[tuple[Examples, Array]]:
    pieces = []
    for fold in folds:
        chunks = random.permutation(
            np.flatnonzero(np.arange(fold.chunks) % _RESERVED != _RESERVED // 2)
        )
        pieces += [(fold, own) for own in np.array_split(chunks, len(chunks) // size or 1)]
    return [pieces[at] for at in random.permutation(len(pieces))]


def _descend(
    networks: Networks,
    pieces: list[tuple[Examples, Array]],
    peak_rate: float,
    scratch: list[Scratch],
    threads: int,
) -> None:
    parameters, steps = networks.parameters, len(pieces) // _SLICES
    gradients = np.zeros((_SLICES, *parameters.shape), np.float32)
    mean, square = np.zeros((2, *parameters.shape), np.float32)
    mean_bias = square_bias = 1.0
    with progress("Learning", steps) as advance:
        for step in range(steps):
            transposed, batch = transposed_weights(parameters), pieces[step * _SLICES :][:_SLICES]
            gradients.fill(0)

            def work(at: int) -> None:
                add_gradients(networks, transposed, *batch[at], scratch[at], gradients[at])  # noqa: B023
                batch[at][0].rest()  # noqa: B023

            run_all(work, range(_SLICES), threads)
            gradient = gradients.sum(axis=0)
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            mean_bias, square_bias = 0.9 * mean_bias, 0.99 * square_bias
            rate = peak_rate * min((step + 1) / (0.05 * steps + 5), (steps - step) / steps)
            parameters *= 1 - rate * _DECAY
            parameters -= (
                rate / (1 - mean_bias) * mean / (np.sqrt(square / (1 - square_bias)) + 1e-3)
            )
            advance(1)


def _reserved_losses(networks: Networks, folds: Sequence[Examples], work: Scratch) -> Array:
    losses = []
    for fold in folds:
        chunks = np.arange(_RESERVED // 2, fold.chunks, _RESERVED)
        losses.append(np.empty(len(chunks)))
        for run in slices(len(chunks), _CHUNKS_A_SLICE):
            chunk_losses(networks, fold, chunks[run], work, losses[-1][run])
            fold.rest()
    return np.concatenate(losses)
