"""The figures that `filter` adds to each document, and a look at whether the model fits them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from smoothgram.evaluation.documents import scores_of_block
from smoothgram.evaluation.entropy import some_oovs
from smoothgram.evaluation.oovs import OovCosts
from smoothgram.model import Model
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, option
from smoothgram.text import hints
from smoothgram.text.padding import SentencePadding
from smoothgram.text.sources import Block

if TYPE_CHECKING:
    from smoothgram.tasks.filtering.pool import PoolModel

FIELDS = ("perplexity", "oov_rate", "cross_entropy_difference")
PERPLEXITY, OOV_RATE, DIFFERENCE = range(3)  # the rows of `Judge.scores`

_FEWEST_BYTES = 100  # to judge a text's tokens by
_WORD_STARTS = ("\u2581", "\u0120")  # as SentencePiece and byte-level tokenizers mark them


@dataclass(frozen=True)
class Judge:
    model: Model
    oov: str
    pool: "PoolModel | None" = None

    @property
    def fields(self) -> tuple[str, ...]:
        return FIELDS if self.pool else FIELDS[:DIFFERENCE]

    @property
    def models(self) -> list[Model]:
        return [self.model, *((self.pool.model, *self.pool.substitutes) if self.pool else ())]

    def with_models(self, change: Callable[[Model], Model]) -> "Judge":
        first, *others = map(change, self.models)
        pool = self.pool and replace(self.pool, model=others[0], substitutes=tuple(others[1:]))
        return Judge(first, self.oov, pool)

    @cached_property
    def _costs(self) -> OovCosts:
        return OovCosts.of(self.model.scorer, self.oov)

    def scores(self, block: Block) -> Array:
        """A row for each of `fields`, and a column for each document."""
        if not block.data:
            return np.zeros((len(self.fields), 0))
        found = scores_of_block(self._costs, block)
        with np.errstate(invalid="ignore"):
            differences = [found.entropy - self.pool.entropy(block)] if self.pool else []
            return np.array([found.perplexity, found.oov_rate, *differences])


def ranked(scores: Array) -> Array:
    """The row that quantiles go by."""
    return scores[DIFFERENCE if len(scores) > DIFFERENCE else PERPLEXITY]


def check_fit(model: Model, sample: Sequence[Block]) -> None:
    """Name the cause if the text is cut into tokens differently from the model's."""
    blocks = [block for block in sample if block.data]
    if _wants_subwords(model) and _is_raw(b"".join(block.data for block in blocks)):
        raise SmoothgramError(
            "the model's words are subwords, and the text's are not; pass the "
            f"{option('tokenizer')} that it was trained with"
        )
    if blocks and model.recipe.tokenizer == "whitespace":
        padding = SentencePadding.of_documents(model.recipe.boundaries)
        texts = (model.scorer.encoder.encode(block, padding) for block in blocks)
        oovs = [word for text in texts for word in some_oovs(text)]
        hints.about_oovs(oovs, model.stored.lm.vocabulary)


def _is_raw(text: bytes) -> bool:
    return len(text) > _FEWEST_BYTES and not any(mark.encode() in text for mark in _WORD_STARTS)


def _wants_subwords(model: Model) -> bool:
    """Whether many of its words are marked as pieces, though it has no subword tokenizer."""
    spellings = model.stored.lm.vocabulary.spellings[: 1 << 14]
    some = spellings.tobytes().decode(errors="ignore").split()
    marked = sum(word.startswith(_WORD_STARTS) for word in some)
    return not model.recipe.subwords and 5 * marked > len(some) > 100
