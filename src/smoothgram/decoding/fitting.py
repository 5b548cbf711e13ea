"""Fit a model to a recogniser's labels: find what its tokens are, match its case, or refuse it."""

import math
from collections.abc import Callable

import numpy as np

from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.layouts.protocol import Layout
from smoothgram.backoff.step import state_after, state_width
from smoothgram.decoding.lexicon import lexicon_of
from smoothgram.decoding.prefixes import (
    FIRST_TOKEN,
    IMPOSSIBLE_LOG10,
    NO_TOKEN,
    SPACE,
    STOP,
    Language,
)
from smoothgram.decoding.transcripts import Writer, has_spaces
from smoothgram.lm.logarithm import powers_of_ten
from smoothgram.model import Model
from smoothgram.models.speller import Speller
from smoothgram.models.spelling import speller_of
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, option, quoted
from smoothgram.runtime.messages import notice
from smoothgram.text.labels import Labels
from smoothgram.text.normal_forms import in_normal_form
from smoothgram.text.padding import CONTEXT_RESET
from smoothgram.text.splitting import line_spans
from smoothgram.text.tokenizers import WORD_GAP
from smoothgram.text.vocabulary import spelling, word_spans
from smoothgram.text.word_index import BEGIN, END, SPECIAL_WORDS, UNKNOWN

_GAPS = (WORD_GAP, "|", "<space>", "<SPACE>", "<sp>", "_", "#")  # between words of characters
_COMMON_WORDS = 2000  # enough to tell a model's case and its kind of token
# Shares of the model's unigram probability that the labels can write.
_GOOD_FIT, _LEAST_FIT, _LEAST_FIT_OF_PIECES = 0.9, 0.2, 0.8


class Fit:
    """After the recogniser's labels come two that end a recording: without `</s>`, and with it."""

    def __init__(
        self, labels: Labels, language: Language, fold: Callable[[str], str], first_states: Array
    ) -> None:
        self.language = language
        self.first_states = first_states  # the model's, before any word: without `<s>`, and with it
        self.writer = Writer.of(labels)
        self.is_silent = np.array([not text for text in labels.texts], np.uint8)
        self.has_space = language.symbols[language.symbol_starts[:-1]] == SPACE  # by label
        self.label_bytes = np.array([len(text.encode()) for text in self.writer.texts])
        self._fold = fold  # from the labels' case to the model's
        self._alphabet = labels.alphabet
        self.characters = frozenset(fold(self._alphabet) + " ")

    def spelled(self, phrase: str) -> str:
        """A phrase as the search's symbols spell it. Labels of one case take it in any."""
        if self._alphabet == self._alphabet.lower():
            phrase = phrase.lower()
        elif self._alphabet == self._alphabet.upper():
            phrase = phrase.upper()
        words = self._fold(in_normal_form("NFC", phrase).replace("\u2019", "'")).split()
        return " ".join(words if self.writer.separator else "".join(words))


def fit(labels: Labels, model: Model | None) -> Fit:
    if model is None:
        symbols = _symbols([[*text.encode()] for text in _texts(labels, str)], [])
        unused = Speller.flat(0.0).trie
        return Fit(labels, _without_words(unused, Fallback(), symbols), str, _no_states(1))
    table, unigrams = model.stored.table, _Unigrams(model)
    fold = unigrams.fold_for(labels)
    if unigrams.are_pieces(labels):
        language = _of_pieces(labels, unigrams, fold)
    elif unigrams.are_characters():
        language = _of_characters(labels, unigrams, fold)
    else:
        language = _of_words(labels, unigrams, fold)
    states = _no_states(table.order)
    if table.vocabulary.listed[BEGIN]:
        state_after(table.layout(), table.fallback, np.array([BEGIN], np.uint32), states[1])
    return Fit(labels, language, fold, states)


def _no_states(order: int) -> Array:
    return np.zeros((2, state_width(order)), np.uint32)


