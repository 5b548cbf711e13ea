"""The ensemble as a `LanguageModel`: p(w | h) is the sum of gate(h)[e] p_e(w | h) over experts e.

Each expert sums to 1 over the vocabulary and the gate sees only h, so the mixture sums to 1 too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from smoothgram.backoff.columns import damaged_table
from smoothgram.backoff.layouts.trie import Trie
from smoothgram.lm.logarithm import store_log10
from smoothgram.lm.protocol import ClassPredictor, ComponentScores, Scores
from smoothgram.models.composite import Composite, Parts, require
from smoothgram.models.ensemble.chain import Chain
from smoothgram.models.ensemble.columns import WORD, Clustering, column_values
from smoothgram.models.ensemble.design import Design
from smoothgram.models.ensemble.experts import TOKENS_A_RUN, Experts
from smoothgram.models.ensemble.gate import (
    MOST_EXPERTS,
    MOST_FEATURES,
    gate_weights,
    input_width,
    mixed,
)
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.threads import slices
from smoothgram.smoothing.network import parameter_count
from smoothgram.text.padding import CONTEXT_RESET
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.text.word_index import BEGIN, UNKNOWN


class EnsembleModel(Composite):
    kind = "ensemble"
    instead = "for a back-off model with some of its gain, train with the smoothing learned"

    def __init__(self, experts: Experts, gate: Array) -> None:
        self.experts, self._words, self._gate = experts, experts.words, gate

    @property
    def vocabulary(self) -> Vocabulary:
        return self._words.vocabulary

    @property
    def order(self) -> int:
        return self._words.order

    @property
    def component_names(self) -> list[str]:
        return ["words", *(part.name for part in self.experts.design.components)]

    def scores(self, tokens: Array) -> Scores:
        """The matched lengths are the word model's."""
        log10s, lengths = self._words.scores(tokens)
        for run, weights, probabilities in self._weighed(tokens, log10s):
            store_log10(mixed(weights, probabilities), log10s[run])
        return Scores(log10s, lengths)

    def guessed_unknown_log10s(self, tokens: Array) -> Array | None:
        log10s = self._words.guessed_unknown_log10s(tokens)
        if log10s is not None and len(log10s):
            for run, weights, probabilities in self._weighed(tokens, log10s, as_unknown=True):
                store_log10(mixed(weights, probabilities), log10s[run])
        return log10s

    def component_scores(self, tokens: Array) -> Sequence[ComponentScores]:
        runs = (arrays for _, *arrays in self._weighed(tokens, self._words.scores(tokens).log10s))
        weights, probabilities = map(np.hstack, zip(*runs, strict=True))
        sizes = [1, *(len(part.depths) for part in self.experts.design.components)]
        found, first = [], 0
        for name, size in zip(self.component_names, sizes, strict=True):
            experts, first = slice(first, first + size), first + size
            weight = weights[experts].sum(axis=0, dtype=float)
            probability = mixed(weights[experts], probabilities[experts]) / weight
            found.append(ComponentScores(name, weight, probability))
        return found

    def _weighed(
        self, tokens: Array, word_log10s: Array, as_unknown: bool = False
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Each run of the tokens, with its experts' weights and probabilities."""
        for run in slices(len(tokens), TOKENS_A_RUN):
            windows = self.experts.windows(tokens, run)
            if as_unknown:
                windows[0] = UNKNOWN
            features, probabilities = self.experts.evidence(tokens, run, windows, word_log10s[run])
            yield run, gate_weights(self._gate, features, len(probabilities)), probabilities

    def next_log10s(self, contexts: Sequence[Array]) -> Array:
        log10s = self._words.next_log10s(contexts)
        for context, row in zip(contexts, log10s, strict=True):
            tokens, last = _with_next_token(context)
            window = self.experts.windows(tokens, last)
            for words in slices(len(row), TOKENS_A_RUN):
                windows = window.repeat(words.stop - words.start, axis=1)
                windows[0] = np.arange(words.start, words.stop)
                features, probabilities = self.experts.evidence(tokens, last, windows, row[words])
                weights = gate_weights(self._gate, features[:, :1].copy(), len(probabilities))
                store_log10(mixed(weights, probabilities), row[words])
        return log10s

    def class_predictors(self) -> Sequence[ClassPredictor]:
        chains = {chain.target: chain for chain in reversed(self.experts.tries)}
        return [_ClassChain(self.experts, chains[at]) for at in sorted(chains.keys() - {WORD})]

    def parts(self) -> Parts:
        arrays = {"gate": self._gate}
        for at, clustering in enumerate(self.experts.clusterings):
            arrays[f"classes{at}"] = clustering.classes
        for at, trie in enumerate(self.experts.tries.values()):
            arrays |= {f"chain{at}.{name}": array for name, array in trie._asdict().items()}
        return Parts({"design": self.experts.design}, {"words": self._words}, arrays)

    @classmethod
    def from_parts(cls, vocabulary: Vocabulary, parts: Parts) -> Self:
        words = parts.table("words")
        design = Design.from_json(parts.settings["design"], words.order, words.vocabulary.size)
        clusterings, tries = [], {}
        for at, size in enumerate(design.class_sizes):
            classes = parts.array(f"classes{at}", np.uint16, (words.vocabulary.size,))
            require(classes.max() < size)
            clusterings.append(Clustering(classes, size))
        for at, chain in enumerate(design.chains):
            tries[chain] = trie = Trie(
                parts.array(f"chain{at}.cells", np.uint32),
                parts.array(f"chain{at}.orders", np.int64, (len(chain.columns), -1)),
                parts.array(f"chain{at}.wraps", np.int64),
            )
            require(trie.is_sound(2 * words.vocabulary.size))
        experts = Experts(design, words, clusterings, tries)
        require(experts.features <= MOST_FEATURES and design.experts <= MOST_EXPERTS)
        size = parameter_count(input_width(experts.features))
        return cls(experts, parts.array("gate", np.float32, (size,)))


@dataclass(frozen=True)
class _ClassChain(ClassPredictor):
    experts: Experts
    chain: Chain

    @property
    def classes(self) -> Array:
        return self.experts.clusterings[self.chain.target].classes

    def class_log10s(self, tokens: Array) -> Array:
        log10s = np.empty(len(tokens), np.float32)
        for run in slices(len(tokens), TOKENS_A_RUN):
            log10s[run] = self.experts.chain_log10s(self.chain, self._values(tokens, run))[-1]
        return log10s

    def next_class_log10s(self, contexts: Sequence[Array]) -> Array:
        ids = self.experts.clusterings[self.chain.target].class_ids[: self.classes.max() + 1]
        log10s = np.empty((len(contexts), len(ids)), np.float32)
        for context, row in zip(contexts, log10s, strict=True):
            values = self._values(*_with_next_token(context)).repeat(len(ids), axis=1)
            values[0] = ids
            row[:] = self.experts.chain_log10s(self.chain, values)[-1]
        if not (log10s < np.inf).all():  # NaN too
            raise damaged_table()
        return log10s

    def _values(self, tokens: Array, run: slice) -> Array:
        windows = self.experts.windows(tokens, run)
        return column_values(self.chain.columns, windows, self.experts.clusterings)


def _with_next_token(context: Array) -> tuple[Array, slice]:
    """A context of `next_log10s` as padded tokens with one more, and where that one is."""
    tokens = np.append(context, UNKNOWN).astype(np.uint32)
    tokens[tokens == BEGIN] |= np.uint32(CONTEXT_RESET)
    return tokens, slice(len(context), len(tokens))
