"""A training text's tokens in a temporary file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.runtime.memory import Spool, spooled
from smoothgram.text.training_text import TextReader, TrainingText, renumber
from smoothgram.text.vocabulary import Vocabulary
from smoothgram.text.word_index import WordIndex


@dataclass(frozen=True)
class TokenFile:
    """As in `TrainingText`, once `ids` has renumbered them."""

    spool: Spool
    ids: Array
    vocabulary: Vocabulary
    parts: tuple[slice, ...] = (slice(0, None),)  # those that are read, with a gap between

    def __len__(self) -> int:
        return len(self.spool)

    def __getitem__(self, run: slice) -> Array:
        tokens = self.spool[run]
        renumber(tokens, self.ids, tokens)
        return tokens

    def runs(self, size: int, history: int) -> Iterator[tuple[int, Array]]:
        """Runs of up to `size` tokens, each with its position in the text.

        Each is preceded by the `history` tokens before it, and each part ends with a gap.
        """
        gap = np.array([self.vocabulary.size], np.uint32)
        before, position = np.repeat(gap, history), 0
        for part in self.parts:
            start, stop, _ = part.indices(len(self))
            for first in range(start, max(stop, start + 1), size):
                run = self[first : min(first + size, stop)]
                is_last = first + size >= stop
                tokens = np.concatenate([before, run, gap] if is_last else [before, run])
                yield position, tokens
                before = tokens[len(tokens) - history :]
                position += len(tokens) - history


def spill(
    text: TrainingText | None, pieces: Iterable[Array], reader: TextReader, folder: Path
) -> TokenFile:
    """A text that was read whole, or else a reader's pieces. The vocabulary goes to disk too."""
    spool = Spool(np.uint32, folder)
    for piece in [text.tokens] if text else pieces:
        spool.append(piece)
    if text:
        vocabulary, ids = text.vocabulary, np.arange(text.vocabulary.size + 1, dtype=np.uint32)
    else:
        vocabulary, ids = reader.finish()
    spellings = spooled(vocabulary.spellings, folder)
    index = WordIndex(spooled(vocabulary.require_words().slots, folder))
    return TokenFile(spool, ids, replace(vocabulary, spellings=spellings, index=index))
