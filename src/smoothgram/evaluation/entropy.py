"""Cross-entropy and perplexity, derived from a few sums over the text."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xxhash

from smoothgram.backoff.encoder import Encoded
from smoothgram.backoff.fallback import FIXED_PENALTY
from smoothgram.backoff.logarithm import BITS_PER_LOG10
from smoothgram.backoff.scorer import Scored, Scorer
from smoothgram.runtime.arrays import Array, unsigned
from smoothgram.runtime.display import Report, Sheet, figure
from smoothgram.runtime.errors import SmoothgramError
from smoothgram.runtime.jit import kernel
from smoothgram.runtime.messages import notice
from smoothgram.text import hints, word_index
from smoothgram.text.framing import (
    BYTES,
    SENTENCE_START,
    TOKENS_END,
    UNKNOWN_BYTES,
    WORD_BITS,
    WORDS,
    Framing,
    frame,
)
from smoothgram.text.sources import Block
from smoothgram.text.splitting import split
from smoothgram.text.vocabulary import spelling
from smoothgram.text.word_index import MISSING, UNKNOWN
from smoothgram.version import __version__

BITS_TO_SPELL_A_BYTE = 8
_OOV_SAMPLE = 200
_LARGEST_EXPONENT = 308  # of a float, in base 10

# The rows of `line_sums`.
KNOWN_LOG10, OOV_LOG10, TOKENS, OOVS, ZEROS, LINE_WORDS, TEXT_BYTES, SPELLED_BYTES = range(8)
_SUMS = SPELLED_BYTES + 1


def perplexity_of(log10_probability: float, tokens: float) -> float:
    if not tokens:
        return math.nan
    exponent = -log10_probability / tokens
    return math.inf if exponent > _LARGEST_EXPONENT else 10.0**exponent


@dataclass(frozen=True)
class Evaluation(Report):
    sentences: int
    words: int
    tokens: int  # what was predicted: the words, and </s> for each sentence
    oovs: int
    zero_probabilities: int
    log10_probability: float
    log10_probability_known: float  # of the tokens that are not OOVs
    bytes: int  # of the text, with one separator after each word
    spelling_bits: int  # what the OOVs pay for their letters, in `bits_per_byte` alone
    hits: tuple[int, ...]  # how many tokens matched an n-gram of length 1, 2, ...
    signature: str
    lines: Array | None = field(default=None, repr=False, compare=False)  # see `line_sums`

    @property
    def bits(self) -> float:
        return 0.0 - self.log10_probability * BITS_PER_LOG10

    @property
    def entropy(self) -> float:
        """Bits per token."""
        return self.bits / self.tokens

    @property
    def perplexity(self) -> float:
        return perplexity_of(self.log10_probability, self.tokens)

    @property
    def perplexity_known(self) -> float:
        return perplexity_of(self.log10_probability_known, self.tokens - self.oovs)

    @property
    def oov_rate(self) -> float:
        return self.oovs / self.words

    @property
    def bits_per_byte(self) -> float:
        """Comparable across vocabularies and tokenizers, since OOVs pay for their spelling."""
        return (self.bits + self.spelling_bits) / self.bytes

    def as_dict(self) -> dict[str, Any]:
        names = (
            "sentences words tokens oovs oov_rate zero_probabilities log10_probability bits "
            "entropy perplexity perplexity_known bytes bits_per_byte hits signature"
        )
        return {name: getattr(self, name) for name in names.split()}

    def parts(self) -> list[Sheet | str]:
        rows = [
            ("perplexity", figure(self.perplexity), "over every token"),
            ("perplexity, known", figure(self.perplexity_known), "without OOVs"),
            ("entropy", figure(self.entropy, 4), "bits per token"),
            ("bits per byte", figure(self.bits_per_byte, 4), "OOVs pay for their spelling"),
            ("bits", figure(self.bits, 4), "in all"),
            ("log10 probability", figure(self.log10_probability, 4), ""),
            ("sentences", f"{self.sentences:,}", ""),
            ("words", f"{self.words:,}", ""),
            ("tokens", f"{self.tokens:,}", "words and sentence ends" * (self.tokens > self.words)),
            ("OOVs", f"{self.oovs:,}", f"{self.oov_rate:.2%} of the words"),
        ]
        if self.zero_probabilities:
            rows.append(("zero probabilities", f"{self.zero_probabilities:,}", "each costs inf"))
        return [Sheet(rows, align="<><"), Sheet([("signature", self.signature)], align="<")]


class _BlockSums(NamedTuple):
    lines: Array
    hits: Array
    text: Encoded


def evaluate(
    scorer: Scorer, blocks: Iterable[Block], threads: int, keep_lines: bool = False
) -> Evaluation:
    """Memory does not grow with the text, unless `keep_lines` asks for each line's sums."""
    framing = Framing.of_corpus(scorer.recipe.boundaries)

    def summarise(scored: Scored) -> _BlockSums:
        hits = np.zeros(scorer.table.order + 1, np.int64)
        lines = line_sums(scored, hits)
        if scorer.recipe.changes_text:
            lines[TEXT_BYTES] = _bytes_as_given(scorer, scored.text, framing)
        return _BlockSums(lines, hits, scored.text)

    totals, hits = np.zeros(_SUMS), np.zeros(scorer.table.order + 1, np.int64)
    sentences, kept, oov_sample = 0, [], list[str]()
    for block in scorer.map(summarise, blocks, framing, threads):
        totals += block.lines.sum(axis=1)
        hits += block.hits
        sentences += int(np.count_nonzero(block.lines[LINE_WORDS]))
        if keep_lines:
            kept.append(block.lines)
        if len(oov_sample) < _OOV_SAMPLE and block.lines[OOVS].any():
            oov_sample += some_oovs(block.text)
    if not sentences:
        raise SmoothgramError("there is no text to evaluate: the input holds no words")
    _explain_oovs(scorer, oov_sample, int(totals[OOVS]))
    return Evaluation(
        sentences,
        words=int(totals[LINE_WORDS]),
        tokens=int(totals[TOKENS]),
        oovs=int(totals[OOVS]),
        zero_probabilities=int(totals[ZEROS]),
        log10_probability=float(totals[KNOWN_LOG10] + totals[OOV_LOG10]),
        log10_probability_known=float(totals[KNOWN_LOG10]),
        bytes=int(totals[TEXT_BYTES]),
        spelling_bits=BITS_TO_SPELL_A_BYTE * int(totals[SPELLED_BYTES]),
        hits=tuple(hits[1:].tolist()),
        signature=signature(scorer),
        lines=np.concatenate(kept, axis=1) if keep_lines else None,
    )


