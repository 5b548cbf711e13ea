"""A model's words, numbered.

`<unk>`, `<s>` and `</s>` come first, and the rest follow in order of a hash of their spelling.
So ids do not depend on who saw a word first, any two vocabularies order their common words
alike, and the successors of a context are spread evenly over the ids, which makes them quick to
find (see `backoff/layouts/trie.py`).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import overload

import numpy as np

from smoothgram.runtime.arrays import Array, frozen
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.text import word_index
from smoothgram.text.joining import join_lines
from smoothgram.text.splitting import Spans, line_spans
from smoothgram.text.word_index import (
    BEGIN,
    END,
    LINE_END,
    SPECIAL_WORDS,
    UNKNOWN,
    WordIndex,
    WordLookup,
)

DEFAULT_UNKNOWN = "<unk>"


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The three special ids always exist, and `listed` tells which of them the model has."""

    spellings: Array  # uint8: each word in order of id, and an LF after it
    index: WordLookup
    size: int
    listed: tuple[bool, bool, bool] = (True, True, True)
    padded_size: int = 0  # if more than `predictable`, the rest are each as likely as <unk>

    @cached_property
    def spans(self) -> Spans:
        spans = line_spans(self.spellings)
        self._check_size(len(spans.ends))
        return spans

    @cached_property
    def words(self) -> list[str]:
        words = self.spellings.tobytes().decode(errors="replace").split("\n")[:-1]
        self._check_size(len(words))
        return words

    def require_words(self) -> WordIndex:
        if not isinstance(self.index, WordIndex):
            raise SmoothgramError(
                "this KenLM binary was built without its words (build_binary -v), so it can only "
                "score; use the ARPA file that it came from"
            )
        return self.index

    def _check_size(self, found: int) -> None:
        self.require_words()
        if found != self.size:
            raise SmoothgramError("the model's words are damaged; copy or train it again")

    @cached_property
    def unknown(self) -> str:
        return self.spellings[:1024].tobytes().partition(b"\n")[0].decode(errors="replace")

    @property
    def is_open(self) -> bool:
        return self.listed[UNKNOWN]

    @property
    def has_markers(self) -> bool:
        return self.listed[BEGIN] or self.listed[END]

    @property
    def predictable(self) -> int:
        """How many listed words can follow a context: all but `<s>`."""
        return self.size - SPECIAL_WORDS + self.listed[UNKNOWN] + self.listed[END]

    @property
    def padding(self) -> int:
        return max(0, self.padded_size - self.predictable)

    def listed_mask(self) -> Array:
        mask = np.ones(self.size, bool)
        mask[:SPECIAL_WORDS] = self.listed
        return mask

    def predictable_mask(self) -> Array:
        mask = self.listed_mask()
        mask[BEGIN] = False
        return mask

    def ids(self, words: Iterable[str]) -> Array:
        """The uint32 id of each word, or UNKNOWN."""
        ids = word_index.look_up(self.index, word_spans(words))
        ids[ids >= self.size] = UNKNOWN
        return ids

    def subset(self, keep: Array) -> "Vocabulary":
        """The words of a mask, in the same order. It must keep the special ids."""
        smaller = _from_ordered(self.spans, np.flatnonzero(keep))
        return replace(smaller, listed=self.listed, padded_size=self.padded_size)


class Words(Sequence[str]):
    """The words that a model lists, as a read-only sequence with a quick `in`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

    @cached_property
    def _words(self) -> list[str]:
        words, listed = self._vocabulary.words, self._vocabulary.listed
        return [words[at] for at in range(SPECIAL_WORDS) if listed[at]] + words[SPECIAL_WORDS:]

    @cached_property
    def _set(self) -> frozenset[str]:
        return frozenset(self._words)

    def __len__(self) -> int:
        return self._vocabulary.predictable + self._vocabulary.listed[BEGIN]

    @overload
    def __getitem__(self, at: int) -> str: ...
    @overload
    def __getitem__(self, at: slice) -> list[str]: ...
    def __getitem__(self, at: int | slice) -> str | list[str]:
        return self._words[at]

    def __iter__(self) -> Iterator[str]:
        return iter(self._words)

    def __contains__(self, word: object) -> bool:
        return word in self._set

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Words | list | tuple) and self._words == list(other)

    def __repr__(self) -> str:
        return f"<vocabulary of {len(self):,} words>"


def word_spans(words: Iterable[str]) -> Spans:
    encoded = [word.encode(errors="surrogatepass") for word in words]
    lengths = np.array([len(word) for word in encoded], np.uint32)
    ends = np.cumsum(lengths, dtype=np.uint32)
    return Spans(np.frombuffer(b"".join(encoded), np.uint8), ends - lengths, ends)


def arrange(words: Spans, keep: Array | None = None) -> tuple[Vocabulary, Array]:
    """Number distinct words, the special ones first. Also give each word's uint32 id.

    Words outside the mask `keep` get UNKNOWN.
    """
    hashes = np.empty(len(words.starts), np.uint64)
    word_index.hash_words(words, hashes)
    ordinary = np.arange(SPECIAL_WORDS, len(hashes), dtype=np.uint32)
    if keep is not None:
        ordinary = ordinary[keep[SPECIAL_WORDS:]]
    ordinary = ordinary[np.argsort(hashes[ordinary])]
    _break_ties_by_spelling(words, ordinary, hashes[ordinary])
    order = np.concatenate([np.arange(SPECIAL_WORDS, dtype=np.uint32), ordinary])
    del hashes, ordinary
    ids = np.full(len(words.starts), UNKNOWN, np.uint32)
    ids[order] = np.arange(len(order))
    return _from_ordered(words, order), ids


def _break_ties_by_spelling(words: Spans, order: Array, hashes: Array) -> None:
    for tied in set(hashes[1:][hashes[1:] == hashes[:-1]]):
        run = slice(np.searchsorted(hashes, tied), np.searchsorted(hashes, tied, "right"))
        order[run] = sorted(order[run], key=lambda word: spelling(words, word))


def spelling(words: Spans, word: int) -> bytes:
    return words.text[words.starts[word] : words.ends[word]].tobytes()


def as_lines(words: Spans, which: Array) -> Array:
    return join_lines(Spans(words.text, words.starts[which], words.ends[which]))


def _from_ordered(words: Spans, order: Array) -> Vocabulary:
    spellings = as_lines(words, order)
    return Vocabulary(frozen(spellings), index_of(line_spans(spellings)), len(order))


def index_of(words: Spans) -> WordIndex:
    count = len(words.starts)
    index = word_index.empty_index(count + 1)
    word_index.add_words(index, word_spans(["\n"]), np.array([LINE_END], np.uint32))
    word_index.add_words(index, words, np.arange(count, dtype=np.uint32))
    return WordIndex(frozen(index.slots))
