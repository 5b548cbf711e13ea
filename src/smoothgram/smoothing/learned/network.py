"""A network for each order, from an n-gram's features to two outputs, z0 and z1."""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import stack_array
from smoothgram.jit.kernel import inline, kernel
from smoothgram.lm.logarithm import exponential
from smoothgram.runtime.arrays import Array, signed
from smoothgram.smoothing.learned.features import FEATURES
from smoothgram.smoothing.network import HIDDEN, OUTPUTS, TILE, WIDTH, backward_tile, forward_tile

_INPUTS = TILE * FEATURES
_LIMIT = 6.0  # on each output


class Networks(NamedTuple):
    """A row for each order. An input is its feature, less `centres`, times `scales`."""

    parameters: Array
    centres: Array
    scales: Array

    def factors(self, order: int, features: Array) -> Array:
        """exp(z0) and exp(z1) for each row of features."""
        factors = np.empty((len(features), 2), np.float32)
        _apply(self, order - 1, features, factors)
        return factors


@inline
def _standardise(networks: Networks, order: int, features: Array, inputs: Array) -> None:
    centres, scales = networks.centres[order], networks.scales[order]
    for row in range(TILE):
        source, target = features[min(row, len(features) - 1)], inputs[row * FEATURES :]
        for at in range(FEATURES):
            target[at] = (np.float32(source[at]) - centres[at]) * scales[at]


@kernel
def forward(networks: Networks, order: int, features: Array, hidden: Array, factors: Array) -> None:
    """Up to a TILE of rows. `order` counts from 0, and `hidden` is kept for `backward`."""
    inputs, outputs = stack_array(_INPUTS, np.float32), stack_array(OUTPUTS, np.float32)
    parameters = networks.parameters[order]
    _standardise(networks, order, features, inputs)
    forward_tile(parameters, inputs, signed(FEATURES), np.float64(-_LIMIT), hidden, outputs)
    for row in range(len(features)):
        for column in range(2):
            factors[row, column] = exponential(min(outputs[row * WIDTH + column], _LIMIT))


@kernel
def backward(
    networks: Networks,
    order: int,
    transposed: Array,
    features: Array,
    hidden: Array,
    slopes: Array,
    gradient: Array,
) -> None:
    """Add a tile's gradient, given the loss's `slopes` in z0 and z1. See `transposed_weights`."""
    inputs, errors = stack_array(_INPUTS, np.float32), stack_array(OUTPUTS, np.float32)
    for at in range(OUTPUTS):
        errors[at] = 0
    for row in range(len(features)):
        errors[row * WIDTH], errors[row * WIDTH + 1] = slopes[row, 0], slopes[row, 1]
    _standardise(networks, order, features, inputs)
    backward_tile(transposed, inputs, signed(FEATURES), hidden, errors, signed(2), gradient)


@kernel
def _apply(networks: Networks, order: int, features: Array, factors: Array) -> None:
    hidden = stack_array(HIDDEN, np.float32)
    for first in range(0, len(features), TILE):
        forward(networks, order, features[first : first + TILE], hidden, factors[first:])