def gives_probabilities(scorer: Scorer) -> bool:
    return scorer.table.fallback.rule != FIXED_PENALTY


def require_probabilities(scorer: Scorer, consequence: str) -> None:
    if not gives_probabilities(scorer):
        raise SmoothgramError(
            f"stupid-backoff's scores are not probabilities, so the model {consequence}; "
            "use `score` or `rescore`, or choose another method"
        )


def signature(scorer: Scorer) -> str:
    """Two perplexities on one text are comparable when their signatures are equal."""
    vocabulary, recipe = scorer.table.vocabulary, scorer.recipe
    after_unknown = vocabulary.spellings[len(vocabulary.unknown.encode()) :]
    tokenizer = recipe.tokenizer
    if recipe.subwords:
        tokenizer += f"-{recipe.subwords.digest[:8]}"
    unknown = "open" if vocabulary.is_open else "closed"
    if vocabulary.padding:
        unknown = f"padded-{vocabulary.padded_size}"
    settings = {
        "tokenizer": tokenizer,
        "case": "lower" if recipe.lowercase else "kept",
        "boundaries": "yes" if recipe.boundaries else "no",
        "vocab": f"{vocabulary.predictable}-{xxhash.xxh3_64_hexdigest(after_unknown.data)[:8]}",
        "unk": unknown,
        "version": __version__,
    }
    return "|".join(f"{name}:{value}" for name, value in settings.items())


def line_sums(scored: Scored, hits: Array) -> Array:
    """Float64, a column for each line and a row for each sum. Adds to `hits` by length."""
    text = scored.text
    sums = np.empty((_SUMS, len(text.lines)))
    _sum_lines(text.tokens, scored.log10s, scored.lengths, text.lines, sums, hits)
    sums[LINE_WORDS:] = text.lines[:, [WORDS, BYTES, UNKNOWN_BYTES]].T
    return sums


def _bytes_as_given(scorer: Scorer, text: Encoded, framing: Framing) -> Array:
    """Each line's size before the recipe changed it, so that all tokenizers divide by the same."""
    spans = split(text.block.data)
    ids = word_index.look_up(scorer.table.vocabulary.index, spans)
    return frame(spans, ids, framing).lines[:, BYTES]


def some_oovs(text: Encoded) -> list[str]:
    places = np.flatnonzero(text.ids == MISSING)[:_OOV_SAMPLE].tolist()
    return [spelling(text.spans, place).decode() for place in places]


def _explain_oovs(scorer: Scorer, sample: list[str], oovs: int) -> None:
    if oovs and not scorer.table.vocabulary.is_open:
        notice(
            f"the model's vocabulary is closed (it has no <unk>), so the OOVs have probability "
            f"zero: {oovs:,}; the known perplexity leaves them out"
        )
    if sample and scorer.recipe.tokenizer == "whitespace":
        hints.about_oovs(sample, scorer.table.vocabulary)


@kernel
def _sum_lines(
    tokens: Array, log10s: Array, lengths: Array, lines: Array, sums: Array, hits: Array
) -> None:
    """The first three are by token, in the text's order, and `lines` are as in `text/framing.py`.

    It fills the rows of `sums` up to ZEROS. The `<s>` that starts a line is not predicted.
    """
    start = 0
    for line in range(len(lines)):
        end = lines[line, TOKENS_END]
        start += start < end and tokens[start] == SENTENCE_START
        known = unknown = 0.0
        oovs = zeros = 0
        for at in range(start, end):
            log10 = log10s[unsigned(at)]
            if tokens[unsigned(at)] & WORD_BITS == UNKNOWN:
                unknown, oovs = unknown + log10, oovs + 1
            else:
                known += log10
                hits[lengths[unsigned(at)]] += log10 > -np.inf
            zeros += log10 == -np.inf
        sums[KNOWN_LOG10, line], sums[OOV_LOG10, line] = known, unknown
        sums[TOKENS, line], sums[OOVS, line], sums[ZEROS, line] = end - start, oovs, zeros
        start = end
