"""Number the words that a model file lists. Unlike a text's, they need no collecting."""

from collections.abc import Mapping, Sequence

import numpy as np

from smoothgram.runtime.arrays import Array
from smoothgram.text import word_index
from smoothgram.text.collector import check_room, shared_hash
from smoothgram.text.splitting import Spans, line_spans
from smoothgram.text.vocabulary import Vocabulary, arrange, word_spans
from smoothgram.text.word_index import MISSING, SPECIAL_WORDS


def number_words(
    pieces: Sequence[Array], unknown: str, aliases: Mapping[str, int] | None = None
) -> tuple[Vocabulary, Array]:
    """The vocabulary, and each word's id. `pieces` are uint8, with an LF after each word.

    A word that is listed twice gets one id both times. `aliases` are other spellings of the special
    words, with their ids, and stay out of the vocabulary.
    """
    aliases = aliases or {}
    specials = [unknown, "<s>", "</s>"]
    text = np.concatenate([np.frombuffer("\n".join([*specials, ""]).encode(), np.uint8), *pieces])
    words = line_spans(text)
    check_room(len(words.starts), len(text))
    keep = places_among([*specials, *aliases], words) == MISSING
    vocabulary, _ = arrange(words, keep)
    ids = word_index.look_up(vocabulary.index, words)
    if aliases:
        resolve_aliases(aliases, words, ids)
    if ids.max() == MISSING:
        raise shared_hash()
    is_used = np.bincount(ids, minlength=vocabulary.size) > 0
    if not is_used.all():  # a repeated word took a second id, which no look-up gives
        vocabulary, ids = vocabulary.subset(is_used), (is_used.cumsum(dtype=np.uint32) - 1)[ids]
    return vocabulary, ids[SPECIAL_WORDS:]


def resolve_aliases(aliases: Mapping[str, int], words: Spans, ids: Array) -> None:
    """In place, give each of `words` that is MISSING but has an alias the id of that."""
    missing = np.flatnonzero(ids == MISSING)
    missing_words = Spans(words.text, words.starts[missing], words.ends[missing])
    places = places_among(list(aliases), missing_words)
    for place, special in enumerate(aliases.values()):
        ids[missing[places == place]] = special


def places_among(few: Sequence[str], words: Spans) -> Array:
    """Each word's index in the short list `few`, or MISSING."""
    index = word_index.empty_index(len(few) * 64)
    word_index.add_words(index, word_spans(few), np.arange(len(few), dtype=np.uint32))
    return word_index.look_up(index, words)
