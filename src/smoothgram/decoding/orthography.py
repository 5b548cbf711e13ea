"""How the search spells text for a model: in the model's case, and without signs that it lacks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from smoothgram.text.normal_forms import in_normal_form


@dataclass(frozen=True)
class Orthography:
    alphabet: str  # the labels'
    has_spaces: bool  # if not, as in Chinese, each character counts as a word
    fold: Callable[[str], str] = str  # from the labels' case to the model's
    # Punctuation that labels write and the model's words lack. It ends a word, and costs nothing.
    signs: str = ""

    @cached_property
    def characters(self) -> frozenset[str]:
        return frozenset(self.fold(self.alphabet) + " ")

    @cached_property
    def _to_labels_case(self) -> Callable[[str], str]:
        if self.alphabet == self.alphabet.lower():
            return str.lower
        return str.upper if self.alphabet == self.alphabet.upper() else str

    def of_label(self, text: str) -> str:
        text = self.fold(text)
        return text if self.has_spaces else "".join(f" {character}" for character in text)

    def of_phrase(self, phrase: str) -> str:
        """Its words, with one space between. Labels of one case take a phrase in any."""
        if "\u2019" not in self.alphabet:
            phrase = phrase.replace("\u2019", "'")
        phrase = self.of_label(self._to_labels_case(in_normal_form("NFC", phrase)))
        return " ".join(phrase.translate(dict.fromkeys(map(ord, self.signs), " ")).split())