def _lower(text: str) -> str:
    """A label cannot know that its sigma ends a word."""
    return text.lower().replace("\u03c2", "\u03c3")


class _Unigrams:
    """A model's tokens, with each one's share of the probability of all but the special ones."""

    def __init__(self, model: Model) -> None:
        self.recipe, self.table = model.recipe, model.stored.table
        self.vocabulary = self.table.vocabulary
        spans = self.vocabulary.spans
        tokens = np.arange(self.vocabulary.size, dtype=np.uint32) | np.uint32(CONTEXT_RESET)
        self.log10s = self.table.scores(tokens).log10s
        self.shares = powers_of_ten(self.log10s)
        self.shares[:SPECIAL_WORDS] = 0
        self.shares /= self.shares.sum() or 1
        ids = np.argpartition(-self.shares, min(_COMMON_WORDS, len(tokens) - 1))[:_COMMON_WORDS]
        self._common = {
            spelling(spans, word).decode(errors="replace"): self.shares[word] for word in ids
        }
        self.end = [FIRST_TOKEN + END] * self.vocabulary.listed[END]

    def _share(self, test: Callable[[str], bool]) -> float:
        """Among the common tokens."""
        passing = sum(share for token, share in self._common.items() if test(token))
        return passing / (sum(self._common.values()) or 1)

    def are_pieces(self, labels: Labels) -> bool:
        marked = {name for name in labels.names if name.startswith("##") and name.strip("#")}
        share = self._share(lambda token: token in marked or WORD_GAP == token[:1] != token)
        return bool(self.recipe.subwords) or share > 0.02

    def are_characters(self) -> bool:
        share = self._share(lambda token: len(token) == 1 or token in _GAPS)
        return self.recipe.tokenizer == "chars" or (share > 0.99 and self.gap() != NO_TOKEN)

    def gap(self) -> int:
        ids = self.vocabulary.ids(_GAPS)
        return int(ids[self.shares[ids].argmax()]) if self.shares[ids].any() else NO_TOKEN

    def fold_for(self, labels: Labels) -> Callable[[str], str]:
        """To the model's usual case, unless the labels and the model both have two."""
        upper = self._share(lambda token: token != token.lower())
        lower = self._share(lambda token: token != token.upper())
        alphabet = labels.alphabet
        if alphabet.lower() != alphabet != alphabet.upper() and min(upper, lower) > 0.01:
            return str
        return str.upper if upper > lower else _lower

    def require(self, writable: Array, least: float, kind: str) -> None:
        """`writable` has the ids of the tokens that the labels can write."""
        lost = self.shares.copy()
        lost[writable] = 0
        if 1 - lost.sum() >= _GOOD_FIT:
            return
        worst = [word for word in np.argsort(-lost)[:3] if lost[word]]
        examples = ", ".join(quoted(spelling(self.vocabulary.spans, word)) for word in worst)
        problem = (
            f"the labels cannot write {lost.sum():.0%} of the model's {kind} by probability, such "
            f"as {examples}; train a model with {option('labels')}"
        )
        if 1 - lost.sum() < least:
            raise SmoothgramError(f"the model does not fit the labels: {problem}")
        notice(problem)

    def unknown_log10(self) -> float:
        """Of all unknown words together.

        Unless training saw `<unk>`, a model gives it one word's share. Good-Turing gives unknown
        words the share of those seen once, and these are about the rarer half of a vocabulary.
        """
        is_guess = self.table.guessed_unknown_log10s(np.zeros(0, np.uint32)) is not None
        if not is_guess and self.log10s[UNKNOWN] > -10:
            return float(self.log10s[UNKNOWN])
        half = (len(self.shares) + SPECIAL_WORDS) // 2
        return math.log10(max(np.partition(self.shares, half - 1)[:half].sum(), 1e-3))


def _texts(labels: Labels, fold: Callable[[str], str]) -> list[str]:
    """Where no label writes a space, as in Chinese, each character counts as a word."""
    if has_spaces(labels):
        return [*map(fold, labels.texts)]
    return ["".join(f" {character}" for character in fold(text)) for text in labels.texts]


