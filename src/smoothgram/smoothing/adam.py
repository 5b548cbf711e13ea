"""Adam, with decoupled weight decay and a rate that rises briefly and then falls to zero."""

from collections.abc import Callable

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.messages import progress

_DECAY = 0.1  # of the weights, in proportion to the rate
_WARM_SHARE, _WARM_STEPS = 0.05, 5  # the rate rises over that share of the steps, and so many more
_EPSILON = 1e-3


def descend(
    parameters: Array, gradient_at: Callable[[int], Array], steps: int, peak_rate: float
) -> None:
    """Change float32 `parameters` in place, given each step's gradient. The betas are 0.9, 0.99."""
    mean, square = np.zeros((2, *parameters.shape), np.float32)
    mean_bias = square_bias = 1.0
    with progress("Learning", steps) as advance:
        for step in range(steps):
            rising = (step + 1) / (_WARM_SHARE * steps + _WARM_STEPS)
            rate, gradient = peak_rate * min(rising, (steps - step) / steps), gradient_at(step)
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            mean_bias, square_bias = 0.9 * mean_bias, 0.99 * square_bias
            spread = np.sqrt(square / (1 - square_bias)) + _EPSILON
            parameters *= 1 - rate * _DECAY
            parameters -= rate / (1 - mean_bias) * mean / spread
            advance(1)
