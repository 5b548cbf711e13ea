"""Unicode normalisation in time that grows with the text, and not with its square."""

import re
import unicodedata
from itertools import groupby
from typing import Literal

# Combining marks are neither letters nor spaces, and none lies below U+0300.
_LONG_RUN = re.compile(r"[^\x00-\u02ff\w\s]{32,}")


def in_normal_form(form: Literal["NFC", "NFD"], text: str) -> str:
    """`unicodedata.normalize`, whose insertion sort is spared any long run of combining marks."""
    if unicodedata.is_normalized(form, text):
        return text
    return unicodedata.normalize(form, _LONG_RUN.sub(_in_canonical_order, text))


def _in_canonical_order(run: re.Match[str]) -> str:
    decomposed = "".join(unicodedata.normalize("NFD", character) for character in run[0])
    groups = groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)
