"""The back-off rule: the score of a word w after a context h, when the model lacks "h w".

With h' for h without its first word, and in log10:

    SHORTER_CONTEXT      score(w | h) = backoff(h) + score(w | h')     ARPA's rule
    FIXED_DISTRIBUTION   score(w | h) = backoff(h) + base(w)           Lidstone, for one
    FIXED_PENALTY        score(w | h) = penalty + score(w | h')        stupid back-off

backoff(h) is 0 if the model lacks h too. Kernels add up ARPA's rule as they look n-grams up, from
the shortest context to the longest, and `apply_fallback` turns the result into the model's.
"""

from typing import NamedTuple

import numpy as np

from smoothgram.jit.kernel import inline
from smoothgram.lm.logarithm import store_log10
from smoothgram.runtime.arrays import Array, frozen, signed, single

SHORTER_CONTEXT, FIXED_DISTRIBUTION, FIXED_PENALTY = range(3)


class Fallback(NamedTuple):
    rule: int = SHORTER_CONTEXT
    log10_base: Array = frozen(np.zeros(0, np.float32))  # by word id, for FIXED_DISTRIBUTION
    log10_penalty: float = 0.0  # for FIXED_PENALTY

    @classmethod
    def to_fixed(cls, base: Array) -> "Fallback":
        return cls(FIXED_DISTRIBUTION, frozen(store_log10(base)))


@inline
def apply_fallback(
    fallback: Fallback, word: int, log10: float, length: int, context_length: int, backoff: float
) -> tuple[float, int]:
    """A word's float32 score and matched length, given those under ARPA's rule.

    `context_length` counts the words before it, up to the model's order less 1, and `backoff` is
    the weight of that whole context. The length is 0 if the fixed distribution gave the score.
    """
    dropped_words = context_length + 1 - length
    if fallback.rule == SHORTER_CONTEXT or dropped_words == 0:
        return single(log10), signed(length)
    if fallback.rule == FIXED_PENALTY:
        return single(log10 + fallback.log10_penalty * dropped_words), signed(length)
    base = fallback.log10_base[min(word, len(fallback.log10_base) - 1)]
    return single(base + backoff), signed(0)


def backed_off(
    rule: int,
    listed: Array,
    backoffs: Array,
    shorter: Array,
    base: Array,
    is_whole_context: Array | bool = True,
) -> Array:
    """The rule for arrays of probabilities, not logarithms: `listed + backoffs * lower`.

    `lower` is `shorter`, the probability after h', or under FIXED_DISTRIBUTION `base`. That rule
    uses only a word's whole context, so `shorter` passes through where h is a mere suffix of it.
    """
    if rule == FIXED_DISTRIBUTION:
        return np.where(is_whole_context, listed + backoffs * base, shorter)
    return listed + backoffs * shorter
