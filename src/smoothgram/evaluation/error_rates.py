"""Edit distances between transcripts: the substitutions, deletions and insertions."""

from collections.abc import Callable, Sequence

import numpy as np

from smoothgram.runtime.arrays import Array


def word_errors(references: Sequence[str], hypotheses: Sequence[str]) -> Array:
    """An int64 for each pair."""
    return _distances(references, hypotheses, str.split)


def character_errors(references: Sequence[str], hypotheses: Sequence[str]) -> Array:
    """The space between two words is a character."""
    return _distances(references, hypotheses, single_spaced)


def single_spaced(text: str) -> str:
    return " ".join(text.split())


def _distances(
    references: Sequence[str], hypotheses: Sequence[str], units: Callable[[str], Sequence[str]]
) -> Array:
    from rapidfuzz.distance.Levenshtein import distance

    pairs = zip(map(units, references), map(units, hypotheses), strict=True)
    return np.array([distance(*pair) for pair in pairs], np.int64)
