"""How text becomes tokens. A model keeps its recipe, and applies it when it scores."""

import os
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.runtime.files import FileName
from smoothgram.text import tokenizers
from smoothgram.text.sources import Block
from smoothgram.text.subwords import KINDS, Subwords, read_tokenizer

TOKENIZERS = ("whitespace", "words", "chars")

rules_for = lru_cache(maxsize=16)(tokenizers.rules_for)


@dataclass(frozen=True)
class Recipe:
    tokenizer: str = "whitespace"
    lowercase: bool = False
    boundaries: bool = True
    subwords: Subwords | None = None  # the file of a tokenizer among `subwords.KINDS`

    @classmethod
    def of(cls, tokenizer: FileName, lowercase: bool, boundaries: bool) -> "Recipe":
        """`tokenizer` is a name, a file, or `cc_net:` and a file."""
        if tokenizer in TOKENIZERS:
            return cls(str(tokenizer), lowercase, boundaries)
        kind, subwords = read_tokenizer(os.fspath(tokenizer), TOKENIZERS)
        return cls(kind, lowercase, boundaries, subwords)

    def __post_init__(self) -> None:
        for flag in ("lowercase", "boundaries"):  # a file or a caller may give any truth value
            object.__setattr__(self, flag, bool(getattr(self, flag)))
        if self.tokenizer not in (KINDS if self.subwords else TOKENIZERS):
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
        wanted = replace(
            self if tokenizer is None else Recipe.of(tokenizer, False, True),
            lowercase=self.lowercase if lowercase is None else lowercase,
            boundaries=self.boundaries if boundaries is None else boundaries,
        )
        carried = self
        if self.subwords and wanted.subwords and not self.subwords.digest:
            carried = replace(self, subwords=wanted.subwords)  # a KenLM binary tells only the kind
        if wanted != carried and (self.changes_text or wanted.boundaries > self.boundaries):
            raise SmoothgramError(
                f"{model} carries its own recipe ({self}), which the options contradict; drop them"
            )
        return wanted

    def normalise(self, text: str) -> str:
        """What the recipe does to a token, or to text before it is split."""
        if self.subwords:
            return text
        if self.lowercase:
            text = text.lower()
        return text if self.tokenizer == "whitespace" else unicodedata.normalize("NFC", text)

    def apply(self, block: Block, unknown: str) -> bytes:
        """The same lines, with white space between their tokens. The block must be `checked`."""
        data = block.data
        if not self.changes_text:
            return data
        if self.subwords:
            if block.tokenized:
                return data
            return "\n".join(self.spaced_subwords(data.decode().split("\n"))).encode()
        if not data.isascii():
            data = self.normalise(data.decode()).encode()
        elif self.lowercase:
            data = data.lower()
        if self.tokenizer == "whitespace" or block.tokenized:
            return data
        return tokenizers.tokenize(rules_for(self.tokenizer, unknown), data)

    def spaced_subwords(self, lines: list[str]) -> list[str]:
        assert self.subwords
        return self.subwords.split(
            self.tokenizer, [*map(str.lower, lines)] if self.lowercase else lines
        )

    def sentence_spacer(self, unknown: str) -> Callable[[str], str]:
        """`apply` for one string."""
        if self.subwords:
            return lambda text: self.spaced_subwords([text.lstrip("\ufeff").replace("\n", " ")])[0]
        return lambda text: self.apply(Block(text.encode()), unknown).decode()

    def continued(self, text: str, tokens: list[str]) -> str:
        """`text` with more tokens after it."""
        if self.subwords:
            pieces = filter(None, self.sentence_spacer("")(text).split(" "))
            return self.subwords.join(self.tokenizer, [*pieces, *tokens])
        if self.tokenizer == "chars":
            return text.rstrip() + "".join(tokens).replace(tokenizers.WORD_GAP, " ")
        return " ".join([*text.split(), *tokens])

    def __str__(self) -> str:
        """As command-line options."""
        flags = ["--lowercase"] * self.lowercase + ["--no-boundaries"] * (not self.boundaries)
        name = self.subwords.option(self.tokenizer) if self.subwords else self.tokenizer
        return " ".join([f"--tokenizer {name}", *flags])
