"""How text becomes tokens. A model keeps its recipe, and applies it when it scores."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from smoothgram.runtime.errors import SmoothgramError, option, printable, quoted
from smoothgram.text import tokenizers
from smoothgram.text.normal_forms import in_normal_form
from smoothgram.text.sources import Block
from smoothgram.text.subwords import CC_NET, KINDS, Subwords, read_tokenizer
from smoothgram.text.tokenizers import REVISION, rules_for
from smoothgram.text.vocabulary import DEFAULT_UNKNOWN, Vocabulary

if TYPE_CHECKING:
    from smoothgram.text.alphabet import Alphabet

TOKENIZERS = ("whitespace", "words", "chars")

# A name, a file, a folder, or a tokenizer object of a library that may not be installed.
Tokenizer = Any
LabelSource = Any  # what `Labels.of` takes

_FIRST_REVISION = "@1"
_LABELS = "+labels:"
_STRAIGHT_QUOTES = [(curly, "'") for curly in "\u2018\u2019\u201a\u201b"]
_STRAIGHT_QUOTES += [(curly, '"') for curly in "\u201c\u201d\u201e\u201f"]


@dataclass(frozen=True)
class Recipe:
    tokenizer: str = "whitespace"
    lowercase: bool = False
    boundaries: bool = True
    subwords: Subwords | None = None  # the file of a tokenizer among `subwords.KINDS`
    revision: int = REVISION  # of the tokenizer's rules, which docs/text.md lists
    alphabet: str = ""  # of a recogniser's labels, if text is to be written as it would write it

    @classmethod
    def of(cls, tokenizer: Tokenizer, lowercase: bool, boundaries: bool) -> "Recipe":
        """`tokenizer` is what `--tokenizer` takes, or a library's tokenizer object."""
        revision = REVISION
        if isinstance(tokenizer, os.PathLike) and os.fspath(tokenizer).startswith(f"{CC_NET}:"):
            tokenizer = os.fspath(tokenizer)
        if isinstance(tokenizer, str) and tokenizer.endswith(_FIRST_REVISION):
            tokenizer, revision = tokenizer.removesuffix(_FIRST_REVISION), 1
        if isinstance(tokenizer, str) and tokenizer in TOKENIZERS:
            return cls(str(tokenizer), lowercase, boundaries, None, revision)
        kind, subwords = read_tokenizer(tokenizer, TOKENIZERS)
        return cls(kind, lowercase, boundaries, subwords, revision)

    def for_labels(self, labels: LabelSource) -> "Recipe":
        from smoothgram.text.alphabet import alphabet_of
        from smoothgram.text.labels import Labels

        alphabet = alphabet_of(Labels.of(labels))
        if self.lowercase and not alphabet.islower():
            raise SmoothgramError(
                f"{option('labels')} sets the case of the text; drop {option('lowercase', True)}"
            )
        return replace(self, lowercase=False, alphabet=alphabet)

    def __post_init__(self) -> None:
        for flag in ("lowercase", "boundaries"):  # a file or a caller may give any truth value
            object.__setattr__(self, flag, bool(getattr(self, flag)))
        if self.tokenizer not in (KINDS if self.subwords else TOKENIZERS):
            raise SmoothgramError(
                f"the tokenizer {quoted(str(self.tokenizer))} is not one of {', '.join(TOKENIZERS)}"
            )
        if self.revision not in range(1, REVISION + 1):
            raise SmoothgramError(
                f"revision {quoted(str(self.revision))} of the tokenizer's rules is not known; "
                "upgrade smoothgram"
            )
        if self.alphabet and self.tokenizer in ("words", CC_NET):
            raise SmoothgramError(
                f"{option('labels')} already splits text into the recogniser's words, which "
                f"{option('tokenizer', self._tokenizer_argument)} would change; drop the tokenizer"
            )
        if not self._has_revisions:
            object.__setattr__(self, "revision", 1)

    @property
    def _has_revisions(self) -> bool:
        return self.tokenizer not in ("whitespace", CC_NET)

    @property
    def changes_text(self) -> bool:
        return self.lowercase or self.tokenizer != "whitespace" or bool(self.alphabet)

    @property
    def speller(self) -> "Alphabet":
        from smoothgram.text.alphabet import alphabet_for

        return alphabet_for(self.alphabet)

    @property
    def stored_tokenizer(self) -> str:
        """The tokenizer, its revision and any alphabet, as `words@2` or `chars@2+labels:abc`.

        A release that lacks any of them refuses it.
        """
        labels = self.alphabet and _LABELS + self.alphabet
        return self.tokenizer + f"@{self.revision}" * (self.revision > 1) + labels

    @classmethod
    def from_stored(
        cls, tokenizer: str, lowercase: bool, boundaries: bool, subwords: Subwords | None
    ) -> "Recipe":
        """`tokenizer` is a `stored_tokenizer`."""
        tokenizer, _, alphabet = str(tokenizer).partition(_LABELS)
        name, _, revision = tokenizer.partition("@")
        if not (revision.isdecimal() and len(revision) < 9):
            name, revision = tokenizer, "1"
        return cls(name, lowercase, boundaries, subwords, int(revision), alphabet)

    def overridden(
        self,
        model: str,
        tokenizer: Tokenizer | None,
        lowercase: bool | None,
        boundaries: bool | None,
    ) -> "Recipe":
        """With the user's options, which may fill in a recipe but not contradict one."""
        wanted = replace(
            self if tokenizer is None else Recipe.of(tokenizer, False, True),
            lowercase=self.lowercase if lowercase is None else lowercase,
            boundaries=self.boundaries if boundaries is None else boundaries,
            alphabet=self.alphabet,
        )
        if wanted.tokenizer == self.tokenizer:  # a bare name means the model's revision of it
            wanted = replace(wanted, revision=min(wanted.revision, self.revision))
        carried = self
        if self.subwords and wanted.subwords and not self.subwords.digest:
            carried = replace(self, subwords=wanted.subwords)  # a KenLM binary tells only the kind
        if wanted != carried and (self.changes_text or wanted.boundaries > self.boundaries):
            raise SmoothgramError(
                f"{model} carries its own recipe ({self.as_options()}), which the options "
                "contradict; drop them"
            )
        return wanted

    def normalise(self, text: str) -> str:
        """What the recipe does to a token, or to text before it is split."""
        if self.subwords:
            return text
        if self.lowercase:
            text = text.lower()
        if self.tokenizer == "whitespace" or str.isascii(text):
            return text
        if self.revision > 1:
            for curly, straight in _STRAIGHT_QUOTES:
                if curly in text:
                    text = text.replace(curly, straight)
        return in_normal_form("NFC", text)

    def rules(self, unknown: str) -> tokenizers.Rules:
        """For the kernel of `words` and `chars`."""
        return rules_for(self.tokenizer, unknown, self.revision)

    def apply(self, block: Block, unknown: str) -> bytes:
        """The same lines, with white space between their tokens. The block must be `checked`."""
        data = block.data
        if not self.changes_text:
            return data
        if self.alphabet and (self.tokenizer == "whitespace" or not block.tokenized):
            data = self.spelled(data, unknown)
            block = replace(block, data=data)
        if self.subwords:
            if block.tokenized:
                return data
            return "\n".join(self.spaced_subwords(self._documents(block))).encode()
        if not data.isascii():
            data = self.normalise(data.decode()).encode()
        elif self.lowercase:
            data = data.lower()
        if self.tokenizer == "whitespace" or block.tokenized:
            return data
        return tokenizers.tokenize(self.rules(unknown), data)

    def spelled(self, data: bytes, unknown: str) -> bytes:
        """The same lines in the words of the `alphabet`. A word that it cannot spell is `<unk>`."""
        if not data.isascii():
            data = in_normal_form("NFC", data.decode()).encode()
        return self.speller.spell(data, self.rules(unknown).whole)

    def apply_for(self, block: Block, vocabulary: Vocabulary) -> bytes:
        """`apply` for scoring. If the model has no piece for a line end, lines are split apart."""
        if self.subwords and block.document_starts is not None and not block.tokenized:
            line_ends = self.subwords.engine(self.tokenizer).line_end_pieces
            if not line_ends or not vocabulary.ids(line_ends).any():
                block = replace(block, document_starts=None)
        return self.apply(block, vocabulary.unknown)

    def _documents(self, block: Block) -> list[str]:
        """The texts that the subword tokenizer sees whole. An empty one follows the last LF."""
        assert self.subwords
        lines = block.data.decode().split("\n")
        if block.document_starts is None or self.revision == 1:
            return lines
        if not self.subwords.engine(self.tokenizer).line_end_pieces:
            return lines
        starts = [*block.document_starts.tolist(), len(lines) - 1, len(lines)]
        return ["\n".join(lines[start:end]) for start, end in pairwise(starts) if start < end]

    def spaced_subwords(self, documents: list[str]) -> list[str]:
        assert self.subwords
        cased = [*map(str.lower, documents)] if self.lowercase else documents
        return self.subwords.split(self.tokenizer, self.revision, cased)

    def sentence_spacer(self, unknown: str) -> Callable[[str], str]:
        """`apply` for one string."""
        if self.alphabet:
            return lambda text: self.apply(
                Block(text.replace("\n", " ").encode()), unknown
            ).decode()
        if self.subwords:
            return lambda text: self.spaced_subwords([text.lstrip("\ufeff").replace("\n", " ")])[0]
        return lambda text: self.apply(Block(text.encode()), unknown).decode()

    def continued(self, text: str, tokens: list[str]) -> str:
        """`text` with more tokens after its last line."""
        earlier, line_end, line = text.rpartition("\n")
        if self.subwords:
            pieces = filter(None, self.sentence_spacer(DEFAULT_UNKNOWN)(line).split(" "))
            line = self.subwords.engine(self.tokenizer).join([*pieces, *tokens])
        elif self.tokenizer == "chars":
            line = line.rstrip() + "".join(tokens).replace(tokenizers.WORD_GAP, " ")
        else:
            line = " ".join([*line.split(), *tokens])
        return earlier + line_end + line

    def as_options(self) -> str:
        """For a message: as flags on the command line, and as arguments in Python."""
        switches = [option("lowercase", True)] * self.lowercase
        switches += [option("boundaries", False)] * (not self.boundaries)
        switches += [option("labels", self._labels_argument)] * bool(self.alphabet)
        return " ".join([option("tokenizer", self._tokenizer_argument), *switches])

    def __str__(self) -> str:
        """As command-line flags, which is how reports and signatures show a recipe."""
        flags = ["--lowercase"] * self.lowercase + ["--no-boundaries"] * (not self.boundaries)
        flags += [f"--labels {self._labels_argument}"] * bool(self.alphabet)
        return " ".join([f"--tokenizer {self._tokenizer_argument}", *flags])

    @property
    def _labels_argument(self) -> str:
        """The labels' file is not kept, so its characters stand for it."""
        letters = printable(self.alphabet.removesuffix(tokenizers.WORD_GAP))
        return f"[{letters}]" if len(letters) <= 60 else f"[{len(letters):,} characters]"

    @property
    def _tokenizer_argument(self) -> str:
        name = self.subwords.argument(self.tokenizer) if self.subwords else self.tokenizer
        return name + _FIRST_REVISION * (self._has_revisions and self.revision == 1)
