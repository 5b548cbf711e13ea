"""Which decoders would refuse a model, and why.

A model read from ARPA is judged as that file, and any other as the ARPA that we would write.
"""

import numpy as np

from smoothgram.backoff.plain import why_not_plain
from smoothgram.formats.arpa_header import format_header
from smoothgram.formats.quirks import Quirk
from smoothgram.formats.stored import StoredModel
from smoothgram.text.word_index import SPECIAL_WORDS

_REFUSED_QUIRKS = {
    "KenLM": set(Quirk) - {Quirk.LATE_START, Quirk.CRLF, Quirk.MISSING_SUFFIX},
    "Kaldi": {Quirk.BYTE_ORDER_MARK, Quirk.NO_MARKERS, Quirk.TOP_BACKOFF},
    "PocketSphinx": {Quirk.BYTE_ORDER_MARK, Quirk.NO_MARKERS},
    "NeMo NGPU-LM": set(Quirk)
    - {Quirk.POSITIVE, Quirk.CRLF, Quirk.TOP_BACKOFF, Quirk.PREAMBLE, Quirk.MANY_MISSING},
}
_ORDERS = {"KenLM": (2, 6), "PocketSphinx": (1, 5)}


def refusals(model: StoredModel) -> dict[str, list[str]]:
    table, quirks = model.table, set(model.quirks)
    if reason := why_not_plain(table):
        return {name: [f"ARPA cannot hold it: {reason}"] for name in _REFUSED_QUIRKS}
    if model.format != "arpa" and format_header([], model.recipe, table.vocabulary)[:1] == b"#":
        quirks.add(Quirk.LATE_START)
    reasons = {
        name: [quirk.value for quirk in Quirk if quirk in quirks & refused]
        for name, refused in _REFUSED_QUIRKS.items()
    }
    for name, (lowest, highest) in _ORDERS.items():
        if not lowest <= table.order <= highest:
            reasons[name].append(f"its usual build reads orders {lowest} to {highest}")
    spans = table.vocabulary.spans
    letters = (
        np.add.reduceat(spans.text & 0xC0 != 0x80, spans.starts.astype(np.intp), dtype=int) - 1
    )
    if (letters[SPECIAL_WORDS:] > 1).any():
        reasons["NeMo NGPU-LM"].append("it takes only tokens of one character")
    return reasons
