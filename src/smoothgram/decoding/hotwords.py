"""Hot words and phrases, found in a prefix's text by the automaton of Aho and Corasick (1975).

A phrase earns 1 for each of its words, once it is whole. Until then it has credit in step with the
bytes matched, which keeps it in the beam and is withdrawn if the text turns out otherwise.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from smoothgram.decoding.lexicon import NOWHERE, ROOT, Lexicon, lexicon_of
from smoothgram.decoding.orthography import Orthography
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, unsigned
from smoothgram.runtime.errors import quoted
from smoothgram.runtime.messages import notice
from smoothgram.text.vocabulary import word_spans


class Hotwords(NamedTuple):
    """Phrases have a space at each end, so that they match only whole words. Arrays are by node."""

    phrases: Lexicon
    suffixes: Array  # int32: the longest proper suffix that is a node too
    earnings: Array  # float64: of the phrases that end here
    credits: Array  # float64
    start: int  # the node of an empty text

    @inline
    def after(self, node: int, byte: int) -> int:
        while True:
            child = self.phrases.child(node, byte)
            if child != NOWHERE or node == ROOT:
                return max(child, ROOT)
            node = signed(self.suffixes[unsigned(node)])


@lru_cache(maxsize=8)  # callers often give the same list for each recording
def hotwords_of(phrases: tuple[str, ...], orthography: Orthography) -> Hotwords:
    """Without the phrases that could never be found."""
    spelled, lost = [], []
    for phrase in phrases:
        text = orthography.of_phrase(phrase)
        if not orthography.characters.issuperset(text):
            lost.append(phrase)
        elif text:
            spelled.append(text)
    if lost:
        notice(
            f"ignoring {len(lost):,} of the hot words, such as {quoted(lost[0])}, since the labels "
            "cannot write them"
        )
    return _automaton(spelled)


def _automaton(phrases: list[str]) -> Hotwords:
    """Each phrase has one space between its words."""
    spans = word_spans(f" {phrase} " for phrase in phrases)
    words = np.array([phrase.count(" ") + 1.0 for phrase in phrases])
    trie = lexicon_of(spans, words / (spans.ends - spans.starts - 1), np.arange(len(phrases)))
    nodes = len(trie.entries)
    earnings = np.append(words, 0.0)[trie.entries]
    hotwords = Hotwords(
        trie, np.zeros(nodes, np.int32), earnings, np.zeros(nodes), min(nodes - 1, 1)
    )
    _link(hotwords, np.zeros(nodes, np.int32))
    return hotwords


@kernel
def _link(hotwords: Hotwords, depths: Array) -> None:
    """Fill in the suffixes and credits, and add each suffix's earnings, shorter nodes first."""
    trie, credits = hotwords.phrases, hotwords.credits
    for node in range(1, len(depths)):
        suffix = signed(hotwords.suffixes[node])
        hotwords.earnings[node] += hotwords.earnings[suffix]
        credits[node] = credits[suffix]
        for child in range(trie.first_children[node], trie.first_children[node + 1]):
            hotwords.suffixes[child] = hotwords.after(suffix, signed(trie.last_bytes[child]))
            depths[child] = depths[node] + 1
            credits[node] = max(credits[node], trie.best[child] * depths[node])
