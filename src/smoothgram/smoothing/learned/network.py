"""One order's network: 80 features, two hidden layers of 32 rectified units, and two outputs.

Its parameters are float32 rows of 32: each layer's weights, an input a row, and then its bias.
The output layer is as wide as the others, so that one routine serves all; two columns are used.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import add_product, choose, stack_array
from smoothgram.jit.kernel import inline, kernel
from smoothgram.lm.logarithm import exponential
from smoothgram.runtime.arrays import Array, signed
from smoothgram.smoothing.learned.features import FEATURES

WIDTH = 32
TILE = 32  # rows that go through the layers together
FIRST, SECOND = 0, (FEATURES + 1) * WIDTH
LAST = SECOND + (WIDTH + 1) * WIDTH
PARAMETERS = LAST + (WIDTH + 1) * WIDTH
HIDDEN = 2 * TILE * WIDTH  # a tile's activations, in both layers

_INPUTS, _OUTPUTS = TILE * FEATURES, TILE * WIDTH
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


def initial_parameters(orders: int, random: np.random.Generator) -> Array:
    """The output layer starts at zero, which is Kneser-Ney."""
    parameters = np.zeros((orders, PARAMETERS), np.float32)
    for start, inputs in ((FIRST, FEATURES), (SECOND, WIDTH)):
        drawn = random.uniform(-1, 1, (orders, inputs * WIDTH)) * (3 / inputs) ** 0.5
        parameters[:, start : start + inputs * WIDTH] = drawn
    return parameters


@inline
def _standardise(networks: Networks, order: int, features: Array, inputs: Array) -> None:
    centres, scales = networks.centres[order], networks.scales[order]
    for row in range(TILE):
        source, target = features[min(row, len(features) - 1)], inputs[row * FEATURES :]
        for at in range(FEATURES):
            target[at] = (np.float32(source[at]) - centres[at]) * scales[at]


@kernel
def _layer(layer: Array, inputs: Array, width: int, floor: float, outputs: Array) -> None:
    """A flat TILE of rows: `width` inputs each, and WIDTH outputs of at least `floor`."""
    bias = layer[width * WIDTH :]
    for row in range(TILE):
        target = outputs[row * WIDTH :]
        for at in range(WIDTH):
            target[at] = bias[at]
    for row in range(0, TILE, 4):
        add_product(outputs[row * WIDTH :], inputs[row * width :], width, 1, layer, width)
    for at in range(_OUTPUTS):
        outputs[at] = choose(outputs[at] > np.float32(floor), outputs[at], np.float32(floor))


@kernel
def forward(networks: Networks, order: int, features: Array, hidden: Array, factors: Array) -> None:
    """Up to a TILE of rows. `order` counts from 0, and `hidden` is kept for `backward`."""
    inputs, outputs = stack_array(_INPUTS, np.float32), stack_array(_OUTPUTS, np.float32)
    parameters = networks.parameters[order]
    _standardise(networks, order, features, inputs)
    _layer(parameters[FIRST:], inputs, signed(FEATURES), np.float64(0), hidden)
    _layer(parameters[SECOND:], hidden, signed(WIDTH), np.float64(0), hidden[_OUTPUTS:])
    _layer(parameters[LAST:], hidden[_OUTPUTS:], signed(WIDTH), np.float64(-_LIMIT), outputs)
    for row in range(len(features)):
        for column in range(2):
            factors[row, column] = exponential(min(outputs[row * WIDTH + column], _LIMIT))


@kernel
def _add_gradient(inputs: Array, width: int, errors: Array, gradient: Array) -> None:
    """Add to one layer's, given a TILE of its inputs and the slopes in its outputs."""
    for row in range(0, width, 4):
        add_product(gradient[row * WIDTH :], inputs[row:], 1, width, errors, TILE)
    bias = gradient[width * WIDTH :]
    for row in range(TILE):
        row_errors = errors[row * WIDTH :]
        for at in range(WIDTH):
            bias[at] += row_errors[at]


@kernel
def _pass_back(transposed: Array, terms: int, errors: Array, hidden: Array, earlier: Array) -> None:
    """From the slopes in a layer's first `terms` outputs to those in the layer before it."""
    for at in range(_OUTPUTS):
        earlier[at] = 0
    for row in range(0, TILE, 4):
        add_product(earlier[row * WIDTH :], errors[row * WIDTH :], WIDTH, 1, transposed, terms)
    for at in range(_OUTPUTS):
        earlier[at] = choose(hidden[at] > 0, earlier[at], np.float32(0))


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
    inputs = stack_array(_INPUTS, np.float32)
    errors, earlier = stack_array(_OUTPUTS, np.float32), stack_array(_OUTPUTS, np.float32)
    for at in range(_OUTPUTS):
        errors[at] = 0
    for row in range(len(features)):
        errors[row * WIDTH], errors[row * WIDTH + 1] = slopes[row, 0], slopes[row, 1]
    _add_gradient(hidden[_OUTPUTS:], signed(WIDTH), errors, gradient[LAST:])
    _pass_back(transposed[WIDTH * WIDTH :], signed(2), errors, hidden[_OUTPUTS:], earlier)
    _add_gradient(hidden, signed(WIDTH), earlier, gradient[SECOND:])
    _pass_back(transposed, signed(WIDTH), earlier, hidden, errors)
    _standardise(networks, order, features, inputs)
    _add_gradient(inputs, signed(FEATURES), errors, gradient[FIRST:])


def transposed_weights(parameters: Array) -> Array:
    """For each order, the second layer's weights and the last's, an output a row."""
    layers = parameters[:, SECOND:].reshape(len(parameters), 2, WIDTH + 1, WIDTH)[:, :, :WIDTH]
    return np.ascontiguousarray(layers.swapaxes(2, 3)).reshape(len(parameters), -1)


@kernel
def _apply(networks: Networks, order: int, features: Array, factors: Array) -> None:
    hidden = stack_array(HIDDEN, np.float32)
    for first in range(0, len(features), TILE):
        forward(networks, order, features[first : first + TILE], hidden, factors[first:])
