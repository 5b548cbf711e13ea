"""Which decoders would refuse a model, and why.

A model read from ARPA is judged as that file, and any other as the ARPA that we would write.
The tests check each decoder's entry against the real program. NeMo's follows its source code.
"""

import numpy as np

from smoothgram.backoff.listing import Listing
from smoothgram.backoff.plain import why_not_plain
from smoothgram.formats.arpa.header import format_header
from smoothgram.formats.quirks import Quirk
from smoothgram.formats.stored import StoredModel
from smoothgram.rows.keys import words_of
from smoothgram.text.vocabulary import DEFAULT_UNKNOWN, Vocabulary
from smoothgram.text.word_index import BEGIN, END, SPECIAL_WORDS

_REFUSED_QUIRKS = {
    "KenLM": {
        Quirk.BYTE_ORDER_MARK,
        Quirk.PREAMBLE,
        Quirk.PADDED_DATA,
        Quirk.ODD_HEADER,
        Quirk.SPACED_EQUALS,
        Quirk.SPACES,
        Quirk.TRAILING_BLANKS,
        Quirk.EPILOGUE,
        Quirk.NO_END,
        Quirk.OTHER_MARKERS,
        Quirk.NO_MARKERS,
        Quirk.POSITIVE,
        Quirk.INFINITE_BACKOFF,
        Quirk.TOP_BACKOFF,
        Quirk.MISSING_PREFIX,
        Quirk.MANY_MISSING,
    },
    "Kaldi": {
        Quirk.MARKED_DATA,
        Quirk.NO_END,
        Quirk.OTHER_MARKERS,
        Quirk.NO_BEGIN,
        Quirk.INFINITE,
        Quirk.INFINITE_BACKOFF,
        Quirk.TOP_FIELD,
        Quirk.TOP_BACKOFF,
    },
    "PocketSphinx": {Quirk.SPACED_EQUALS, Quirk.NO_END},
    "OpenGrm": {
        Quirk.MARKED_DATA,
        Quirk.PADDED_DATA,
        Quirk.CRLF,
        Quirk.ODD_HEADER,
        Quirk.ODD_GAPS,
        Quirk.END_BACKOFF,
        Quirk.NO_END,
    },
    "NeMo NGPU-LM": {
        Quirk.BYTE_ORDER_MARK,
        Quirk.LATE_START,
        Quirk.ODD_HEADER,
        Quirk.SPACES,
        Quirk.MISSING_PREFIX,
        Quirk.MISSING_SUFFIX,
    },
}
_ORDERS = {"KenLM": (2, 6), "PocketSphinx": (1, 5)}


def refused_by_all(reason: str) -> dict[str, list[str]]:
    return {name: [f"ARPA cannot hold it: {reason}"] for name in _REFUSED_QUIRKS}


def refusals(model: StoredModel, listing: Listing) -> dict[str, list[str]]:
    table = model.table
    if reason := why_not_plain(table):
        return refused_by_all(reason)
    quirks = _quirks(model, listing)
    reasons = {
        name: [quirk.value for quirk in Quirk if quirk in quirks & refused]
        for name, refused in _REFUSED_QUIRKS.items()
    }
    if Quirk.INTERPOLATED in quirks:  # those that load it give wrong scores
        for refused in reasons.values():
            refused.append(Quirk.INTERPOLATED.value)
    for name, (lowest, highest) in _ORDERS.items():
        if not lowest <= table.order <= highest:
            reasons[name].append(f"its usual build reads orders {lowest} to {highest}")
    if not _has_single_characters(table.vocabulary):
        reasons["NeMo NGPU-LM"].append("it takes only tokens of one character")
    return reasons


def _quirks(model: StoredModel, listing: Listing) -> set[Quirk]:
    quirks, vocabulary = set(model.all_quirks()), model.table.vocabulary
    if model.format != "arpa" and format_header([], model.recipe, vocabulary)[:1] == b"#":
        quirks.add(Quirk.LATE_START)
    if Quirk.NO_MARKERS in quirks and not vocabulary.listed[BEGIN]:
        quirks.add(Quirk.NO_BEGIN)
    if Quirk.TOP_BACKOFF in quirks:
        quirks.discard(Quirk.TOP_FIELD)  # one reason is enough
    for keys, _, backoffs in listing.levels:
        if backoffs is not None and backoffs[words_of(keys) == END].any():
            quirks.add(Quirk.END_BACKOFF)
    return quirks


def _has_single_characters(vocabulary: Vocabulary) -> bool:
    spans = vocabulary.spans
    starts_character = spans.text & 0xC0 != 0x80  # in UTF-8
    characters = np.add.reduceat(starts_character, spans.starts.astype(np.intp), dtype=int)
    usual_unknown = not vocabulary.is_open or vocabulary.unknown == DEFAULT_UNKNOWN
    return usual_unknown and bool((characters[SPECIAL_WORDS:] == 2).all())  # the second is an LF
