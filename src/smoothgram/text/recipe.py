"""How text becomes tokens. A model keeps its recipe, and applies it when it scores."""

import os
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.files import FileName
from smoothgram.text import tokenizers
from smoothgram.text.sources import Block

TOKENIZERS = ("whitespace", "words", "chars")

rules_for = lru_cache(maxsize=16)(tokenizers.rules_for)


@dataclass(frozen=True)
class Recipe:
    tokenizer: str = "whitespace"
    lowercase: bool = False
    boundaries: bool = True

    def __post_init__(self) -> None:
        for flag in ("lowercase", "boundaries"):  # a file or a caller may give any truth value
            object.__setattr__(self, flag, bool(getattr(self, flag)))
        if self.tokenizer not in TOKENIZERS:
            raise SmoothgramError(
                f"--tokenizer {quoted(str(self.tokenizer))} is not one of {', '.join(TOKENIZERS)}"
            )

    @property
    def changes_text(self) -> bool:
        return self.lowercase or self.tokenizer != "whitespace"

    def overridden(
        self,
        model: str,
        tokenizer: FileName | None,
        lowercase: bool | None,
        boundaries: bool | None,
    ) -> "Recipe":
        """With the user's options, which may fill in a recipe but not contradict one."""
        wanted = Recipe(
            self.tokenizer if tokenizer is None else os.fspath(tokenizer),
            self.lowercase if lowercase is None else lowercase,
            self.boundaries if boundaries is None else boundaries,
        )
        if wanted != self and (self.changes_text or wanted.boundaries > self.boundaries):
            raise SmoothgramError(
                f"{model} carries its own recipe ({self}), which the options contradict; drop them"
            )
        return wanted

    def normalise(self, text: str) -> str:
        """The part of the recipe that comes before splitting."""
        if self.lowercase:
            text = text.lower()
        return text if self.tokenizer == "whitespace" else unicodedata.normalize("NFC", text)

    def apply(self, block: Block, unknown: str) -> bytes:
        """The same lines, with white space between their tokens. The block must be `checked`."""
        data = block.data
        if not self.changes_text:
            return data
        if not data.isascii():
            data = self.normalise(data.decode()).encode()
        elif self.lowercase:
            data = data.lower()
        if self.tokenizer == "whitespace" or block.tokenized:
            return data
        return tokenizers.tokenize(rules_for(self.tokenizer, unknown), data)

    def continued(self, text: str, tokens: list[str]) -> str:
        """`text` with more tokens after it."""
        if self.tokenizer == "chars":
            return text.rstrip() + "".join(tokens).replace(tokenizers.WORD_GAP, " ")
        return " ".join([*text.split(), *tokens])

    def __str__(self) -> str:
        """As command-line options."""
        flags = ["--lowercase"] * self.lowercase + ["--no-boundaries"] * (not self.boundaries)
        return " ".join([f"--tokenizer {self.tokenizer}", *flags])
