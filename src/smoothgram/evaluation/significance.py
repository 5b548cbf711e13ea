"""How far a figure would move on other text like this. Seeded, so a rerun says the same."""

import numpy as np

from smoothgram.runtime.arrays import Array

RESAMPLES = 2000
SIGNIFICANT = 0.05
FEWEST_UNITS = 5
_MOST_UNITS = 1000


def in_units(values: Array) -> Array:
    """Sum the last axis into at most 1,000 runs, which also keeps like neighbours together."""
    count = values.shape[-1]
    units = min(count, _MOST_UNITS)
    return np.add.reduceat(values, np.arange(units) * count // units, axis=-1)


def ratio_interval(numerators: Array, denominators: Array) -> tuple[float, float] | None:
    """The 95% bootstrap interval of one sum over another; None if it would mean nothing."""
    if len(numerators) < FEWEST_UNITS or not np.isfinite(numerators).all():
        return None
    drawn = np.random.default_rng(0).integers(len(numerators), size=(RESAMPLES, len(numerators)))
    ratios = numerators[drawn].sum(axis=1) / np.maximum(denominators[drawn].sum(axis=1), 1)
    low, high = np.quantile(ratios, [0.025, 0.975]).tolist()
    return low, high


def paired_p_value(one: Array, other: Array) -> float | None:
    """The chance of so large a difference in total, were each pair's sides swapped at random."""
    if not (np.isfinite(one).all() and np.isfinite(other).all()):
        return None
    differences = in_units(one - other)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (RESAMPLES, len(differences)))
    observed = abs(differences.sum()) * (1 - 1e-9)  # so that rounding loses no tie
    return float(1 + (abs((signs * differences).sum(axis=1)) >= observed).sum()) / (RESAMPLES + 1)


def format_p(p_value: float | None) -> str:
    if p_value is None:
        return "-"
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
