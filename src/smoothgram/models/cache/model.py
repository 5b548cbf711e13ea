"""Any model, with a cache."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from smoothgram.lm.protocol import LanguageModel, Reach, Scores
from smoothgram.models.cache.reader import Background, CacheReader
from smoothgram.models.composite import Composite, Parts
from smoothgram.runtime.arrays import Array
from smoothgram.text.padding import as_document
from smoothgram.text.vocabulary import Vocabulary


class Cached(Composite):
    """It never changes: what it learns from a text is in the `reader` of that text."""

    kind = "cache"
    instead = "use the model without its cache"

    def __init__(self, model: LanguageModel) -> None:
        self.model = model

    def parts(self) -> Parts:
        return Parts({}, {"model": self.model}, {})

    def __reduce__(self) -> tuple[object, ...]:
        return Cached, (self.model,)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.model.vocabulary

    @property
    def order(self) -> int:
        return self.model.order

    @property
    def reach(self) -> Reach:
        return Reach.DOCUMENT

    def reader(self) -> CacheReader:
        return CacheReader(self._background)

    @cached_property
    def _background(self) -> Background:
        return Background.of(self.model)

    def scores(self, tokens: Array) -> Scores:
        return self.reader().read(tokens).scores

    def next_log10s(self, contexts: Sequence[Array]) -> Array:
        log10s = np.empty((len(contexts), self.vocabulary.size), np.float32)
        for row, context in zip(log10s, contexts, strict=True):
            reader = self.reader()
            reader.read(as_document(context))
            row[:] = reader.next_log10s()
        return log10s

    def guessed_unknown_log10s(self, tokens: Array) -> Array | None:
        return self.reader().read(tokens).guessed_unknown_log10s
