"""What a model does when it lacks an n-gram."""

from typing import NamedTuple

import numpy as np

from smoothgram.lm.logarithm import store_log10
from smoothgram.runtime.arrays import Array, frozen

SHORTER_CONTEXT, FIXED_DISTRIBUTION, FIXED_PENALTY = range(3)


class Fallback(NamedTuple):
    """SHORTER_CONTEXT is ARPA's rule: pay the context's back-off weight, and drop a word.

    FIXED_DISTRIBUTION pays that weight and goes straight to `log10_base`, as Lidstone does.
    FIXED_PENALTY pays `log10_penalty` for each word dropped, and gives no probabilities.
    """

    rule: int = SHORTER_CONTEXT
    log10_base: Array = frozen(np.zeros(0, np.float32))  # of each word
    log10_penalty: float = 0.0

    @classmethod
    def to_fixed(cls, base: Array) -> "Fallback":
        return cls(FIXED_DISTRIBUTION, frozen(store_log10(base)))
