"""The `filter` command."""

from pathlib import Path
from typing import Any

import click

import smoothgram
from smoothgram.cli import options
from smoothgram.cli.options import given, show

_FILE_SUFFIXES = {".csv", ".jsonl", ".parquet", ".tsv", ".txt"}


@click.command("filter")
@options.model
@click.argument("documents", nargs=-1, required=True, metavar="DOCS...")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FOLDER",
    help="Gets one file for each input. - is standard output.",
)
@options.field
@click.option(
    "--keep",
    metavar="0.05:0.4",
    help="Keep documents between these quantiles of perplexity, over all files.",
)
@click.option(
    "--min-perplexity", type=float, metavar="P", help="Drop documents of lower perplexity."
)
@click.option(
    "--max-perplexity", type=float, metavar="P", help="Drop documents of higher perplexity."
)
@click.option(
    "--against",
    metavar="MODEL",
    help="Rank by the difference in cross-entropy from this model (Moore-Lewis).",
)
@options.oov
@click.option(
    "--cache",
    is_flag=True,
    default=None,
    help="Adapt to each document while reading it. Repetitive documents then score better.",
)
@options.cluster
@options.loading
@options.encoding
@options.as_json
@options.running
def filter_documents(
    model: str, documents: list[str], output: str, as_json: bool, **rest: Any
) -> None:
    """Score documents, and keep those in a range of perplexity.

    DOCS are JSON Lines, Parquet, CSV, TSV or plain text files (a document a line), folders of them,
    or - for standard input.
    """
    from smoothgram.cli import terminal
    from smoothgram.runtime.files import is_standard_output
    from smoothgram.runtime.messages import notice

    options.check_one_result(output, as_json, "the documents")
    if _FILE_SUFFIXES.intersection(Path(output).suffixes) and not Path(output).is_dir():
        raise click.UsageError(f"-o takes a folder, and {output} looks like the name of a file.")
    if is_standard_output(output):
        terminal.results_are_streaming()
    result = smoothgram.filter(model, documents, output, **given(rest))
    if is_standard_output(output):
        notice(f"kept {result.kept:,} of {result.documents:,} documents")
    else:
        show(result, as_json)


COMMANDS = [filter_documents]
