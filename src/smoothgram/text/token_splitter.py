"""Turn the words and contexts of single queries into a model's tokens."""

from collections.abc import Sequence
from functools import lru_cache

from smoothgram.runtime.errors import SmoothgramError, quoted
from smoothgram.text import tokenizers
from smoothgram.text.recipe import Recipe
from smoothgram.text.vocabulary import Vocabulary


class TokenSplitter:
    """Reads what a caller gives as single tokens, which may be raw text such as ` dog`."""

    def __init__(self, recipe: Recipe, vocabulary: Vocabulary) -> None:
        self._recipe, self._vocabulary = recipe, vocabulary
        self._tokens = lru_cache(maxsize=1 << 16)(self._split)

    def context(self, items: Sequence[str]) -> list[str]:
        return [token for item in items for token in self._tokens(item)]

    def ngram(self, word: str, context: Sequence[str]) -> list[str]:
        """The context's tokens, and then `word`, which must be one token."""
        tokens = self._tokens(word)
        if len(tokens) != 1:
            raise SmoothgramError(
                f"{quoted(word)} is not one token: under {self._recipe.as_options()} it is "
                f"{quoted(' '.join(tokens))}; ask for each token in turn, or use score_tokens"
            )
        return [*self.context(context), *tokens]

    def _split(self, item: str) -> list[str]:
        if not isinstance(item, str):
            raise TypeError("a word and its context must be valid strings")
        recipe, token = self._recipe, self._recipe.normalise(item)
        if self._is_token(token):
            return [token]
        if recipe.tokenizer == "chars" and item.isspace():
            return [tokenizers.WORD_GAP]
        spaced = recipe.sentence_spacer(self._vocabulary.unknown)(item)
        return [*map(bytes.decode, spaced.encode().split())]

    def _is_token(self, token: str) -> bool:
        if token in (*tokenizers.MARKERS, "<unk>", self._vocabulary.unknown):
            return True
        if self._vocabulary.ids([token])[0]:
            return True
        if not (subwords := self._recipe.subwords):
            return False
        if not subwords.data:  # only a model's own pieces can be told from text
            return " " not in token
        return token in subwords.engine(self._recipe.tokenizer).ids
