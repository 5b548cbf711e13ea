"""Commands that score text with a model."""

import sys
from typing import Any

import click

from smoothgram.cli import options
from smoothgram.cli.options import given, load_model, paths, show


@click.command("eval")
@options.model
@options.texts()
@options.cache
@options.loading
@options.field
@options.encoding
@options.oov
@options.as_json
@options.running
def evaluate(model: str, texts: list[str], as_json: bool, **rest: Any) -> None:
    """Measure cross-entropy and perplexity on a corpus."""
    result = load_model(model, rest).evaluate(
        paths(texts), **given(rest, "field", "encoding", "oov", "threads")
    )
    show(result, as_json)


@click.command()
@options.model
@options.texts()
@click.option("--tokens", is_flag=True, help="Print JSON Lines, with the score of each token.")
@options.cache
@options.loading
@options.field
@options.encoding
@options.oov
@click.option(
    "--json", "as_json", is_flag=True, help="Print JSON Lines, with each document's score."
)
@options.running
def score(model: str, texts: list[str], tokens: bool, as_json: bool, **rest: Any) -> None:
    """Print the log10 probability of each line or record."""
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
@click.argument("sentence", nargs=-1, required=True)
@options.cache
@options.loading
@options.oov
@options.as_json
@options.running
def explain(model: str, sentence: list[str], as_json: bool, **rest: Any) -> None:
    """Show how each word of a sentence gets its probability."""
    show(load_model(model, rest).explain(" ".join(sentence), oov=rest["oov"]), as_json)


COMMANDS = [evaluate, score, explain]
