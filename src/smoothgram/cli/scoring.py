"""Commands that use one model."""

import sys
from typing import Any

import click

from smoothgram.cli import options
from smoothgram.cli.options import given, load_model, paths, show


@click.command("eval")
@options.model
@options.texts()
@options.loading
@options.field
@options.encoding
@options.oov
@options.as_json
@options.running
def evaluate(model: str, texts: list[str], as_json: bool, **rest: Any) -> None:
    """Cross-entropy and perplexity of a corpus."""
    result = load_model(model, rest).evaluate(
        paths(texts), **given(rest, "field", "encoding", "oov", "threads")
    )
    show(result, as_json)


@click.command()
@options.model
@options.texts()
@click.option("--tokens", is_flag=True, help="JSON Lines, with the score of each token.")
@options.loading
@options.field
@options.encoding
@options.oov
@click.option("--json", "as_json", is_flag=True, help="JSON Lines, with each document's score.")
@options.running
def score(model: str, texts: list[str], tokens: bool, as_json: bool, **rest: Any) -> None:
    """One log10 probability for each document: a line of text, or a record."""
    from smoothgram.cli import terminal
    from smoothgram.evaluation.score_lines import format_scores

    options.check_output("-", model, *texts)
    loaded = load_model(model, rest)
    terminal.results_are_streaming()
    style = "tokens" if tokens else "json" if as_json else "plain"
    for text in format_scores(
        loaded.scorer, paths(texts), style, **given(rest, "field", "encoding", "oov", "threads")
    ):
        sys.stdout.buffer.write(text)


@click.command()
@options.model
@options.unknown
@options.as_json
@options.running
def info(model: str, as_json: bool, **rest: Any) -> None:
    """A model's order, sizes, recipe and smoothing."""
    show(load_model(model, rest).info(), as_json)


@click.command()
@options.model
@options.unknown
@options.as_json
@options.running
def check(model: str, as_json: bool, **rest: Any) -> None:
    """Find a model's faults, and which decoders would refuse it."""
    findings = load_model(model, rest).check(**given(rest, "threads"))
    show(findings, as_json)
    if not findings.ok:
        sys.stdout.flush()
        sys.exit(1)


@click.command()
@options.model
@click.argument("context", nargs=-1)
@click.option(
    "-k",
    "--top-k",
    "--top",
    "k",
    type=int,
    metavar="K",
    help="How many.  [default: 10, or all with --json]",
)
@click.option("--all", "whole", is_flag=True, help="The whole distribution.")
@click.option("--mid-sentence", is_flag=True, help="CONTEXT is tokens, and starts no sentence.")
@options.loading
@options.as_json
@options.running
def predict(
    model: str,
    context: list[str],
    k: int | None,
    whole: bool,
    mid_sentence: bool,
    as_json: bool,
    **rest: Any,
) -> None:
    """The likeliest words after CONTEXT, the start of a sentence."""
    text = " ".join(context)
    if k is None and not (whole or as_json):
        k = 10
    show(load_model(model, rest).predict(text.split() if mid_sentence else text, k), as_json)


@click.command()
@options.model
@click.option("--prompt", default="", help="The text to go on from.")
@click.option(
    "-n",
    "--sentences",
    default=1,
    type=click.IntRange(0),
    metavar="N",
    help="How many.  [default: 1]",
)
@click.option("--seed", type=click.IntRange(0), metavar="N", help="The same seed, the same text.")
@click.option("--max-words", type=int, metavar="N", help="For each sentence.  [default: 100]")
@click.option("--temperature", type=float, help="0 takes the likeliest word.  [default: 1]")
@click.option("-k", "--top-k", type=int, metavar="K", help="Draw among the K likeliest words.")
@options.loading
@options.running
def generate(model: str, prompt: str, sentences: int, seed: int | None, **rest: Any) -> None:
    """Draw sentences from a model."""
    import numpy as np

    from smoothgram.runtime.errors import printable

    loaded, random = load_model(model, rest), np.random.default_rng(seed)
    settings = given(rest, "max_words", "temperature", "top_k")
    for _ in range(sentences):
        print(printable(loaded.generate(prompt, seed=random, **settings)))


COMMANDS = [evaluate, score, predict, generate, info, check]
