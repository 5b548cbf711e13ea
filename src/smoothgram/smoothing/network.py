"""A small network: two hidden layers of 32 rectified units, and 32 outputs.

Its parameters are float32 rows of 32: each layer's weights, an input a row, and then its bias.
All layers are equally wide, so that one routine serves them. Inputs come in multiples of 4.
"""

import numpy as np

from smoothgram.jit.intrinsics import add_product, choose, stack_array
from smoothgram.jit.kernel import kernel
from smoothgram.runtime.arrays import Array, signed

WIDTH = 32
TILE = 32  # rows that go through the layers together
OUTPUTS = TILE * WIDTH  # a tile's, in any one layer
HIDDEN = 2 * OUTPUTS  # a tile's activations, in both hidden layers

_LATER_LAYER = (WIDTH + 1) * WIDTH  # the parameters of the second, or of the last


def parameter_count(inputs: int) -> int:
    return (inputs + 1) * WIDTH + 2 * _LATER_LAYER


def initial_parameters(networks: int, inputs: int, random: np.random.Generator) -> Array:
    """A row for each network. The last layer starts at zero, and so does every output."""
    parameters = np.zeros((networks, parameter_count(inputs)), np.float32)
    for start, width in ((0, inputs), ((inputs + 1) * WIDTH, WIDTH)):
        drawn = random.uniform(-1, 1, (networks, width * WIDTH)) * (3 / width) ** 0.5
        parameters[:, start : start + width * WIDTH] = drawn
    return parameters


def transposed_weights(parameters: Array) -> Array:
    """For each network, the second layer's weights and the last's, an output a row."""
    layers = parameters[:, -2 * _LATER_LAYER :].reshape(len(parameters), 2, WIDTH + 1, WIDTH)
    return np.ascontiguousarray(layers[:, :, :WIDTH].swapaxes(2, 3)).reshape(len(parameters), -1)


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
    for at in range(OUTPUTS):
        outputs[at] = choose(outputs[at] > np.float32(floor), outputs[at], np.float32(floor))


@kernel
def forward_tile(
    parameters: Array, inputs: Array, width: int, floor: float, hidden: Array, outputs: Array
) -> None:
    """As `_layer`, through the whole network. `hidden` is kept for `backward_tile`."""
    second = (width + 1) * WIDTH
    _layer(parameters, inputs, width, np.float64(0), hidden)
    _layer(parameters[second:], hidden, signed(WIDTH), np.float64(0), hidden[OUTPUTS:])
    _layer(parameters[second + _LATER_LAYER :], hidden[OUTPUTS:], signed(WIDTH), floor, outputs)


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
    for at in range(OUTPUTS):
        earlier[at] = 0
    for row in range(0, TILE, 4):
        add_product(earlier[row * WIDTH :], errors[row * WIDTH :], WIDTH, 1, transposed, terms)
    for at in range(OUTPUTS):
        earlier[at] = choose(hidden[at] > 0, earlier[at], np.float32(0))


@kernel
def backward_tile(
    transposed: Array,
    inputs: Array,
    width: int,
    hidden: Array,
    errors: Array,
    used: int,
    gradient: Array,
) -> None:
    """Add a tile's gradient. See `transposed_weights`.

    `errors` are the loss's slopes in the outputs, 0 past the first `used`. They are overwritten.
    """
    second, earlier = (width + 1) * WIDTH, stack_array(OUTPUTS, np.float32)
    _add_gradient(hidden[OUTPUTS:], signed(WIDTH), errors, gradient[second + _LATER_LAYER :])
    _pass_back(transposed[WIDTH * WIDTH :], used, errors, hidden[OUTPUTS:], earlier)
    _add_gradient(hidden, signed(WIDTH), earlier, gradient[second:])
    _pass_back(transposed, signed(WIDTH), earlier, hidden, errors)
    _add_gradient(inputs, width, errors, gradient)
