"""The immutable back-off table, whether it was trained, read from ARPA or mapped from a file."""

from collections.abc import Callable, Sequence
from typing import Any

from smoothgram.backoff import packing
from smoothgram.backoff.columns import Columns
from smoothgram.backoff.fallback import Fallback
from smoothgram.backoff.listing import Listing
from smoothgram.backoff.trie import Trie
from smoothgram.backoff.unpacking import columns_of
from smoothgram.runtime.arrays import frozen
from smoothgram.runtime.forks import ProcessLock
from smoothgram.runtime.threads import thread_count
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.text.word_index import SPECIAL_WORDS

# A `Trie`, or another NamedTuple with the methods that `walk.py` lists. Those others also have
# `listing(vocabulary, rows, threads)`, which may refuse.
Layout = Any


class Table:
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
        self.vocabulary = vocabulary
        self.content = Trie(*map(frozen, content)) if isinstance(content, Trie) else content
        self.fallback = fallback or Fallback()
        self.rows = tuple(content.sizes if isinstance(content, Listing | Columns) else rows)
        self.disposable = False  # it will be saved once, and never used again
        self._verify = verify
        self._lock = ProcessLock()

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
        """The one layout that can list a context's followers."""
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
