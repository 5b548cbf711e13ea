"""The weights of the cache's components: a softmax of a linear function of the context's features.

Each document starts from the coefficients in `gate.txt`, which `python -m benchmarks cache_gate`
fits. After scoring each token the gate takes a step of gradient descent on it, so it learns to
leave a cache out where that does not help.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from smoothgram.jit.intrinsics import add_product, stack_array
from smoothgram.jit.kernel import inline, kernel
from smoothgram.lm.logarithm import exponential
from smoothgram.models.cache.components import (
    COMPONENTS,
    COUNTED,
    FEATURES,
    MODEL,
    Evidence,
    Tokens,
)
from smoothgram.runtime.arrays import Array, frozen, single

COEFFICIENTS_FILE = Path(__file__).with_name("gate.txt")
STEP = 0.01
WIDTH = 32  # of a row of coefficients, which is padded to suit `add_product`

# The columns of `mix`'s result. With new words and `<unk>`, the known words have probability 1.
(
    LISTED,  # the probability of the token's id: for an OOV, of a word that is not yet cached
    RECALLED,  # for an OOV, of that very word, from the cache
    NEW_MASS,  # of all the cached new words
    MODEL_WEIGHT,
) = range(4)
RESULTS = MODEL_WEIGHT + 1

_TILE = 4 * WIDTH
_LARGEST_LOGIT = 12.0  # against the model's 0, so that no component is ever ruled out


class Gate(NamedTuple):
    initial: Array  # float32, flat: a row for each feature, and a column for each component
    coefficients: Array
    pools_oovs: bool  # whether to learn to predict `<unk>` for an OOV, and not the word itself

    @classmethod
    def fresh(cls, pools_oovs: bool) -> "Gate":
        return cls(initial_coefficients(), initial_coefficients().copy(), pools_oovs)


@cache
def initial_coefficients() -> Array:
    rows = np.loadtxt(COEFFICIENTS_FILE, np.float32)
    return frozen(np.pad(rows, ((0, 0), (0, WIDTH - COMPONENTS))).reshape(-1))


def mix(gate: Gate, tokens: Tokens, evidence: Evidence, step: float) -> Array:
    """Float64, a row for each token."""
    mixed = np.empty((len(tokens.words), RESULTS))
    mix_into(gate, tokens.words, tokens.starts_document, evidence, step, mixed)
    return mixed


@kernel
def mix_into(
    gate: Gate, words: Array, starts_document: Array, evidence: Evidence, step: float, mixed: Array
) -> None:
    weights, changes = stack_array(COMPONENTS, np.float64), stack_array(WIDTH, np.float32)
    for component in range(WIDTH):
        changes[component] = 0
    for at in range(len(words)):
        if starts_document[at]:
            for place in range(FEATURES * WIDTH):
                gate.coefficients[place] = gate.initial[place]
        features, masses = evidence.features[at], evidence.masses[at]
        probabilities, new_masses = evidence.probabilities[at], evidence.new_masses[at]
        _weigh(gate.coefficients, features, masses, weights)
        uncounted = counted = new_mass = 0.0
        for component in range(COUNTED):
            uncounted += weights[component] * probabilities[component]
        for component in range(COUNTED, COMPONENTS):
            counted += weights[component] * probabilities[component]
            new_mass += weights[component] * new_masses[component]
        is_new = words[at] < 0
        mixed[at, LISTED], mixed[at, RECALLED] = (
            uncounted + counted * (not is_new),
            counted * is_new,
        )
        mixed[at, NEW_MASS], mixed[at, MODEL_WEIGHT] = new_mass, weights[MODEL]

        # The gradient is each component's share of the outcome, less its share of all outcomes.
        outcome, uses_uncounted, of_counted = uncounted + counted, True, probabilities
        if is_new and gate.pools_oovs:
            outcome, of_counted = uncounted + new_mass, new_masses
        elif is_new:
            outcome, uses_uncounted = counted, False
        if outcome > 1e-30:
            for component in range(COMPONENTS):
                own = of_counted[component]
                if component < COUNTED:
                    own = probabilities[component] * single(uses_uncounted)
                changes[component] = step * weights[component] * (own / outcome - masses[component])
            for feature in range(0, FEATURES, 4):
                add_product(
                    gate.coefficients[feature * WIDTH :], features[feature:], 1, 1, changes, 1
                )


@inline
def _weigh(coefficients: Array, features: Array, masses: Array, weights: Array) -> None:
    """Fill `weights`, so that the weighted masses sum to 1."""
    logits, total = stack_array(_TILE, np.float32), 0.0
    for at in range(_TILE):
        logits[at] = 0
    add_product(logits, features, 0, 1, coefficients, FEATURES)  # its four rows are alike
    for component in range(COMPONENTS):
        logit = np.float64(logits[component] - logits[MODEL])
        weights[component] = exponential(max(min(logit, _LARGEST_LOGIT), -_LARGEST_LOGIT))
    for component in range(COMPONENTS):
        total += weights[component] * masses[component]
    for component in range(COMPONENTS):
        weights[component] *= 1 / total
