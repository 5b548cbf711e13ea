"""Tell which of a sentence's tokens belong to which of its words, under any tokenizer.

Normalisers change the text, so offsets cannot say. Instead each distinct word is tokenized alone,
and a sentence is usually its words' tokens end to end. Where it is not, as when one piece spans a
space, the words before a gap get the tokens that they keep when the sentence is cut off there.
"""

from collections.abc import Iterable
from itertools import chain, pairwise, takewhile
from operator import eq

import numpy as np

from smoothgram.evaluation.surprisal.words import Words
from smoothgram.lm.scorer import Scorer
from smoothgram.runtime.arrays import Array
from smoothgram.text.sources import Block
from smoothgram.text.tokenizers import WORD_GAP

Tokens = list[bytes]

_EARLIER_WORD = b"a"  # before a word that is tokenized alone, so that its space counts as usual


def aligned(words: Words, scorer: Scorer) -> tuple[list[Tokens], Array]:
    """Each sentence's tokens, and how many tokens each word has. Sentence markers are no word's."""
    text, starts, ends = words.text, words.starts, words.ends
    bounds = [*pairwise(words.sentence_bounds)]
    sentences = _tokenized(scorer, (text[starts[first] : ends[end - 1]] for first, end in bounds))
    alone = _tokens_alone(words, scorer)
    counts: list[int] = []

    def share(first: int, end: int, sentence: Tokens, start: int, low: int, high: int) -> None:
        """Words `first` to `end` share `sentence[low:high]`. The sentence is `text[start:]`."""
        if [*chain.from_iterable(alone[first:end])] == sentence[low:high]:
            counts.extend(map(len, alone[first:end]))
        elif end - first == 1:
            counts.append(high - low)
        else:
            middle = (first + end) // 2
            (cut_off,) = _tokenized(scorer, [text[start : ends[middle - 1]]])
            kept = sum(takewhile(bool, map(eq, _unmarked(cut_off), sentence)))
            kept = min(max(kept, low), high)
            share(first, middle, sentence, start, low, kept)
            share(middle, end, sentence, start, kept, high)

    for (first, end), tokens in zip(bounds, sentences, strict=True):
        tokens = _unmarked(tokens)
        share(first, end, tokens, starts[first], 0, len(tokens))
        if scorer.recipe.tokenizer == "chars":
            counts[first:] = _with_gaps_last(tokens, counts[first:])
    return sentences, np.array(counts, np.int64)


def _tokens_alone(words: Words, scorer: Scorer) -> list[Tokens]:
    """Of each word, with the white space before it unless it starts a sentence."""
    text, firsts = words.text, words.sentence_bounds[:-1]
    pieces = [text[start:end] for start, end in pairwise([0, *words.ends])]
    for first in firsts:
        pieces[first] = text[words.starts[first] : words.ends[first]]
    distinct = {piece: _EARLIER_WORD * (piece[:1] in b" \t\v\f\r\0") for piece in {*pieces}}
    earlier, *found = _tokenized(scorer, [_EARLIER_WORD, *(a + b for b, a in distinct.items())])
    known = {
        piece: tokens[len(earlier) * bool(before) :]
        for (piece, before), tokens in zip(distinct.items(), found, strict=True)
    }
    return [known[piece] for piece in pieces]


def _tokenized(scorer: Scorer, lines: Iterable[bytes]) -> list[Tokens]:
    block = Block(b"\n".join([*lines, b""]), is_checked=True)
    spaced = scorer.recipe.apply(block, scorer.model.vocabulary.unknown)
    return [line.split() for line in spaced.replace(b"\0", b" ").split(b"\n")[:-1]]


def _unmarked(tokens: Tokens) -> Tokens:
    """Without the markers that a writer may have put around it, as `pad_lines` drops them."""
    return tokens[tokens[:1] == [b"<s>"] : len(tokens) - (tokens[-1:] == [b"</s>"])]


def _with_gaps_last(tokens: Tokens, counts: list[int]) -> list[int]:
    """A gap between characters says that a word is over, so it belongs to the word before it."""
    at, gap = 0, WORD_GAP.encode()
    for word, count in enumerate(counts.copy()):
        if word and count and tokens[at] == gap:
            counts[word - 1] += 1
            counts[word] -= 1
        at += count
    return counts
