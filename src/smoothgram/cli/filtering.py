"""The `filter` command."""

from pathlib import Path
from typing import Any

import click

import smoothgram
from smoothgram.cli import options
from smoothgram.cli.options import given, show


@click.command("filter")
@options.model
@click.argument("documents", nargs=-1, required=True, metavar="DOCS...")
@click.option(
    "-o", "--output", required=True, metavar="FOLDER", help="Gets a file for each input; or -."
)
@options.field
@click.option("--keep", metavar="0.05:0.4", help="Keep between these quantiles of all the files.")
@click.option("--min-perplexity", type=float, metavar="P", help="Drop documents below this.")
@click.option("--max-perplexity", type=float, metavar="P", help="Drop documents above this.")
@click.option("--against", metavar="MODEL", help="Rank by cross-entropy less this model's.")
@options.oov
@options.cluster
@options.loading
@options.encoding
@options.as_json
@options.running
def filter_documents(
    model: str, documents: list[str], output: str, as_json: bool, **rest: Any
) -> None:
    """Add perplexities to documents, and keep a band of them.

    DOCS are JSON Lines, Parquet, CSV, TSV or plain text files (a document a line), folders of them,
    or - for standard input.
    """
    from smoothgram.cli import terminal
    from smoothgram.runtime.files import is_standard_output
    from smoothgram.runtime.messages import notice

    options.check_one_result(output, as_json, "the documents")
    if {".csv", ".jsonl", ".parquet", ".tsv", ".txt"} & {*Path(output).suffixes} and not Path(
        output
    ).is_dir():
        raise click.UsageError(f"-o takes a folder, and {output} looks like the name of a file.")
    if is_standard_output(output):
        terminal.results_are_streaming()
    result = smoothgram.filter(model, documents, output, **given(rest))
    if is_standard_output(output):
        notice(f"kept {result.kept:,} of {result.documents:,} documents")
    else:
        show(result, as_json)


COMMANDS = [filter_documents]
