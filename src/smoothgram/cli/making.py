"""Commands that write a model."""

from typing import Any

import click

import smoothgram
from smoothgram.cli import options
from smoothgram.cli.options import given, paths


def check_model_output(output: str, format: str | None, *inputs: str | None) -> None:
    from smoothgram.formats.model_files import format_for

    format_for(output, format)
    options.check_output(output, *inputs)


def save(model: Any, output: str, format: str | None, threads: int | None, as_json: bool) -> None:
    from smoothgram.runtime.messages import notice

    if as_json and output == "-":
        raise click.UsageError("--json and the model cannot both go to standard output.")
    model.save(output, format, threads=threads)
    if as_json:
        options.show(model.info(), as_json)
    elif output != "-":
        notice(f"wrote {output}: order {model.order}, {sum(model.ngrams):,} n-grams")


@click.command()
@options.texts()
@options.model_output
@options.order(5)
@click.option(
    "--smoothing",
    metavar="METHOD",
    help="mle, laplace, lidstone, single-unk, good-turing, katz, witten-bell, absolute, "
    "jelinek-mercer, kneser-ney (the default), stupid-backoff or learned. Parameters follow a "
    "colon, as in lidstone:alpha=0.01.",
)
@options.valid
@options.prune
@options.reading
@options.vocabulary
@options.as_json
@options.running
def train(texts: list[str], output: str, format: str | None, as_json: bool, **rest: Any) -> None:
    """Count text and smooth the counts into a model."""
    check_model_output(output, format, *texts, rest["vocab"], rest["valid"])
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
