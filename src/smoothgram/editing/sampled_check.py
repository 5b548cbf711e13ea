"""Check a model that cannot list its contexts, on a sample of them."""

from collections.abc import Iterator

import numpy as np

from smoothgram.editing.checking import Findings, tolerance_of
from smoothgram.editing.decoders import refused_by_all
from smoothgram.formats.stored import StoredModel
from smoothgram.lm.logarithm import powers_of_ten
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import quoted
from smoothgram.text.word_index import BEGIN, END, UNKNOWN

_MOST_CONTEXTS, _FEWEST_CONTEXTS = 1000, 50
_MOST_SCORES = 20_000_000  # in all, so that a large vocabulary takes seconds too
_RANDOM_EVERY = 8  # one word in so many is drawn evenly, which makes unseen contexts


def check_sample(model: StoredModel) -> Findings:
    """The file's checksums, and the sums after the contexts of text that the model generates."""
    model.lm.verify()
    sums = list(_sampled_sums(model))
    errors = np.nan_to_num([abs(total - 1) for _, total in sums], nan=np.inf)
    faults = []
    if wrong := int((errors > tolerance_of(model)).sum()):
        context, total = sums[int(errors.argmax())]
        words = " ".join(model.lm.vocabulary.words[word] for word in context[-model.lm.order :])
        faults.append(
            f"{wrong:,} of {len(sums):,} sampled contexts do not sum to 1; "
            f"the worst, {quoted(words)}, sums to {total:.6g}"
        )
    decoders = refused_by_all("it is not a single back-off table")
    return Findings(faults, len(sums), float(errors.max()), decoders, is_sample=True)


def _sampled_sums(model: StoredModel) -> Iterator[tuple[Array, float]]:
    vocabulary, random = model.lm.vocabulary, np.random.default_rng(0)
    possible = np.flatnonzero(vocabulary.predictable_mask())
    context = start = np.array([BEGIN] * model.recipe.boundaries, np.uint32)
    contexts = min(max(_MOST_SCORES // vocabulary.size, _FEWEST_CONTEXTS), _MOST_CONTEXTS)
    for at in range(1, contexts + 1):
        probabilities = powers_of_ten(model.lm.next_log10s([context])[0])
        probabilities[UNKNOWN] *= 1 + vocabulary.padding
        running = np.cumsum(probabilities[possible])
        yield context, float(running[-1])
        drawn = running[:-1].searchsorted(random.random() * running[-1], "right")
        word = possible[drawn] if at % _RANDOM_EVERY else random.choice(possible)
        context = start if word == END else np.append(context, np.uint32(word))
