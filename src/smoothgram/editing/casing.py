"""Put a model's words in lower case, so that they match text that its recipe lower-cases."""

from dataclasses import replace
from functools import partial
from string import ascii_lowercase

import numpy as np

from smoothgram.backoff.listing import NgramRows
from smoothgram.backoff.table import Table, TableContent
from smoothgram.formats.building import ListingBuilder, Placed
from smoothgram.formats.kenlm_binary.probing import Probing
from smoothgram.formats.kenlm_binary.trie import ReverseTrie
from smoothgram.formats.stored import StoredModel
from smoothgram.rows.storage import Storage
from smoothgram.runtime.arrays import Array, frozen
from smoothgram.runtime.errors import SmoothgramError, option, quoted
from smoothgram.runtime.limits import Limits
from smoothgram.runtime.scratch import has_room
from smoothgram.runtime.threads import ordered_map, slices
from smoothgram.text.vocabulary import DEFAULT_UNKNOWN, Vocabulary, spelling
from smoothgram.text.word_index import BEGIN, WordIndex
from smoothgram.text.word_list import number_words

_ROWS_A_RUN = 1 << 15
_BYTES_A_ROW, _BYTES_A_WORD = 100, 150  # at the peak of sorting the rows again in memory


def lowercased(model: StoredModel, name: str, limits: Limits, threads: int) -> StoredModel:
    """The same scores under lower-case spellings. A model that needs no change is returned as is.

    Two words cannot become one, since the model does not say how to weigh their contexts. If most
    words are in lower case already, the text is scored by those; otherwise the model is refused.
    """
    old = model.lm.vocabulary
    if model.recipe.subwords:  # a tokenizer's pieces are fixed, whatever text it is given
        return model
    if not isinstance(old.index, WordIndex):
        _refuse_upper_case_hashes(old, name)
        return model
    if (respelled := _respelled(old)) is None:
        return model
    vocabulary, new_ids = respelled
    if (
        vocabulary.size < old.size
        and 2 * sum(word == word.lower() for word in old.words) > old.size
    ):
        return model
    table = model.table_for("putting its words in lower case")
    _refuse_merging(old, new_ids, name)
    vocabulary = replace(vocabulary, listed=old.listed, padded_size=old.padded_size)
    old_ids, fallback = np.argsort(new_ids), table.fallback
    content: TableContent = table.content
    if isinstance(content, Probing | ReverseTrie):  # a KenLM binary, which keeps ids of its own
        content = content._replace(kenlm_ids=frozen(content.kenlm_ids[old_ids]))
    else:
        content = _renumbered(table.listed(threads), vocabulary, new_ids, name, limits, threads)
    if len(fallback.log10_base):
        fallback = fallback._replace(log10_base=frozen(fallback.log10_base[old_ids]))
    return replace(model, lm=Table(vocabulary, content, fallback, table.rows), fingerprint=None)


def require_lower_case(vocabulary: Vocabulary, name: str) -> None:
    """Refuse to store, as lower case, a model that `lowercased` had to leave as it was."""
    if isinstance(vocabulary.index, WordIndex) and (respelled := _respelled(vocabulary)):
        _refuse_merging(vocabulary, respelled[1], name)


def _respelled(old: Vocabulary) -> tuple[Vocabulary, Array] | None:
    """The words in lower case, and each one's new id; None if that changes nothing."""
    text = old.spellings[old.spans.starts[BEGIN] :].tobytes().decode(errors="surrogateescape")
    if (lower := text.lower()) == text:
        return None
    unknown = DEFAULT_UNKNOWN if old.unknown.lower() == DEFAULT_UNKNOWN else old.unknown
    spellings = f"{unknown}\n{lower}".encode(errors="surrogateescape")
    return number_words([np.frombuffer(spellings, np.uint8)], unknown)


def _refuse_upper_case_hashes(vocabulary: Vocabulary, name: str) -> None:
    """Hashes cannot be respelled, but looking up all one- and two-letter words shows their case."""
    short = [first + second for first in ascii_lowercase for second in ["", *ascii_lowercase]]
    known_in_upper_case = np.count_nonzero(vocabulary.ids(map(str.upper, short)))
    if known_in_upper_case > np.count_nonzero(vocabulary.ids(short)):
        raise SmoothgramError(
            f"{name} holds only hashes of its upper-case words (build_binary -v), so "
            f"{option('lowercase', True)} cannot change them; use the ARPA file that it came from"
        )


def _refuse_merging(old: Vocabulary, new_ids: Array, name: str) -> None:
    shared = np.flatnonzero(np.bincount(new_ids) > 1)
    if len(shared):
        first, second = (
            quoted(spelling(old.spans, word)) for word in np.flatnonzero(new_ids == shared[-1])[:2]
        )
        raise SmoothgramError(
            f"{name} tells {first} from {second}, and {option('lowercase', True)} would merge "
            "them; drop the option, or train again with it"
        )


def _renumbered(
    ngrams: NgramRows,
    vocabulary: Vocabulary,
    new_ids: Array,
    name: str,
    limits: Limits,
    threads: int,
) -> NgramRows:
    def values_of(order: int, rows: slice) -> Array:
        log10s, backoffs = ngrams.values(order, rows)
        return np.stack([log10s, backoffs if len(backoffs) else np.zeros_like(log10s)])

    def place(order: int, rows: slice) -> Placed:
        return builder.place(new_ids.take(words_of(order, rows)), values_of(order, rows))

    storage = Storage()
    if not has_room(_BYTES_A_ROW * sum(ngrams.sizes), limits):
        storage = Storage.in_files(limits, _BYTES_A_WORD * vocabulary.size, threads)
    unigrams = values_of(1, slice(0, vocabulary.size)).take(np.argsort(new_ids), axis=1)
    builder = ListingBuilder(vocabulary, unigrams, name, ngrams.sizes, threads, storage)
    words_of = ngrams.word_reader(threads)
    for order, size in enumerate(ngrams.sizes[1:], 2):
        builder.add_order(ordered_map(partial(place, order), slices(size, _ROWS_A_RUN), threads))
    return builder.finish()
