"""Make a vocabulary of an ARPA file's first section."""

from dataclasses import replace

import numpy as np

from smoothgram.formats.arpa_header import USUAL_UNKNOWNS, Header
from smoothgram.formats.arpa_lines import Lines
from smoothgram.formats.arpa_writer import LOG10_ZERO
from smoothgram.formats.building import listed_twice
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.messages import notice
from smoothgram.text.selection import check_unknown
from smoothgram.text.splitting import Spans
from smoothgram.text.vocabulary import Vocabulary, as_lines
from smoothgram.text.word_index import BEGIN, END, MISSING, SPECIAL_WORDS, UNKNOWN
from smoothgram.text.word_list import number_words, places_among


def read_unigrams(
    pieces: list[Lines], header: Header, unknown: str | None
) -> tuple[Vocabulary, Array]:
    """The vocabulary, and a column of values for each id."""
    name, sections = pieces[0].block.source, [lines.words.spans for lines in pieces]
    unknown = unknown or header.unknown or _usual_unknown(sections)
    check_unknown(unknown)
    spelled = [as_lines(lines.words.spans, lines.words.which[0]) for lines in pieces]
    vocabulary, ids = number_words(spelled, unknown)
    times = np.bincount(ids, minlength=vocabulary.size)
    if times.max() > 1:
        raise listed_twice(name, vocabulary, [int(times.argmax())])
    values = np.tile(np.array([[-np.inf], [0]], np.float32), vocabulary.size)
    for field, own in enumerate(values):
        own[ids] = np.concatenate([lines.values[field] for lines in pieces])
    listed = times[:SPECIAL_WORDS] > 0
    if not header.recipe.boundaries and (values[0, [BEGIN, END]] <= LOG10_ZERO).all():
        listed[[BEGIN, END]] = False
    if not listed[UNKNOWN] and unknown != USUAL_UNKNOWNS[0] and unknown != header.unknown:
        raise SmoothgramError(f"{name} does not list {quoted(unknown)}; check --unk")
    vocabulary = replace(vocabulary, listed=tuple(listed.tolist()), padded_size=header.padded_size)
    _give_hints(name, vocabulary)
    return vocabulary, values


def _usual_unknown(sections: list[Spans]) -> str:
    first = min(places_among(USUAL_UNKNOWNS, own).min(initial=MISSING) for own in sections)
    return USUAL_UNKNOWNS[0 if first == MISSING else first]


def _give_hints(name: str, vocabulary: Vocabulary) -> None:
    if vocabulary.listed[BEGIN] and not vocabulary.listed[END]:
        notice(f"{name} has no </s>, so no sentence can end; pass --no-boundaries to score with it")
    try:
        vocabulary.spellings.tobytes().decode()
    except UnicodeDecodeError:
        notice(
            f"{name} has words that are not UTF-8, which no text will match; if the file is in "
            "another encoding, run `smoothgram convert --encoding`"
        )
