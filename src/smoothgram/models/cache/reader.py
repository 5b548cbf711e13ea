"""Read text in order: score each token with the model and the cache, and then cache it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from smoothgram.lm.logarithm import powers_of_ten, store_log10
from smoothgram.lm.protocol import ClassPredictor, LanguageModel, Reach, Reading, Scores
from smoothgram.models.cache import gate
from smoothgram.models.cache.affinities import ANY_WORD, Affinities, CommonWords
from smoothgram.models.cache.components import (
    CLUSTERINGS,
    Evidence,
    Memory,
    Tokens,
    forget,
    observe,
)
from smoothgram.models.cache.gate import LISTED, MODEL_WEIGHT, NEW_MASS, RECALLED, Gate
from smoothgram.models.cache.recent import ORDER, RecentNgrams
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.threads import slices
from smoothgram.text.padding import CONTEXT_RESET, SENTENCE_START, WORD_BITS
from smoothgram.text.splitting import Spans
from smoothgram.text.word_index import BEGIN, UNKNOWN, hash_words

_TOKENS_A_RUN = 1 << 13
_NEW = -1 << 63  # the bit that tells a hash from an id


class Background(NamedTuple):
    """What every reader needs of the model under the cache."""

    model: LanguageModel
    common: CommonWords
    predictors: Sequence[ClassPredictor]
    classes: Array  # as in `Tokens`, but by word id
    class_shares: Array
    class_count: int
    # If the model learned how likely `<unk>` is, that includes the new words. If it only guessed,
    # its known words never paid for OOVs, and do not for new words either.
    pools_oovs: bool

    @classmethod
    def of(cls, model: LanguageModel) -> "Background":
        common, predictors = CommonWords(model), model.class_predictors()[:CLUSTERINGS]
        vocabulary, class_count = model.vocabulary, 0
        classes = np.empty((vocabulary.size, len(predictors)), np.int64)
        shares = np.empty(classes.shape)
        own = np.maximum(common.unigrams, 1e-30) * vocabulary.predictable_mask()
        masses = own.copy()
        masses[UNKNOWN] *= 1 + vocabulary.padding
        for at, predictor in enumerate(predictors):
            its = predictor.classes.astype(np.int64)
            totals = np.bincount(its, masses)
            classes[:, at], shares[:, at] = its + class_count, own / np.maximum(totals[its], 1e-30)
            class_count += len(totals)
        is_learned = model.guessed_unknown_log10s(np.zeros(0, np.uint32)) is None
        return cls(model, common, predictors, classes, shares, class_count, is_learned)


class CacheReader:
    """A `Reader`. Its memory is bounded, and it does not matter how the text is cut into calls."""

    def __init__(self, background: Background) -> None:
        self.background, self._model = background, background.model
        self._affinities, self._gate = (
            Affinities(background.common),
            Gate.fresh(background.pools_oovs),
        )
        self._recent = RecentNgrams.empty(1)
        self._memory = Memory.empty(background.class_count)
        forget(self._memory)
        self._was_read = np.zeros(self._model.vocabulary.size, bool)
        self._context = np.zeros(0, np.uint32)  # the last tokens, as far back as the model looks
        self._starts_document = False  # whether the next token that is predicted does

    def read(self, tokens: Array, oovs: Spans | None = None, starts: Sequence[int] = ()) -> Reading:
        in_context = np.concatenate([self._context, tokens])
        new = slice(len(self._context), None)
        log10s, lengths = (values[new] for values in self._model.scores(in_context))
        guesses = self._model.guessed_unknown_log10s(in_context)
        places, mixed = (
            np.flatnonzero(tokens != SENTENCE_START),
            np.zeros((len(tokens), gate.RESULTS)),
        )
        done = 0
        for run in self.runs(tokens, oovs, starts, Scores(log10s, lengths)):
            its_places, done = places[done : done + len(run.words)], done + len(run.words)
            mixed[its_places] = gate.mix(self._gate, run, self.observe(run), gate.STEP)
        is_recalled = mixed[:, RECALLED] > 0
        if guesses is not None and len(guesses):
            guesses = guesses[new] + store_log10(mixed[:, MODEL_WEIGHT].copy())
        return Reading(
            Scores(self._closed_log10s(mixed, tokens & np.uint32(WORD_BITS)), lengths),
            store_log10(np.where(is_recalled, mixed[:, RECALLED], mixed[:, LISTED])),
            is_recalled,
            guesses,
        )

    def runs(
        self, tokens: Array, oovs: Spans | None, starts: Sequence[int], scores: Scores
    ) -> Iterator[Tokens]:
        """The tokens that are predicted, with their `scores` under the model, a run at a time."""
        in_context, background = np.concatenate([self._context, tokens]), self.background
        before = len(self._context)
        ids, places = tokens & np.uint32(WORD_BITS), np.flatnonzero(tokens != SENTENCE_START)
        self._was_read[ids] = True
        words = ids.astype(np.int64)
        words[ids == UNKNOWN] = _NEW if oovs is None else _hashes(oovs)
        is_first = np.zeros(len(places) + 1, bool)
        is_first[0], is_first[places.searchsorted(starts)] = self._starts_document, True
        by_class = [its.class_log10s(in_context)[before:] for its in background.predictors]
        self._starts_document, self._context = bool(is_first[-1]), self._last_of(in_context)
        for run in slices(len(places), _TOKENS_A_RUN):
            at = places[run]
            previous = in_context[at + before - 1] & np.uint32(WORD_BITS)
            columns = background.common.columns[previous]
            columns[(tokens[at] >= CONTEXT_RESET) | (at + before == 0)] = ANY_WORD
            yield Tokens(
                words[at],
                is_first[run],
                powers_of_ten(scores.log10s[at]),
                scores.lengths[at],
                self._affinities.rows_of(ids[at]),
                columns,
                background.classes[ids[at]],
                _as_columns([log10s[at] for log10s in by_class], len(at)),
                background.class_shares[ids[at]],
            )

    def observe(self, tokens: Tokens, learns: bool = True) -> Evidence:
        room = ORDER * len(tokens.words) * learns
        self._recent = self._recent.with_room(room, self._memory.now)
        evidence = Evidence.empty(len(tokens.words))
        observe(self._recent, self._memory, self._affinities.matrix, tokens, learns, evidence)
        return evidence

    def next_log10s(self, new_words: Spans | None = None) -> Array:
        background, size = self.background, self._model.vocabulary.size
        hashes = np.zeros(0, np.int64) if new_words is None else _hashes(new_words)
        ids = np.append(np.arange(size), np.full(len(hashes), UNKNOWN))
        words, context = np.append(np.arange(size), hashes), self._context & np.uint32(WORD_BITS)
        words[UNKNOWN] = _NEW
        log10s = self._model.next_log10s([context])[0]
        by_class = [
            its.next_class_log10s([context])[0][its.classes] for its in background.predictors
        ]
        column = background.common.columns[context[-1]] if len(context) else ANY_WORD
        mixed = np.empty((len(ids), gate.RESULTS))
        for run in slices(len(ids), _TOKENS_A_RUN):
            at = ids[run]
            rivals = Tokens(
                words[run],
                np.zeros(len(at), bool),
                powers_of_ten(log10s[at]),
                np.zeros(len(at), np.uint8),
                self._affinities.rows_of(np.where(self._was_read[at], at, UNKNOWN)),
                np.full(len(at), column, np.uint8),
                background.classes[at],
                _as_columns([its[at] for its in by_class], len(at)),
                background.class_shares[at],
            )
            mixed[run] = gate.mix(self._gate, rivals, self.observe(rivals, learns=False), 0.0)
        mixed[BEGIN, LISTED] = 0
        if new_words is None:
            return self._closed_log10s(mixed, ids)
        recalled = mixed[size:, RECALLED]
        unlisted = mixed[UNKNOWN, NEW_MASS] - recalled.sum()  # such as `<unk>` itself, in the text
        mixed[UNKNOWN, LISTED] += max(unlisted, 0) / (1 + self._model.vocabulary.padding)
        return store_log10(np.append(mixed[:size, LISTED], recalled))

    def _closed_log10s(self, mixed: Array, ids: Array) -> Array:
        """Over the model's own vocabulary, in which new words have no place."""
        if self.background.pools_oovs:
            share = (ids == UNKNOWN) / (1 + self._model.vocabulary.padding)
            return store_log10(mixed[:, LISTED] + share * mixed[:, NEW_MASS])
        return store_log10(mixed[:, LISTED] / np.maximum(1 - mixed[:, NEW_MASS], 1e-9))

    def _last_of(self, tokens: Array) -> Array:
        if self._model.reach is Reach.NGRAM:
            return tokens[-self._model.order :].copy()
        return tokens[np.flatnonzero(tokens >= CONTEXT_RESET).max(initial=0) :].copy()


def _hashes(words: Spans) -> Array:
    hashes = np.empty(len(words.starts), np.uint64)
    hash_words(words, hashes)
    return hashes.view(np.int64) | _NEW


def _as_columns(log10s: Sequence[Array], rows: int) -> Array:
    """Probabilities, from a column of log10s for each clustering."""
    columns = np.empty((rows, len(log10s)))
    for at, column in enumerate(log10s):
        columns[:, at] = powers_of_ten(column)
    return columns
