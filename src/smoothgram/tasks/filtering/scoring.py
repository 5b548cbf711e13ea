"""The perplexity of each document, and a look at whether the model fits them at all."""

from collections.abc import Sequence

import numpy as np

from smoothgram.backoff.logarithm import BITS_PER_LOG10
from smoothgram.backoff.scorer import Scored, Scorer
from smoothgram.evaluation import entropy
from smoothgram.model import Model
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.text import hints
from smoothgram.text.framing import FRESH, TOKENS_END, Framing
from smoothgram.text.sources import Block
from smoothgram.text.subwords import CC_NET

_FEWEST_WORDS = 20  # to judge by
_WORD_STARTS = ("\u2581", "\u0120")  # as SentencePiece and byte-level tokenizers mark them


def _block_of(texts: Sequence[str]) -> Block:
    return Block(b"\n".join([*map(str.encode, texts), b""]))


def _document_sums(scorer: Scorer, texts: Sequence[str]) -> Array:
    """`entropy.line_sums`, with a column for each document."""
    if not texts:
        return np.zeros((entropy.SPELLED_BYTES + 1, 0))
    recipe = scorer.recipe
    if recipe.tokenizer == CC_NET:
        # The document is one sentence: its normaliser deletes line ends, and CR as it does LF.
        texts = [text.replace("\n", "\r") for text in texts]
    text = scorer.encoder.encode(_block_of(texts), Framing.of_corpus(recipe.boundaries))
    first_lines = np.arange(len(texts))
    if len(text.lines) > len(texts):
        first_lines = np.cumsum([0, *(own.count("\n") + 1 for own in texts[:-1])])
    if not recipe.boundaries:  # each document is a stream of its own
        starts = np.append(0, text.lines[:, TOKENS_END])[first_lines]
        text.tokens[starts[starts < len(text.tokens)]] |= np.uint32(FRESH)
    scored = Scored(text, *scorer.score_tokens(text.tokens))
    sums = entropy.line_sums(scored, np.zeros(scorer.table.order + 1, np.int64))
    return sums if len(text.lines) == len(texts) else np.add.reduceat(sums, first_lines, axis=1)


def bits_per_token(scorer: Scorer, texts: Sequence[str]) -> Array:
    """NaN for a document with no words."""
    sums = _document_sums(scorer, texts)
    log10s = sums[entropy.KNOWN_LOG10] + sums[entropy.OOV_LOG10]
    with np.errstate(invalid="ignore"):
        return -BITS_PER_LOG10 * log10s / sums[entropy.TOKENS]


def check_fit(model: Model, sample: Sequence[str], most_oovs: float) -> None:
    """Refuse text that is cut into tokens differently from the model's."""
    if model.recipe.tokenizer == "whitespace":
        text = model.scorer.encoder.encode(_block_of(sample), Framing.of_corpus(False))
        if some := entropy.some_oovs(text):
            hints.about_oovs(some, model.stored.table.vocabulary)
    sums = _document_sums(model.scorer, sample).sum(axis=1)
    words, oovs = sums[entropy.LINE_WORDS], sums[entropy.OOVS]
    if words < _FEWEST_WORDS or most_oovs >= 1:
        return
    has_pieces = any(mark in text for text in sample for mark in _WORD_STARTS)
    if oovs > most_oovs * words:
        cause = f"{oovs / words:.0%} of a sample's words are unknown to the model (OOVs)"
    elif _wants_subwords(model) and not has_pieces:
        cause = f"the model's words are subwords, and the text's are not ({oovs / words:.0%} OOVs)"
    else:
        return
    raise SmoothgramError(
        f"{cause}, so the recipe ({model.recipe}) does not fit it; pass the --tokenizer and "
        "--lowercase that it was trained with, or --max-oov-rate 1 to go on"
    )


def _wants_subwords(model: Model) -> bool:
    """Whether many of its words are marked as pieces, though it has no subword tokenizer."""
    spellings = model.stored.table.vocabulary.spellings[: 1 << 14]
    some = spellings.tobytes().decode(errors="ignore").split()
    marked = sum(word.startswith(_WORD_STARTS) for word in some)
    return not model.recipe.subwords and 5 * marked > len(some) > 100
