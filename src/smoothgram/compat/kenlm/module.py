"""The classes of KenLM's Python module."""

import operator
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from smoothgram.backoff.step import state_width
from smoothgram.compat.kenlm import calls
from smoothgram.formats.model_files import file_fingerprint, read_model
from smoothgram.formats.stored import StoredModel
from smoothgram.jit.cpython import as_builtin
from smoothgram.jit.methods import BoundKernel, builtin_method
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.messages import notice
from smoothgram.runtime.threads import thread_count
from smoothgram.text.word_index import BEGIN, END, UNKNOWN

Text = str | bytes


class LoadMethod:
    LAZY, POPULATE_OR_LAZY, POPULATE_OR_READ, READ, PARALLEL_READ = range(5)


class ARPALoadComplain:
    ALL, EXPENSIVE, NONE = range(3)


@dataclass
class Config:
    """None of these changes a score. A binary is always mapped."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


class FullScoreReturn(NamedTuple):
    log_prob: float
    ngram_length: int
    oov: bool

    def __repr__(self) -> str:
        return f"FullScoreReturn({self.log_prob!r}, {self.ngram_length}, {int(self.oov)})"


def _by_words(compare: Callable[[bytes, bytes], bool]) -> Callable[["State", object], bool]:
    def method(self: "State", other: object) -> bool:
        if not isinstance(other, State):
            return NotImplemented
        return compare(self._words(), other._words())

    return method


class State(bytearray):
    """A state of `backoff/step.py`, and then the tag of the model that wrote it.

    Any other model reads only its count and its words. A new state is empty.
    """

    __slots__ = ()

    def _words(self) -> bytes:
        """Their count and their ids, so that states sort by length first, as KenLM's do."""
        return bytes(self[: 4 + 4 * self[0]]) if len(self) else bytes(4)

    __eq__, __ne__ = _by_words(operator.eq), _by_words(operator.ne)
    __lt__, __le__ = _by_words(operator.lt), _by_words(operator.le)
    __gt__, __ge__ = _by_words(operator.gt), _by_words(operator.ge)

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self._words())

    def __bool__(self) -> bool:
        return True

    def __copy__(self) -> "State":
        return State(self)


def read_as_kenlm(path: str | os.PathLike[str]) -> StoredModel:
    stored = read_model(path, thread_count(None), as_kenlm=True)
    vocabulary, name = stored.table.vocabulary, os.fspath(path)
    if not vocabulary.is_open:
        notice(f"{name} lacks <unk>, which gets log10 probability -100, as in KenLM")
    if not (vocabulary.listed[BEGIN] and vocabulary.listed[END]):
        notice(f"{name} lacks <s> or </s>; a missing marker is scored as <unk>")
    return stored


def scoring_of(stored: StoredModel) -> calls.Scoring:
    table = stored.table
    lacking = sum(1 << marker for marker in (BEGIN, END) if not table.vocabulary.listed[marker])
    width, tag = state_width(table.order), int.from_bytes(os.urandom(7), "little")
    model = table.layout(), table.fallback, table.vocabulary.index
    return calls.Scoring(*model, id(State), width, tag, lacking)


