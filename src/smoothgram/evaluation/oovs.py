"""What unknown words cost, wherever models or texts are ranked.

`<unk>` has the probability of all unknown words together, so each also pays for its spelling.
And unless training saw `<unk>`, its probability u(h) after a context h is a guess, which differs a
thousandfold between methods. So the guess is replaced by the rate r of OOVs in the text at hand:

    p(w | h) = (1 - r) p(w | h) / (1 - u(h))    for a known word
    p(w | h) = r p_spelling(w)                  for an OOV

An OOV that a cache remembers counts here as a known word, of a vocabulary that has grown.
"""

import math
from dataclasses import dataclass

import numpy as np

from smoothgram.lm.encoder import Encoded
from smoothgram.lm.logarithm import powers_of_ten
from smoothgram.lm.scorer import Scored, Scorer
from smoothgram.models.speller import Speller
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, option, quoted
from smoothgram.text.subwords import CC_NET

SPELLED, UNK = POLICIES = ("spelled", "unk")

_LEAST_KNOWN_MASS = 1e-9
_FREE_SPELLING = Speller.flat(0.0)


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
            raise SmoothgramError(
                f"{option('oov')} {quoted(str(oov))} is not one of {', '.join(POLICIES)}"
            )
        return cls(scorer, oov == SPELLED)

    @property
    def policy(self) -> str:
        return SPELLED if self.is_spelled else UNK

    @property
    def padding_log10(self) -> float:
        """Spelling shares out all unknown words' probability, and a padded `<unk>` has one's."""
        return math.log10(1 + self.scorer.model.vocabulary.padding) * self.is_spelled

    def speller(self, has_oovs: bool = True) -> Speller:
        """Its model is trained only if some word needs it."""
        if not (self.is_spelled and has_oovs):
            return _FREE_SPELLING
        from smoothgram.models.spelling import speller_of

        return speller_of(self.scorer.model.vocabulary)

    def spelling_log10s(self, text: Encoded) -> Array:
        """For each OOV of the text, in order."""
        words = text.oovs
        if not (self.is_spelled and len(words.starts)):
            return np.zeros(len(words.starts))
        return self.speller().log10s(words)

    def known_mass_log10s(self, scored: Scored) -> Array | None:
        """log10 (1 - u(h)) for each token, or an empty array if that is as good as 0.

        None if the model's own probability of `<unk>` stands.
        """
        model, reading = self.scorer.model, scored.reading
        if not self.is_spelled:
            return None
        if reading:
            log10s = reading.guessed_unknown_log10s
        else:
            log10s = model.guessed_unknown_log10s(scored.in_context)
        if log10s is None:
            return None
        log10s = log10s[len(scored.in_context) - len(scored.log10s) :]
        unknown = powers_of_ten(log10s) * (1 + model.vocabulary.padding)
        return np.log10(np.maximum(1 - unknown, _LEAST_KNOWN_MASS))


def rate_log10s(oovs: Array, tokens: Array, rate: Array | float) -> Array:
    """The log10 probability that so many of the tokens, in their places, are OOVs."""
    least = math.ulp(0)  # a rate of 0 or 1 comes with no token that it rules out
    return oovs * np.log10(np.maximum(rate, least)) + (tokens - oovs) * np.log10(
        np.maximum(1 - rate, least)
    )
