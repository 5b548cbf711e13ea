"""KenLM's `query`: the same output, from our scorer."""

from collections.abc import Iterable
from typing import IO, NamedTuple

import numpy as np

from smoothgram.backoff.walk import walk
from smoothgram.compat.kenlm.calls import finite, pad_literally
from smoothgram.compat.kenlm.module import scoring_of
from smoothgram.evaluation.entropy import perplexity_of
from smoothgram.formats.decimals import MAX_NUMBER_BYTES, write_integer
from smoothgram.formats.stored import StoredModel
from smoothgram.jit.kernel import inline, kernel
from smoothgram.runtime.arrays import Array, signed, single
from smoothgram.runtime.threads import ordered_map
from smoothgram.text import word_index
from smoothgram.text.padding import WORD_BITS
from smoothgram.text.sources import Block, checked
from smoothgram.text.splitting import KEEP_NUL, Spans, count_lines, split
from smoothgram.text.word_index import LINE_END, UNKNOWN

_END, _TOTAL, _OOV = (np.frombuffer(text, np.uint8) for text in (b"</s>", b"Total: ", b" OOV: "))
_EQUALS, _SPACE, _TAB, _LF, _MINUS, _POINT, _ZERO, _EXPONENT = b"= \t\n-.0e"
_LOG10, _OOV_LOG10, _OOVS, _TOKENS = range(4)  # the entries of `sums`


class Wanted(NamedTuple):
    markers: bool
    words: bool
    sentences: bool
    summary: bool


class _Scored(NamedTuple):
    spans: Spans  # the words, and each LF
    ids: Array  # uint32, for each span
    tokens: Array  # uint32: the words, and any markers around each line
    log10s: Array  # float32, for each token
    lengths: Array  # uint8, for each token: of the n-gram that matched


def query(
    stored: StoredModel, blocks: Iterable[Block], wanted: Wanted, out: IO[bytes], threads: int
) -> None:
    scoring, vocabulary = scoring_of(stored), stored.table.vocabulary
    kenlm_ids = getattr(scoring.layout, "kenlm_ids", np.zeros(0, np.uint32))

    def work(block: Block) -> tuple[Array, Array]:
        data = block.data
        if stored.format == "sgram":
            data = stored.recipe.apply(checked(block)[0], vocabulary.unknown)
        spans = split(data, KEEP_NUL)
        ids, lines = word_index.look_up(scoring.words, spans), count_lines(data)
        tokens = np.empty(len(ids) + lines + 1, np.uint32)
        tokens = tokens[: _pad_lines(ids, wanted.markers, scoring.lacking, tokens)]
        log10s, lengths = np.empty(len(tokens), np.float32), np.empty(len(tokens), np.uint8)
        walk(scoring.layout, scoring.fallback, tokens, log10s, lengths)
        scored = _Scored(spans, ids, tokens, log10s, lengths)
        size = 3 * MAX_NUMBER_BYTES * lines  # room for "Total: ... OOV: ..."
        if wanted.words:
            size += len(data) + 2 * MAX_NUMBER_BYTES * len(ids)
        text, sums = np.empty(size, np.uint8), np.zeros(4)
        return text[: _report(scored, kenlm_ids, wanted, sums, text)], sums

    totals = np.zeros(4)
    for text, sums in ordered_map(work, blocks, threads):
        totals += sums
        out.write(text.data)
        out.flush()
    if wanted.summary:
        log10, oov_log10, oovs, tokens = totals.tolist()
        out.write(
            f"Perplexity including OOVs:\t{perplexity_of(log10, tokens)!r}\n"
            f"Perplexity excluding OOVs:\t{perplexity_of(log10 - oov_log10, tokens - oovs)!r}\n"
            f"OOVs:\t{oovs:.0f}\nTokens:\t{tokens:.0f}\n".encode()
        )


@kernel
def _pad_lines(ids: Array, markers: bool, lacking: int, tokens: Array) -> int:
    """Fill `tokens` from lines of `ids`, each ending in LINE_END, and return their number."""
    count = start = 0
    for at in range(len(ids)):
        if ids[at] == LINE_END:
            words = ids[start:at]
            count += pad_literally(words, markers > 0, markers > 0, lacking, tokens[count:])
            start = at + 1
    return count


@inline
def _write(text: Array, out: Array, at: int) -> int:
    for offset in range(len(text)):
        out[at + offset] = text[offset]
    return at + len(text)


@kernel
def _write_float(value: float, out: Array, at: int) -> int:
    """The fewest digits that read back as this float32, with an exponent below 1e-6."""
    size = np.fmin(abs(np.float64(value)), 1e15)
    decimals, scale = 0, 1.0
    while size < 1e7 and np.float32(np.rint(size * scale) / scale) != size:
        decimals, scale = decimals + 1, scale * 10
    digits, exponent = signed(np.rint(size * scale)), 0
    out[at] = _MINUS
    at += value < 0
    length = write_integer(digits, out, at) - at
    if decimals - length >= 6:
        decimals, exponent = length - 1, decimals - length + 1
    end = at + max(length, decimals + 1) + (decimals > 0)
    for place in range(end - 1, at - 1, -1):
        if decimals and place == end - 1 - decimals:
            out[place] = _POINT
        else:
            out[place], digits = _ZERO + digits % 10, digits // 10
    if not exponent:
        return end
    out[end], out[end + 1] = _EXPONENT, _MINUS
    return write_integer(exponent, out, end + 2)


@inline
def _write_word(word: int, length: int, log10: float, out: Array, at: int) -> int:
    out[at] = _EQUALS
    at = write_integer(word, out, at + 1)
    out[at] = _SPACE
    at = write_integer(length, out, at + 1)
    out[at] = _SPACE
    at = _write_float(log10, out, at + 1)
    out[at] = _TAB
    return at + 1


@kernel
def _report(scored: _Scored, kenlm_ids: Array, wanted: Wanted, sums: Array, out: Array) -> int:
    """Write the lines into `out`, add to `sums`, and return the length written.

    `kenlm_ids` has KenLM's id for each of ours, or is empty. A line's LF stands for its </s>.
    """
    spans, token, at = scored.spans, signed(wanted.markers), 0
    total, oovs = single(0), 0
    for span in range(len(scored.ids)):
        ends_line = scored.ids[span] == LINE_END
        if wanted.markers or not ends_line:
            word = signed(scored.tokens[token]) & WORD_BITS
            log10 = finite(scored.log10s[token], word)
            total += log10
            sums[_TOKENS] += 1
            if word == UNKNOWN and not ends_line:
                oovs += 1
                sums[_OOV_LOG10] += log10
            if wanted.words:
                if ends_line:
                    at = _write(_END, out, at)
                else:
                    at = _write(spans.text[spans.starts[span] : spans.ends[span]], out, at)
                shown = signed(kenlm_ids[word]) if word < len(kenlm_ids) else word
                at = _write_word(shown, signed(scored.lengths[token]), log10, out, at)
            token += 1
        if ends_line:
            if wanted.sentences:
                at = _write_float(total, out, _write(_TOTAL, out, at))
                at = write_integer(oovs, out, _write(_OOV, out, at)) + 1
                out[at - 1] = _LF
            sums[_LOG10] += total
            sums[_OOVS] += oovs
            total, oovs, token = single(0), 0, token + wanted.markers
    return at
