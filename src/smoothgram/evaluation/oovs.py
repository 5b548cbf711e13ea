"""What unknown words cost, wherever models or texts are ranked.

`<unk>` has the probability of all unknown words together, so each also pays for its spelling.
And unless training saw `<unk>`, its probability u(h) after a context h is a guess, which differs a
thousandfold between methods. So the guess is replaced by the rate r of OOVs in the text at hand:

    p(w | h) = (1 - r) p(w | h) / (1 - u(h))    for a known word
    p(w | h) = r p_spelling(w)                  for an OOV
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smoothgram.backoff.encoder import Encoded
from smoothgram.backoff.fallback import FIXED_DISTRIBUTION
from smoothgram.backoff.logarithm import powers_of_ten
from smoothgram.backoff.scorer import Scorer
from smoothgram.backoff.walk import is_context, walk_unknown
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.text.framing import FRESH
from smoothgram.text.splitting import Spans
from smoothgram.text.subwords import CC_NET
from smoothgram.text.word_index import MISSING, UNKNOWN

SPELLED, UNK = POLICIES = ("spelled", "unk")

_NEGLIGIBLE = 1e-4  # a u(h) that would move a perplexity by less is not worth a second look-up
_LEARNED = 1e-3  # the least unigram probability of a `<unk>` that training saw often enough
_LEAST_KNOWN_MASS = 1e-9


@dataclass(frozen=True)
class OovCosts:
    """How one model charges for OOVs."""

    scorer: Scorer
    is_spelled: bool

    @classmethod
    def of(cls, scorer: Scorer, oov: str | None = None) -> "OovCosts":
        """cc_net's published thresholds assume KenLM's figure, so there `unk` is the default."""
        if oov is None:
            oov = UNK if scorer.recipe.tokenizer == CC_NET else SPELLED
        if oov not in POLICIES:
            raise SmoothgramError(f"--oov {quoted(str(oov))} is not one of {', '.join(POLICIES)}")
        return cls(scorer, oov == SPELLED)

    @property
    def policy(self) -> str:
        return SPELLED if self.is_spelled else UNK

    @cached_property
    def replaces_guess(self) -> bool:
        """Whether the observed rate stands in for the model's probability of `<unk>`."""
        table, unigram = self.scorer.table, self._unknown_mass
        if not self.is_spelled or (table.vocabulary.is_open and not unigram):
            return False  # an unsmoothed model calls OOVs impossible, and that is no guess
        return not (unigram >= _LEARNED and is_context(table.layout(), UNKNOWN))

    @property
    def padding_log10(self) -> float:
        """Spelling shares out all unknown words' probability, and a padded `<unk>` has one's."""
        return math.log10(1 + self.scorer.table.vocabulary.padding) * self.is_spelled

    def spelling_log10s(self, text: Encoded) -> Array:
        """For each OOV of the text, in order."""
        places = np.flatnonzero(text.ids == MISSING)
        if not (self.is_spelled and len(places)):
            return np.zeros(len(places))
        from smoothgram.models.spelling import spelling_log10s

        words = Spans(text.spans.text, text.spans.starts[places], text.spans.ends[places])
        return spelling_log10s(self.scorer.table.vocabulary, words)

    def known_mass_log10s(self, tokens: Array) -> Array:
        """log10 (1 - u(h)) for each token's context; or nothing, if the known words keep theirs."""
        if not self._renormalises:
            return np.zeros(0)
        table = self.scorer.table
        log10s, lengths = np.empty(len(tokens), np.float32), np.empty(len(tokens), np.uint8)
        walk_unknown(table.layout(), table.fallback, tokens, log10s, lengths)
        unknown = powers_of_ten(log10s) * (1 + table.vocabulary.padding)
        return np.log10(np.maximum(1 - unknown, _LEAST_KNOWN_MASS))

    @cached_property
    def _renormalises(self) -> bool:
        is_fixed = self.scorer.table.fallback.rule == FIXED_DISTRIBUTION
        return self.replaces_guess and (is_fixed or self._unknown_mass >= _NEGLIGIBLE)

    @cached_property
    def _unknown_mass(self) -> float:
        """u(h) for the empty context, with any padding."""
        log10s, _ = self.scorer.score_tokens(np.array([FRESH | UNKNOWN], np.uint32))
        return float(powers_of_ten(log10s)[0]) * (1 + self.scorer.table.vocabulary.padding)


def rate_log10s(oovs: Array, tokens: Array, rate: Array | float) -> Array:
    """The log10 probability that so many of the tokens, in their places, are OOVs."""
    least = math.ulp(0)  # a rate of 0 or 1 comes with no token that it rules out
    return oovs * np.log10(np.maximum(rate, least)) + (tokens - oovs) * np.log10(
        np.maximum(1 - rate, least)
    )
