"""Choose a few values to stand for many, with the least squared error (Lloyd 1982)."""

from typing import NamedTuple

import numpy as np

from smoothgram.runtime.arrays import Array

_MOST_SAMPLES = 1 << 20
_STEPS = 60


class Codebook(NamedTuple):
    values: Array  # float32, ascending, a power of two of them
    error: float  # mean squared

    @property
    def bits(self) -> int:
        return len(self.values).bit_length() - 1

    def codes(self, values: Array) -> Array:
        """The index of the nearest entry to each value. Only minus infinity maps to itself."""
        middles = (self.values[:-1] / 2 + self.values[1:] / 2).clip(np.finfo(np.float32).min)
        return middles.searchsorted(values).astype(np.uint32)


class Quantiser:
    """Zero and minus infinity stay exact."""

    def __init__(self, values: Array, weights: Array) -> None:
        """`weights` tell how often each value is used."""
        self._fixed = [value for value in (-np.inf, 0.0) if (values == value).any()]
        step = len(values) // _MOST_SAMPLES + 1
        # Values of high weight are all used, and every `step`-th stands for the others.
        is_heavy = weights > step * weights.mean() if step > 1 else np.zeros(len(values), bool)
        weights = np.where(is_heavy, weights, weights * step)
        is_taken = is_heavy.copy()
        is_taken[::step] = True
        if len(values):  # the extremes too
            is_taken[[values.argmax(), np.where(values > -np.inf, values, 0).argmin()]] = True
        taken = np.flatnonzero(is_taken & (values != 0) & (values > -np.inf))
        self._points, which = np.unique(values[taken].astype(float), return_inverse=True)
        self._weights = np.bincount(which, weights[taken], len(self._points))

    def codebook(self, bits: int) -> Codebook:
        size = (1 << bits) - len(self._fixed)
        centres, error = self._lloyd(size) if len(self._points) > size else (self._points, 0.0)
        values = np.sort(np.concatenate([self._fixed, centres]))
        values = np.pad(
            values, (0, (1 << bits) - len(values)), "edge" if len(values) else "constant"
        )
        return Codebook(values.astype(np.float32), error)

    def _lloyd(self, size: int) -> tuple[Array, float]:
        """Move each centre to the mean of the points nearest to it. Also give the error."""
        points, weights = self._points, self._weights
        masses, moments = (np.append(0, np.cumsum(terms)) for terms in (weights, weights * points))
        centres = self._first_centres(size)
        for _ in range(_STEPS):
            inner = points.searchsorted((centres[:-1] + centres[1:]) / 2)
            edges = np.concatenate([[0], inner, [len(points)]])
            mass = np.diff(masses[edges])
            means = np.diff(moments[edges]) / np.maximum(mass, 1e-300)
            centres = np.sort(np.where(mass > 1e-9 * masses[-1], means, centres))
        errors = points - np.repeat(centres, np.diff(edges))
        return centres, float(np.average(errors**2, weights=weights))

    def _first_centres(self, size: int) -> Array:
        """Spaced by about the cube root of the density, which is the best for many centres."""
        mass, edges = np.histogram(self._points, 4 * min(size, 1 << 10), weights=self._weights)
        running = np.concatenate([[0], np.cumsum(np.sqrt(np.sqrt(mass * np.sqrt(np.sqrt(mass)))))])
        return np.interp((np.arange(size) + 0.5) / size * running[-1], running, edges)
