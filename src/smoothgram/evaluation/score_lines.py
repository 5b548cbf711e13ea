"""The output of `score`: a line for each line of text."""

import json
import math
from collections.abc import Iterator

from smoothgram.backoff.scorer import Scored, Scorer
from smoothgram.evaluation.entropy import some_oovs
from smoothgram.evaluation.tokens import TokenScore, token_scores
from smoothgram.runtime.threads import thread_count
from smoothgram.text import hints
from smoothgram.text.framing import Framing
from smoothgram.text.sources import Corpus, read_blocks


def format_scores(
    scorer: Scorer, corpus: Corpus, style: str, encoding: str = "utf-8", threads: int | None = None
) -> Iterator[bytes]:
    """`style` is "plain", "json" or "tokens"."""
    work = {"plain": _plain, "json": _json, "tokens": _tokens}[style]
    framing = Framing.of_each_line(scorer.recipe.boundaries)
    blocks = read_blocks(corpus, encoding, "Scoring")
    explained = scorer.recipe.tokenizer != "whitespace"
    for text, lines in scorer.map(
        lambda scored: (scored.text, work(scored).encode()), blocks, framing, thread_count(threads)
    ):
        if not explained and (oovs := some_oovs(text)):
            hints.about_oovs(oovs, scorer.table.vocabulary)
            explained = True
        yield lines


def _plain(scored: Scored) -> str:
    log10s = scored.line_log10s().tolist()
    return "%.6f\n" * len(log10s) % tuple(log10s)


def _number(value: float) -> str:
    return f"{value:.6f}" if math.isfinite(value) else "null"


def _json(scored: Scored) -> str:
    totals = scored.line_log10s().tolist()
    return "".join(f'{{"log10_probability": {_number(total)}}}\n' for total in totals)


def _tokens(scored: Scored) -> str:
    return "".join(
        f'{{"log10_probability": {_number(total)}, "tokens": [{", ".join(map(_token, line))}]}}\n'
        for total, line in zip(scored.line_log10s().tolist(), token_scores(scored), strict=True)
    )


def _token(score: TokenScore) -> str:
    return (
        f'{{"token": {json.dumps(score.token)}, '
        f'"log10_probability": {_number(score.log10_probability)}, "bits": {_number(score.bits)}, '
        f'"ngram_length": {score.ngram_length}, "oov": {"true" if score.oov else "false"}}}'
    )