class Model:
    """An ARPA file, a KenLM binary or a .sgram file. Only the last applies its recipe."""

    def __init__(self, path: Text | os.PathLike[str], config: Config | None = None) -> None:
        if not isinstance(config, Config | None):
            raise TypeError(f"config must be a kenlm.Config, not {type(config).__name__}")
        name = os.path.abspath(os.fsdecode(path))  # noqa: PTH100 (a link keeps its own name)
        self.path = os.fsencode(name)
        try:
            stored = read_as_kenlm(Path(name))
            self._identity = (stored.fingerprint or file_fingerprint(name) or "")[:16]
        except (SmoothgramError, OSError) as error:
            raise OSError(f"Cannot read model '{os.fsdecode(path)}' ({error})") from error
        self.order, scoring = stored.table.order, scoring_of(stored)
        self._scoring: calls.Scoring | None = scoring  # None if text must go through Python first
        self._score = as_builtin(calls.score_sentence, scoring, False)
        self._full_scores = as_builtin(calls.score_sentence, scoring, True)
        self._base_score = as_builtin(calls.score_word, scoring, False)
        self._base_full_score = as_builtin(calls.score_word, scoring, True)
        self._knows = as_builtin(calls.knows_word, scoring)
        self._spaced: Callable[[Text], Text] = lambda sentence: sentence
        begin = BEGIN if stored.table.vocabulary.listed[BEGIN] else UNKNOWN
        bare, with_nodes = State(np.array([1, begin], np.uint32).data), State()
        self._base_score(State(), "<s>", with_nodes)
        # KenLM's first state holds <s> even where no n-gram extends it, and a step would drop it.
        self._start = with_nodes if with_nodes == bare else bare
        if stored.format == "sgram" and stored.recipe.changes_text:
            self._apply_recipe(stored)

    def _bound(self, function: Callable[..., int], in_full: bool) -> BoundKernel | None:
        return self._scoring and (function, self._scoring, in_full)

    def _bound_start(self) -> BoundKernel:
        return calls.write_state, id(State), np.frombuffer(bytes(self._start), np.uint32), id(None)

    def _apply_recipe(self, stored: StoredModel) -> None:
        def before(call: Any, change: Callable[[str], str], place: int) -> Any:
            """`call`, with `change` applied to its argument at `place`."""
            return lambda *given: call(
                *given[:place], change(_as_str(given[place])), *given[place + 1 :]
            )

        spacer = stored.recipe.sentence_spacer(stored.table.vocabulary.unknown)
        normalise = stored.recipe.normalise
        self._scoring = None
        self._spaced = lambda sentence: spacer(_as_str(sentence))
        self._score = before(self._score, spacer, 0)
        self._full_scores = before(self._full_scores, spacer, 0)
        self._base_score = before(self._base_score, normalise, 1)
        self._base_full_score = before(self._base_full_score, normalise, 1)
        self._knows = before(self._knows, normalise, 0)

    @builtin_method(lambda self: self._bound(calls.score_sentence, False))
    def score(self, sentence: Text, bos: bool = True, eos: bool = True) -> float:
        """The log10 probability of a sentence."""
        log10 = self._score(sentence, bos, eos)
        return _refuse(sentence) if log10 is False else log10

    def perplexity(self, sentence: Text) -> float:
        log10, spaced = self.score(sentence), self._spaced(sentence)
        words = (spaced.encode() if isinstance(spaced, str) else spaced).split()
        return 10.0 ** (-log10 / (len(words) + 1))

    @builtin_method(lambda self: self._bound(calls.score_sentence, True))
    def full_scores(
        self, sentence: Text, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """For each token, its log10 probability, the length matched, and whether it is an OOV."""
        scores = self._full_scores(sentence, bos, eos)
        return _refuse(sentence) if scores is False else scores

    @builtin_method(_bound_start)
    def BeginSentenceWrite(self, state: State) -> None:
        _as_state(state)[:] = self._start

    def NullContextWrite(self, state: State) -> None:
        _as_state(state).clear()

    @builtin_method(lambda self: self._bound(calls.score_word, False))
    def BaseScore(self, in_state: State, word: str, out_state: State) -> float:
        """The word's log10 probability after `in_state`. It overwrites `out_state`."""
        log10 = self._base_score(in_state, word, out_state)
        return _refuse(word) if log10 is False else log10

    def BaseFullScore(self, in_state: State, word: str, out_state: State) -> FullScoreReturn:
        score = self._base_full_score(in_state, word, out_state)
        return _refuse(word) if score is False else tuple.__new__(FullScoreReturn, score)

    def __contains__(self, word: Text) -> bool:
        known = self._knows(word)
        return _refuse(word) if known is False else known > 0

    def __repr__(self) -> str:
        return f"<Model from {self.path.rpartition(os.sep.encode())[2]!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.path,), self._identity  # a subclass may take other arguments

    def __setstate__(self, identity: str) -> None:
        if identity != self._identity:
            raise SmoothgramError(
                f"{os.fsdecode(self.path)} has changed since the pickled model was loaded from it"
            )


class LanguageModel(Model):
    """KenLM's older name for `Model`."""


def _as_str(text: Text) -> str:
    if isinstance(text, bytes):
        return text.decode()
    return text if isinstance(text, str) else _refuse(text)


def _as_state(state: State) -> State:
    if not isinstance(state, State):
        raise TypeError("a state must be a kenlm.State")
    return state


def _refuse(text: object) -> NoReturn:
    if isinstance(text, str):
        text.encode()  # raises for a lone surrogate
    if isinstance(text, str | bytes):
        raise TypeError("a state must be a kenlm.State, and a sentence less than 1 GiB")
    raise TypeError(f"Cannot convert {type(text)} to string")
