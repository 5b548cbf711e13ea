"""Commands that write a model."""

from typing import Any

import click

import smoothgram
from smoothgram.cli import options
from smoothgram.cli.options import given, paths


def check_model_output(output: str, format: str | None, *inputs: str | None) -> None:
    from smoothgram.formats.model_files import format_for
    from smoothgram.runtime.files import check_output

    format_for(output, format)
    check_output(output, *filter(None, inputs))


def save(model: Any, output: str, format: str | None, threads: int | None, as_json: bool) -> None:
    from smoothgram.cli import terminal
    from smoothgram.runtime.messages import notice

    if as_json and output == "-":
        raise click.UsageError("--json and the model cannot both go to standard output.")
    model.save(output, format, threads=threads)
    if as_json:
        terminal.show(model.info(), as_json)
    elif output != "-":
        notice(f"wrote {output}: order {model.order}, {sum(model.ngrams):,} n-grams")


@click.command()
@options.texts()
@options.model_output
@options.order(5)
@click.option("--smoothing", metavar="METHOD", help="[default: kneser-ney]")
@click.option("--prune", metavar="0,0,1", help="Drop n-grams seen at most this often, by order.")
@options.reading
@options.vocabulary
@options.as_json
@options.running
def train(texts: list[str], output: str, format: str | None, as_json: bool, **rest: Any) -> None:
    """Count text and smooth the counts into a model."""
    check_model_output(output, format, *texts, rest["vocab"])
    save(smoothgram.train(paths(texts), **given(rest)), output, format, rest["threads"], as_json)


@click.command()
@options.model
@options.model_output
@options.loading
@click.option("--encoding", metavar="NAME", help="Of an ARPA file.  [default: utf-8]")
@options.as_json
@options.running
def convert(model: str, output: str, format: str | None, as_json: bool, **rest: Any) -> None:
    """Write a model in another format."""
    check_model_output(output, format)
    loaded = smoothgram.load(model, verify=True, **given(rest))
    save(loaded, output, format, rest["threads"], as_json)


COMMANDS = [train, convert]
