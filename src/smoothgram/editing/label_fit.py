"""Whether a recogniser can write a model's words exactly as the model spells them."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from smoothgram.lm.logarithm import powers_of_ten
from smoothgram.lm.protocol import LanguageModel
from smoothgram.runtime.errors import option, quoted
from smoothgram.text.label_files import read_labels
from smoothgram.text.labels import Labels, LabelSource
from smoothgram.text.padding import CONTEXT_RESET
from smoothgram.text.tokenizers import WORD_GAP
from smoothgram.text.word_index import SPECIAL_WORDS

_MOST_LOST = 0.01  # of the unigrams' probability
_EXAMPLES = 5


@dataclass(frozen=True)
class LabelFit:
    kind: str  # "labels" or "symbol table"
    words: int  # in the model, without the markers and <unk>
    missing: int  # of those, how many cannot be written
    missing_share: float  # of their unigram probability
    examples: list[str]  # the likeliest of them
    fits_in_case: str | None  # "upper" or "lower", if most would be written in that case

    @property
    def is_fault(self) -> bool:
        return self.missing_share > _MOST_LOST

    def __str__(self) -> str:
        are_labels = self.kind == "labels"
        if not self.missing:
            has = "the labels can write" if are_labels else "the symbol table has"
            return f"{has} all of the model's {self.words:,} words"
        lacks = "the labels cannot write" if are_labels else "the symbol table lacks"
        text = (
            f"{lacks} {self.missing:,} of the model's {self.words:,} words, with "
            f"{self.missing_share:.1%} of the probability, such as "
            + ", ".join(map(quoted, self.examples))
        )
        if self.fits_in_case:
            text += f"; most would fit in {self.fits_in_case} case"
        return text + f"; train with {option('labels' if are_labels else 'vocab')}" * self.is_fault


def label_fit(model: LanguageModel, source: LabelSource) -> LabelFit:
    kind, can_write = _test_for(source)
    model.vocabulary.require_words()
    words = model.vocabulary.spellings.tobytes().decode(errors="replace").split("\n")
    words = words[SPECIAL_WORDS : model.vocabulary.size]
    ids = np.arange(SPECIAL_WORDS, model.vocabulary.size, dtype=np.uint32)
    shares = powers_of_ten(model.scores(ids | np.uint32(CONTEXT_RESET)).log10s)
    shares /= shares.sum() or 1
    missing = [at for at in np.argsort(-shares, kind="stable").tolist() if not can_write(words[at])]
    lost, better_case = float(shares[missing].sum()), None
    for name, case in {"upper": str.upper, "lower": str.lower}.items():
        if sum(shares[at] for at in missing if can_write(case(words[at]))) > lost / 2:
            better_case = name
    examples = [words[at] for at in missing[:_EXAMPLES]]
    return LabelFit(kind, len(words), len(missing), lost, examples, better_case)


def _test_for(source: LabelSource) -> tuple[str, Callable[[str], bool]]:
    """The kind of `source`, and whether it can write a token: a word, a piece or a character."""
    listed = read_labels(source) if isinstance(source, str | os.PathLike) else source
    if _is_table_of_words(listed):
        return "symbol table", listed.__contains__
    labels = Labels.of(source)
    names, alphabet = set(labels.names), set(labels.alphabet)
    if not labels.has_spaces:
        return "labels", names.__contains__
    return "labels", lambda token: alphabet.issuperset(token) or token in names or token == WORD_GAP


def _is_table_of_words(listed: object) -> bool:
    """Kaldi's words.txt has `<eps>`. So may a table of characters or pieces, which are labels."""
    if not (isinstance(listed, Mapping) and {"<eps>", "<epsilon>"} & listed.keys()):
        return False
    symbols = [symbol for symbol in listed if not symbol.startswith("<")]
    are_pieces = any(symbol.startswith(WORD_GAP) for symbol in symbols)
    return bool(symbols) and not are_pieces and fmean(len(symbol) > 1 for symbol in symbols) > 0.2
