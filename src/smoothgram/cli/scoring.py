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
@options.encoding
@options.as_json
@options.running
def evaluate(model: str, texts: list[str], as_json: bool, **rest: Any) -> None:
    """Cross-entropy and perplexity of a corpus."""

    result = load_model(model, rest).evaluate(paths(texts), **given(rest, "encoding", "threads"))
    show(result, as_json)


@click.command()
@options.model
@options.texts()
@click.option("--tokens", is_flag=True, help="JSON Lines, with the score of each token.")
@options.loading
@options.encoding
@click.option("--json", "as_json", is_flag=True, help="JSON Lines, with each line's score.")
@options.running
def score(model: str, texts: list[str], tokens: bool, as_json: bool, **rest: Any) -> None:
    """One log10 probability for each line of text."""
    from smoothgram.cli import terminal
    from smoothgram.evaluation.score_lines import format_scores

    loaded = load_model(model, rest)
    terminal.results_are_streaming()
    style = "tokens" if tokens else "json" if as_json else "plain"
    for text in format_scores(
        loaded.scorer, paths(texts), style, **given(rest, "encoding", "threads")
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


COMMANDS = [evaluate, score, info]
