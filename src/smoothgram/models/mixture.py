"""The exact mixture of any models, over the union of their vocabularies.

    p(w | h) = sum over the models m of  weight(m) share(m, w) p_m(w | h)

A model reads a word that it lacks as `<unk>`, and gives it a share of that probability. The share
of a word that it has is 1. `editing/mixing.py` chooses the shares.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from smoothgram.lm.logarithm import powers_of_ten, store_log10
from smoothgram.lm.protocol import ClassPredictor, ComponentScores, LanguageModel, Reach, Scores
from smoothgram.models.composite import Composite, Parts, require
from smoothgram.runtime.arrays import Array
from smoothgram.text.padding import CONTEXT_RESET, WORD_BITS
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.text.word_index import BEGIN, UNKNOWN


class Component(NamedTuple):
    """One of the models. The arrays go by the mixture's word ids."""

    model: LanguageModel
    ids: Array  # uint32: the model's own id for the word, or UNKNOWN
    factors: Array  # float32: its weight times the word's share

    def own_tokens(self, tokens: Array) -> Array:
        words = self.ids.take(tokens & np.uint32(WORD_BITS), mode="clip")
        return words | tokens & np.uint32(CONTEXT_RESET)


class Mixture(Composite):
    kind = "mixture"
    instead = "a mixture of back-off models becomes one if it is not dynamic"

    def __init__(self, vocabulary: Vocabulary, components: Sequence[Component]) -> None:
        self._vocabulary, self._components = vocabulary, components
        self._models = [component.model for component in components]

    def parts(self) -> Parts:
        parts = Parts({}, {}, {})
        for at, (model, ids, factors) in enumerate(self._components):
            parts.models[str(at)] = model
            parts.arrays.update({f"ids{at}": ids, f"factors{at}": factors})
        return parts

    @classmethod
    def from_parts(cls, vocabulary: Vocabulary, parts: Parts) -> Self:
        components = []
        for name, model in parts.models.items():
            ids = parts.array(f"ids{name}", np.uint32, (vocabulary.size,))
            factors = parts.array(f"factors{name}", np.float32, ids.shape)
            require(ids.max() < model.vocabulary.size and np.isfinite(factors).all())
            components.append(Component(model, ids, factors))
        return cls(vocabulary, components)

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    @property
    def order(self) -> int:
        return max(model.order for model in self._models)

    @property
    def reach(self) -> Reach:
        is_short = all(model.reach is Reach.NGRAM for model in self._models)
        return Reach.NGRAM if is_short else Reach.SENTENCE

    def scores(self, tokens: Array) -> Scores:
        words = tokens & np.uint32(WORD_BITS)
        total, longest = np.zeros(len(tokens)), np.zeros(len(tokens), np.uint8)
        for component in self._components:
            own = component.own_tokens(tokens)
            log10s, lengths = component.model.scores(own)
            total += powers_of_ten(log10s) * component.factors.take(words, mode="clip")
            is_lacking = (own & np.uint32(WORD_BITS) == UNKNOWN) & (words != UNKNOWN)
            np.maximum(longest, lengths * ~is_lacking, out=longest)
        return Scores(store_log10(total), longest)

    def next_log10s(self, contexts: Sequence[Array]) -> Array:
        total = np.zeros((len(contexts), self.vocabulary.size))
        for model, ids, factors in self._components:
            log10s = model.next_log10s([ids[context] for context in contexts]).take(ids, axis=1)
            total += powers_of_ten(log10s.reshape(-1)).reshape(total.shape) * factors
        return store_log10(total.reshape(-1)).reshape(total.shape)

    def component_scores(self, tokens: Array) -> Sequence[ComponentScores]:
        found = []
        for number, component in enumerate(self._components, 1):
            weight = float(component.factors[BEGIN])  # every model has that id, so its share is 1
            shares = component.factors[tokens & np.uint32(WORD_BITS)] / weight
            own = powers_of_ten(component.model.scores(component.own_tokens(tokens)).log10s)
            weights = np.full(len(tokens), weight)
            found.append(ComponentScores(f"model {number}", weights, own * shares))
        return found

    def guessed_unknown_log10s(self, tokens: Array) -> Array | None:
        """The model with the most words caps the others' `<unk>`, so it says if that is a guess."""
        widest = max(self._models, key=lambda m: (m.vocabulary.is_open, m.vocabulary.size))
        if widest.guessed_unknown_log10s(tokens[:0]) is None:
            return None
        guesses = list(self._guesses(tokens))
        return store_log10(np.sum(guesses, axis=0)) if guesses else np.zeros(0, np.float32)

    def _guesses(self, tokens: Array) -> Iterator[Array]:
        for component in self._components:
            log10s = component.model.guessed_unknown_log10s(component.own_tokens(tokens))
            if log10s is not None and len(log10s):
                yield powers_of_ten(log10s) * component.factors[UNKNOWN]

    def class_predictors(self) -> Sequence[ClassPredictor]:
        """Those of the first model that has any."""
        for component in self._components:
            if predictors := component.model.class_predictors():
                return [_Renumbered(predictor, component) for predictor in predictors]
        return ()


class _Renumbered:
    """A component's class predictor, under the mixture's word ids."""

    def __init__(self, predictor: ClassPredictor, component: Component) -> None:
        self._predictor, self._component = predictor, component
        self.classes = predictor.classes[component.ids]

    def class_log10s(self, tokens: Array) -> Array:
        return self._predictor.class_log10s(self._component.own_tokens(tokens))

    def next_class_log10s(self, contexts: Iterable[Array]) -> Array:
        return self._predictor.next_class_log10s([self._component.ids[its] for its in contexts])