def _symbols(by_label: list[list[int]], end: list[int]) -> tuple[Array, Array]:
    runs = [*by_label, [SPACE, STOP], [SPACE, STOP, *end]]
    symbols = np.array([symbol for run in runs for symbol in run], np.int64)
    return symbols, np.cumsum([0, *map(len, runs)], dtype=np.int64)


def _without_words(
    layout: Layout, fallback: Fallback, symbols: tuple[Array, Array], gap: int = NO_TOKEN
) -> Language:
    lexicon = lexicon_of(word_spans([]), np.zeros(0), np.zeros(0, np.int64))
    return Language(layout, fallback, *symbols, False, lexicon, Speller.flat(0.0), 0.0, 0.0, gap)


def _of_pieces(labels: Labels, unigrams: _Unigrams, fold: Callable[[str], str]) -> Language:
    ids = unigrams.vocabulary.ids(labels.names)
    ids = np.where(ids, ids, unigrams.vocabulary.ids(map(fold, labels.names)))
    unigrams.require(ids, _LEAST_FIT_OF_PIECES, "pieces")
    pairs = zip(_texts(labels, fold), ids.tolist(), strict=True)
    runs = [[*text.encode(), FIRST_TOKEN + piece] for text, piece in pairs]
    table = unigrams.table
    return _without_words(table.layout(), table.fallback, _symbols(runs, unigrams.end))


def _of_characters(labels: Labels, unigrams: _Unigrams, fold: Callable[[str], str]) -> Language:
    texts, gap = _texts(labels, fold), unigrams.gap()
    alphabet = sorted({*"".join(texts)} - {" "})
    ids = unigrams.vocabulary.ids(alphabet).tolist()
    unigrams.require(np.array([*ids, max(gap, UNKNOWN)]), _LEAST_FIT, "characters")
    tokens = {" ": []} | {c: [FIRST_TOKEN + id] for c, id in zip(alphabet, ids, strict=True)}
    runs = [[symbol for c in text for symbol in (*c.encode(), *tokens[c])] for text in texts]
    table, symbols = unigrams.table, _symbols(runs, unigrams.end)
    gap = gap if has_spaces(labels) else NO_TOKEN
    return _without_words(table.layout(), table.fallback, symbols, gap)


def _of_words(labels: Labels, unigrams: _Unigrams, fold: Callable[[str], str]) -> Language:
    """Where folding makes several words alike, such as `The` and `the`, the likeliest stands."""
    table, texts = unigrams.table, [text.encode() for text in _texts(labels, fold)]
    lines = fold(table.vocabulary.spellings.tobytes().decode(errors="surrogateescape"))
    spans = line_spans(np.frombuffer(lines.encode(errors="surrogateescape"), np.uint8))
    is_foreign = np.ones(256, bool)
    is_foreign[[*b"\n".join([*texts, b""])]] = False
    is_lost = np.logical_or.reduceat(is_foreign[spans.text], spans.starts)
    if not has_spaces(labels):
        is_lost |= np.array([len(word) > 1 for word in table.vocabulary.words])
    words = SPECIAL_WORDS + np.flatnonzero(~is_lost[SPECIAL_WORDS:])
    unigrams.require(words, _LEAST_FIT if has_spaces(labels) else _LEAST_FIT_OF_PIECES, "words")
    unknown_log10, own_log10 = unigrams.unknown_log10(), float(unigrams.log10s[UNKNOWN])
    return Language(
        table.layout(),
        table.fallback,
        *_symbols([[*text] for text in texts], unigrams.end),
        True,
        lexicon_of(spans, unigrams.log10s, words[unigrams.log10s[words] > IMPOSSIBLE_LOG10]),
        speller_of(table.vocabulary),
        unknown_log10,
        unknown_log10 - own_log10 if math.isfinite(own_log10) else 0.0,
        NO_TOKEN,
    )
