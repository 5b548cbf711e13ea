"""The immutable back-off table, whether it was trained, read from ARPA or mapped from a file."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash

from smoothgram.backoff.columns import Columns
from smoothgram.backoff.fallback import FIXED_DISTRIBUTION, FIXED_PENALTY, Fallback
from smoothgram.backoff.layouts import packing
from smoothgram.backoff.layouts.trie import Trie
from smoothgram.backoff.layouts.unpacking import columns_of
from smoothgram.backoff.listing import Listing
from smoothgram.backoff.walk import is_context, walk, walk_unknown
from smoothgram.lm.logarithm import powers_of_ten
from smoothgram.lm.protocol import LanguageModel, Scores
from smoothgram.runtime.arrays import Array, frozen
from smoothgram.runtime.forks import ProcessLock
from smoothgram.runtime.threads import thread_count
from smoothgram.text.padding import CONTEXT_RESET, WORD_BITS
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.text.word_index import SPECIAL_WORDS, UNKNOWN

if TYPE_CHECKING:
    from smoothgram.backoff.distributions import Distributions

# A `Trie`, or another NamedTuple with the methods that `walk.py` lists. Those others also have
# `listing(vocabulary, rows, threads)`, which may refuse.
Layout = Any

_NEGLIGIBLE = 1e-4  # a guess that would move a perplexity by less is not worth a second walk
_LEARNED = 1e-3  # the least unigram probability of an `<unk>` that training saw often enough


class Table(LanguageModel):
    """Holds rows until it is first scored, and a layout from then on.

    So a model that is only trained and saved is never laid out in memory.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        content: Listing | Columns | Layout,
        fallback: Fallback | None = None,
        rows: Sequence[int] = (),
        verify: Callable[[], None] | None = None,
    ) -> None:
        """A layout needs `rows`, its size at each order. `verify` checks the file behind it."""
        self._vocabulary = vocabulary
        self.content = Trie(*map(frozen, content)) if isinstance(content, Trie) else content
        self.fallback = fallback or Fallback()
        self.rows = tuple(content.sizes if isinstance(content, Listing | Columns) else rows)
        self.disposable = False  # it will be saved once, and never used again
        self._verify = verify
        self._lock = ProcessLock()

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    @cached_property
    def fingerprint(self) -> str:
        digest = xxhash.xxh3_128()
        for part in (*self.layout(), *self.fallback, self.vocabulary.spellings):
            digest.update(np.ascontiguousarray(part).reshape(-1).data)
        return digest.hexdigest()

    @property
    def gives_probabilities(self) -> bool:
        return self.fallback.rule != FIXED_PENALTY

    def prepare(self, threads: int) -> None:
        self.layout(threads)

    def scores(self, tokens: Array) -> Scores:
        scores = Scores.empty(len(tokens))
        walk(self.layout(), self.fallback, tokens, *scores)
        return scores

    def next_log10s(self, contexts: Sequence[Array]) -> Array:
        return self._distributions.after(contexts)

    @cached_property
    def _distributions(self) -> "Distributions":
        from smoothgram.backoff.distributions import Distributions

        return Distributions(self.trie(), self.fallback)

    def guessed_unknown_log10s(self, tokens: Array) -> Array | None:
        if (guess := self._guess_for_unknown) is None:
            return None
        if guess < _NEGLIGIBLE and self.fallback.rule != FIXED_DISTRIBUTION:
            return np.zeros(0, np.float32)
        scores = Scores.empty(len(tokens))
        walk_unknown(self.layout(), self.fallback, tokens, *scores)
        return scores.log10s

    @cached_property
    def _guess_for_unknown(self) -> float | None:
        """The unigram probability of all unknown words; None if it is no guess."""
        log10s = self.scores(np.array([CONTEXT_RESET | UNKNOWN], np.uint32)).log10s
        mass = float(powers_of_ten(log10s)[0]) * (1 + self.vocabulary.padding)
        is_impossible = self.vocabulary.is_open and not mass
        is_learned = mass >= _LEARNED and is_context(self.layout(), UNKNOWN)
        return None if is_impossible or is_learned else mass

    def backoff_log10s(self, tokens: Array, scores: Scores) -> Array:
        # The n-grams that matched, end to end, each with no context: none of them backs off.
        sizes = np.maximum(scores.lengths, 1).astype(np.int64)
        ends = np.cumsum(sizes)
        alone = tokens[np.arange(ends[-1]) - np.repeat(ends - 1 - np.arange(len(tokens)), sizes)]
        alone[ends - sizes] |= np.uint32(CONTEXT_RESET)
        matched, is_fixed = self.scores(alone).log10s[ends - 1], scores.lengths == 0
        words = tokens[is_fixed] & np.uint32(WORD_BITS)
        matched[is_fixed] = self.fallback.log10_base.take(words, mode="clip")
        with np.errstate(invalid="ignore"):
            return scores.log10s.astype(float) - matched

    @property
    def order(self) -> int:
        return len(self.rows)

    @property
    def ngrams(self) -> tuple[int, ...]:
        """How many n-grams each order lists."""
        unlisted = SPECIAL_WORDS - sum(self.vocabulary.listed)
        return self.rows[0] - unlisted, *self.rows[1:]

    def layout(self, threads: int | None = None) -> Layout:
        if isinstance(self.content, Listing | Columns):
            with self._lock:
                if isinstance(self.content, Listing | Columns):
                    self.content = packing.pack(self.content, thread_count(threads))
        return self.content

    def trie(self) -> Trie:
        """The one layout that can list a context's successors."""
        layout = self.layout()
        return (
            layout if isinstance(layout, Trie) else packing.pack(self.listing(), thread_count(None))
        )

    def listed(self, threads: int) -> Listing | Columns:
        """The rows, in whichever form takes the least memory."""
        content = self.content
        if isinstance(content, Listing | Columns):
            return content
        self.verify()
        if isinstance(content, Trie):
            return columns_of(content, self.rows)
        return content.listing(self.vocabulary, self.rows, threads)

    def hand_over(self, threads: int) -> Listing | Columns:
        """As `listed`. A table that is `disposable` forgets its rows, so that they can be freed."""
        rows = self.listed(threads)
        if self.disposable:
            del self.content
        return rows

    def listing(self, threads: int | None = None) -> Listing:
        rows = self.listed(thread_count(threads))
        return rows if isinstance(rows, Listing) else rows.listing(thread_count(threads))

    def verify(self) -> None:
        """Check every checksum of the file behind the table, so that damage is never copied."""
        if self._verify:
            self._verify()
            self._verify = None

    def __reduce__(self) -> tuple[Any, ...]:
        self.verify()
        content = self.layout() if isinstance(self.content, Columns) else self.content
        return Table, (self.vocabulary, content, self.fallback, self.rows)
