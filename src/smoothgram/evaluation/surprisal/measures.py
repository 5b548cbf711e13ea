"""The figures of each word, from those of its tokens."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from smoothgram.evaluation.documents import scored_apart
from smoothgram.evaluation.oovs import OovCosts
from smoothgram.evaluation.surprisal.alignment import aligned
from smoothgram.evaluation.surprisal.words import Words, first_of_runs
from smoothgram.evaluation.tokens import token_scores
from smoothgram.lm.entropies import entropies_before
from smoothgram.lm.scorer import Scored, Scorer
from smoothgram.runtime.arrays import Array
from smoothgram.text.padding import CONTEXT_RESET, SENTENCE_START, WORD_BITS
from smoothgram.text.recipe import Recipe
from smoothgram.text.sources import Block
from smoothgram.text.word_index import END, UNKNOWN


@dataclass(frozen=True)
class Measurer:
    costs: OovCosts
    static: Scorer  # the same model, less any cache
    has_entropy: bool

    def columns(self, words: Words) -> dict[str, Array]:
        """A row for each word."""
        sentences, counts = aligned(words, self.costs.scorer)
        scored = self._scored(words, sentences)
        tokens = scored.text.tokens
        places = np.flatnonzero(tokens != SENTENCE_START)
        is_end = tokens[places] & WORD_BITS == END
        places, owners = places[~is_end], np.repeat(np.arange(len(counts)), counts)
        has_tokens, firsts = counts > 0, places[first_of_runs(owners)]

        def summed(values: Array) -> Array:
            return np.bincount(owners, values, len(counts)).astype(float)

        bits = self._bits(scored)
        entropies, lengths = np.full(len(counts), np.nan), np.zeros(len(counts), np.int64)
        lengths[has_tokens] = scored.lengths[firsts]
        if self.has_entropy:
            entropies[has_tokens] = entropies_before(self.costs.scorer.model, scored.text, firsts)
        end_bits = np.zeros(len(counts))
        if is_end.any():  # each sentence that has tokens has an end
            last_words = np.array(words.sentence_bounds[1:]) - 1
            end_bits[last_words[np.unique(words.sentences[has_tokens])]] = bits[is_end]
        return {
            "position": _numbers_within(words.cells, np.arange(len(counts))),
            "word": np.array([*map(bytes.decode, words.spellings())], object),
            "bits": summed(bits[~is_end]),
            **({"entropy": entropies} if self.has_entropy else {}),
            "oov": summed(tokens[places] & WORD_BITS == UNKNOWN) > 0,
            "unigram_bits": summed(self._bits(self._without_context(scored))[~is_end]),
            "ngram_length": lengths,
            "tokens": counts,
            "sentence_number": _numbers_within(words.stories, words.sentences),
            "end_bits": end_bits,
        }

    def _scored(self, words: Words, sentences: list[list[bytes]]) -> Scored:
        """Each story is a document. Its text is tokens already, so no tokenizer applies."""
        block = Block(
            b"\n".join([*map(b" ".join, sentences), b""]),
            is_checked=True,
            document_starts=words.sentences[first_of_runs(words.stories)] if sentences else None,
        )
        scorer = self.costs.scorer
        return scored_apart(
            Scorer(scorer.model, Recipe(boundaries=scorer.recipe.boundaries)), block
        )

    def _without_context(self, scored: Scored) -> Scored:
        tokens = scored.text.tokens | np.uint32(CONTEXT_RESET)
        return Scored(scored.text, *self.static.model.scores(tokens), tokens)

    def _bits(self, scored: Scored) -> Array:
        """Of each predicted token, as `score_tokens` gives them."""
        scores = chain.from_iterable(token_scores(scored, self.costs))
        return np.array([score.bits for score in scores], float)


def _numbers_within(groups: Array, items: Array) -> Array:
    """Both ascend. Number the items from 1, and again from 1 in each group."""
    return items - items[groups.searchsorted(groups)] + 1
