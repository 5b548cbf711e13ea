"""Say so when splitting at white space alone is probably not what the user meant."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from smoothgram.runtime.errors import quoted
from smoothgram.runtime.messages import notice
from smoothgram.runtime.threads import slices
from smoothgram.text.vocabulary import Vocabulary, as_lines

_ENOUGH = 1 << 22
_NO_BREAK = "\u00a0\u202f"
_NO_BREAK_IN_WORD = re.compile(f"[^\n][{_NO_BREAK}]|[{_NO_BREAK}][^\n]")


def about_vocabulary(vocabulary: Vocabulary) -> None:
    if vocabulary.spellings.max() < 0x80:
        return
    spans, words = vocabulary.spans, ""
    for run in slices(len(spans.text), 1 << 22):  # a sample is enough, of a huge vocabulary
        if len(words) < _ENOUGH:
            leads = run.start + np.flatnonzero(spans.text[run] >= 0xC0)
            which = spans.ends.searchsorted(leads.astype(np.uint32))
            which = which[np.diff(which, prepend=-1) > 0]
            words += as_lines(spans, which).tobytes().decode()
    if any(space in words for space in _NO_BREAK) and (found := _NO_BREAK_IN_WORD.search(words)):
        word = words.split("\n")[words.count("\n", 0, found.start())]
        notice(
            f"some words hold a no-break space, such as {quoted(word)}; "
            "--tokenizer words splits there"
        )
    if not unicodedata.is_normalized("NFC", words):
        unusual = [word for word in words.split("\n") if not unicodedata.is_normalized("NFC", word)]
        if twins := _known_after(lambda w: unicodedata.normalize("NFC", w), unusual, vocabulary):
            notice(
                f"some words differ only in Unicode normal form, such as {twins[0][:60]!a}; "
                "normalise the text to NFC, as --tokenizer words does"
            )


def about_oovs(oovs: Sequence[str], vocabulary: Vocabulary) -> None:
    """`oovs` is a sample of the words of a text that the model lacks."""
    lower = _known_after(str.lower, oovs, vocabulary)
    if 2 * len(lower) >= len(oovs) > 0:
        notice(
            f"many unknown words are known in lower case, such as {quoted(lower[0])}; "
            "lower-case the text, or train with --lowercase"
        )
    for form in ("NFC", "NFD"):
        if known := _known_after(lambda w: unicodedata.normalize(form, w), oovs, vocabulary):  # noqa: B023
            notice(
                f"some unknown words are known in Unicode normal form {form}, such as "
                f"{known[0][:60]!a}; normalise the text to {form}"
            )
    if joined := [word for word in oovs if _NO_BREAK_IN_WORD.search(word)]:
        notice(
            f"some unknown words hold a no-break space, such as {quoted(joined[0])}; "
            "replace those with plain spaces"
        )


def _known_after(
    change: Callable[[str], str], words: Sequence[str], vocabulary: Vocabulary
) -> list[str]:
    changed = [change(word) for word in words]
    pairs = zip(words, changed, vocabulary.ids(changed).tolist(), strict=True)
    return [word for word, other, known in pairs if known and other != word]
