"""Make a vocabulary of an ARPA file's first section."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smoothgram.formats.arpa.header import USUAL_UNKNOWNS, ArpaHeader
from smoothgram.formats.arpa.lines import Lines
from smoothgram.formats.arpa.writer import LOG10_ZERO
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, option, quoted
from smoothgram.runtime.messages import notice
from smoothgram.text.markers import MARKER_SPELLINGS, announce_markers, markers_among
from smoothgram.text.selection import check_unknown
from smoothgram.text.vocabulary import Vocabulary, as_lines, spelling
from smoothgram.text.word_index import BEGIN, END, MISSING, SPECIAL_WORDS, UNKNOWN
from smoothgram.text.word_list import number_words, places_among

_HTK_UNKNOWN = "!!UNK"
_SPECIAL_SPELLINGS = tuple({*USUAL_UNKNOWNS, _HTK_UNKNOWN}.union(*MARKER_SPELLINGS))


class Unigrams(NamedTuple):
    vocabulary: Vocabulary
    values: Array  # float32: a column of log-probability and back-off for each id
    aliases: dict[str, int]  # the file's other spellings of the special words, and their ids
    repeated: str | None  # a word that the file lists twice, in quotes


class ListedWords(NamedTuple):
    """Some lines of the first section."""

    text: Array  # uint8: each word, and an LF after it
    values: Array  # float32, (2, words)
    specials: set[str]  # the words that some toolkit has for a marker or the unknown word
    is_utf8: bool


def listed_words(lines: Lines) -> ListedWords:
    text = as_lines(lines.words.spans, lines.words.which[0])
    places = places_among(_SPECIAL_SPELLINGS, lines.words.spans)
    specials = {_SPECIAL_SPELLINGS[place] for place in places[places != MISSING]}
    try:
        str(text.data, "utf-8")
    except UnicodeDecodeError:
        return ListedWords(text, lines.values, specials, is_utf8=False)
    return ListedWords(text, lines.values, specials, is_utf8=True)


def read_unigrams(
    pieces: Iterable[ListedWords],
    name: str,
    header: ArpaHeader,
    unknown: str | None,
    as_kenlm: bool,
) -> Unigrams:
    texts, by_line, found, are_utf8 = zip(*pieces, strict=True)
    specials = set[str]().union(*found)
    usual = USUAL_UNKNOWNS if as_kenlm else (*USUAL_UNKNOWNS, _HTK_UNKNOWN)
    unknown = unknown or header.unknown or next(filter(specials.__contains__, usual), usual[0])
    check_unknown(unknown)
    aliases = _aliases(name, specials, header, unknown, as_kenlm)
    vocabulary, ids = number_words(texts, unknown, aliases)
    occurrences = np.bincount(ids, minlength=vocabulary.size)
    listed = occurrences[:SPECIAL_WORDS] > 0
    values = _values_by_id(np.hstack(by_line), ids, occurrences)
    if UNKNOWN in aliases.values():
        occurrences[UNKNOWN] -= 1
    repeated = (
        quoted(spelling(vocabulary.spans, int(occurrences.argmax())))
        if occurrences.max() > 1
        else None
    )
    if not header.recipe.boundaries and (values[0, [BEGIN, END]] <= LOG10_ZERO).all():
        listed[[BEGIN, END]] = False
    if not listed[UNKNOWN] and unknown != USUAL_UNKNOWNS[0] and unknown != header.unknown:
        raise SmoothgramError(f"{name} does not list {quoted(unknown)}; check {option('unk')}")
    vocabulary = replace(vocabulary, listed=tuple(listed.tolist()), padded_size=header.padded_size)
    _give_hints(name, vocabulary, all(are_utf8))
    return Unigrams(vocabulary, values, aliases, repeated)


def _aliases(
    name: str, words: set[str], header: ArpaHeader, unknown: str, as_kenlm: bool
) -> dict[str, int]:
    aliases = {}
    if header.recipe.boundaries and (markers := markers_among(words)) != MARKER_SPELLINGS[0]:
        announce_markers(name, markers)
        aliases = dict(zip(markers, (BEGIN, END), strict=True))
    if as_kenlm and unknown in USUAL_UNKNOWNS:  # to KenLM, both spellings are the unknown word
        aliases |= dict.fromkeys(words.intersection(USUAL_UNKNOWNS) - {unknown}, UNKNOWN)
    return aliases


def _values_by_id(by_line: Array, ids: Array, occurrences: Array) -> Array:
    """As in KenLM, a repeated word has its first line's values, and the unknown word its last's."""
    values = np.tile(np.array([[-np.inf], [0]], np.float32), len(occurrences))
    if occurrences.max() > 1:
        distinct, lines = np.unique(ids, return_index=True)
        lines[distinct == UNKNOWN] = np.flatnonzero(ids == UNKNOWN)[-1:]
        ids, by_line = distinct, by_line[:, lines]
    for by_id, field in zip(values, by_line, strict=True):
        by_id[ids] = field
    return values


def _give_hints(name: str, vocabulary: Vocabulary, is_utf8: bool) -> None:
    if vocabulary.listed[BEGIN] and not vocabulary.listed[END]:
        notice(
            f"{name} has no </s>, so no sentence can end; pass {option('boundaries', False)} "
            "to score with it"
        )
    if not is_utf8:
        notice(
            f"{name} has words that are not UTF-8, which no text will match; if the file is in "
            f"another encoding, convert it with {option('encoding')}"
        )
