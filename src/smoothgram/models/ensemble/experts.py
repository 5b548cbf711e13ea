"""What the experts say of a text, and what the gate may know of its contexts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.layouts.protocol import Layout
from smoothgram.backoff.layouts.trie import Trie
from smoothgram.backoff.step import context_of, state_width, step
from smoothgram.backoff.table import Table
from smoothgram.jit.kernel import kernel
from smoothgram.lm.logarithm import powers_of_ten
from smoothgram.models.ensemble.chain import Chain, look_up
from smoothgram.models.ensemble.columns import Clustering, column_values, word_windows
from smoothgram.models.ensemble.design import Design
from smoothgram.runtime.arrays import Array, signed
from smoothgram.text.padding import CONTEXT_RESET, WORD_BITS
from smoothgram.text.word_index import UNKNOWN

TOKENS_A_RUN = 1 << 12  # whose working arrays stay in cache

# Of the word model's longest context, its length and its back-off weight; then the back-off
# weights of the contexts of 1 to 6 words.
_WORD_FEATURES = 8


class Evidence(NamedTuple):
    """A column for each token."""

    features: Array  # float32: of its context alone
    probabilities: Array  # float64, with a row for each expert


@dataclass(frozen=True)
class Experts:
    design: Design
    words: Table
    clusterings: Sequence[Clustering]
    tries: dict[Chain, Trie]

    @property
    def features(self) -> int:
        return _WORD_FEATURES + sum(chain.features for chain in self.tries)

    def windows(self, tokens: Array, run: slice) -> Array:
        return word_windows(tokens, run, self.words.order, self.words.vocabulary.size)

    def evidence(self, tokens: Array, run: slice, windows: Array, word_log10s: Array) -> Evidence:
        """Of the `windows` of `tokens[run]`, whose targets got `word_log10s` from the word model.

        A single token may stand for many windows, which differ only in their targets.
        """
        count, state = windows.shape[1], np.zeros(state_width(self.words.order), np.uint32)
        features = np.zeros((self.features, count), np.float32)
        layout, fallback = self.words.layout(), self.words.fallback
        _word_features(layout, fallback, tokens[: run.stop], run.start, state, features)
        by_depth, row = {}, _WORD_FEATURES
        for chain in self.tries:
            values = column_values(chain.columns, windows, self.clusterings)
            by_depth[chain] = self.chain_log10s(chain, values, features[row : row + chain.features])
            row += chain.features
        log10s = [word_log10s]
        with np.errstate(all="ignore"):  # a damaged file may hold any number
            for _, chains, experts in self.design.components:
                for depths in experts:
                    first, *others = map(lambda chain, n: by_depth[chain][n], chains, depths)
                    log10s.append(sum(others, first))
        probabilities = powers_of_ten(np.concatenate(log10s)).reshape(-1, count)
        if padding := self.words.vocabulary.padding:  # a chain's <unk> stands for all of those
            probabilities[1:, windows[0] == UNKNOWN] /= 1 + padding
        return Evidence(features, probabilities)

    def chain_log10s(self, chain: Chain, values: Array, features: Array | None = None) -> Array:
        """As `look_up` gives them."""
        log10s = np.empty(values.shape, np.float32)
        look_up(self.tries[chain], values, log10s, log10s[:0] if features is None else features)
        return log10s


@kernel
def _word_features(
    layout: Layout, fallback: Fallback, tokens: Array, first: int, state: Array, features: Array
) -> None:
    """Fill the first _WORD_FEATURES rows of zeros, for the tokens from number `first` on."""
    order = layout.top_order()
    for position in range(max(0, first + 1 - order), len(tokens)):
        if tokens[position] >= CONTEXT_RESET:
            state[0] = 0
        if position >= first:
            at, longest = position - first, signed(state[0])
            features[0, at] = longest
            for length in range(1, longest + 1):
                features[1, at] = backoff = context_of(state, order, length)[2]
                if length + 1 < _WORD_FEATURES:
                    features[length + 1, at] = backoff
        step(layout, fallback, state, signed(tokens[position]) & WORD_BITS, state)
