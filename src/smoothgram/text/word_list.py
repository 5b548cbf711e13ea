"""Number the words that a model file lists. Unlike a text's, they need no collecting."""

from collections.abc import Sequence

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.text import word_index
from smoothgram.text.collector import check_room, shared_hash
from smoothgram.text.splitting import Spans, line_spans
from smoothgram.text.vocabulary import Vocabulary, arrange, word_spans
from smoothgram.text.word_index import MISSING, SPECIAL_WORDS


def number_words(pieces: Sequence[Array], unknown: str) -> tuple[Vocabulary, Array]:
    """The vocabulary, and each word's id. `pieces` are uint8, with an LF after each word.

    A word that is listed twice gets one id both times, which the caller must refuse.
    """
    specials = [unknown, "<s>", "</s>"]
    text = np.concatenate([np.frombuffer("\n".join([*specials, ""]).encode(), np.uint8), *pieces])
    words = line_spans(text)
    check_room(len(words.starts), len(text))
    vocabulary, _ = arrange(words, keep=places_among(specials, words) == MISSING)
    ids = word_index.look_up(vocabulary.index, words)
    if ids.max() == MISSING:
        raise shared_hash()
    return vocabulary, ids[SPECIAL_WORDS:]


def places_among(few: Sequence[str], words: Spans) -> Array:
    """Where among `few` each word stands, or MISSING."""
    index = word_index.empty_index(len(few) * 64)
    word_index.add_words(index, word_spans(few), np.arange(len(few), dtype=np.uint32))
    return word_index.look_up(index, words)
