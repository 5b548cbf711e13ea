"""Commands that use a model as a compressor."""

from typing import Any

import click

from smoothgram.cli import options
from smoothgram.cli.options import load_model, show


@click.command()
@options.model
@click.argument("text")
@click.option("-o", "--output", required=True, metavar="FILE", help="The file to write.")
@options.loading
@options.as_json
@options.running
def compress(model: str, text: str, output: str, as_json: bool, **rest: Any) -> None:
    """Compress a file losslessly under a model.

    TEXT may hold any bytes. Restoring it takes the same model.
    """
    from smoothgram.runtime.files import open_raw_input, open_raw_output
    from smoothgram.tasks.compression.container import compress_stream

    options.check_one_result(output, as_json, "the compressed file")
    options.check_output(output, model, text)
    with open_raw_input(text) as source, open_raw_output(output) as stream:
        sizes = compress_stream(load_model(model, rest), source, stream)
    if not options.is_standard_output(output):
        show(sizes, as_json)


@click.command()
@options.model
@click.argument("file")
@click.option("-o", "--output", required=True, metavar="TEXT", help="The file to write.")
@options.loading
@options.running
def decompress(model: str, file: str, output: str, **rest: Any) -> None:
    """Restore a file that `compress` wrote under this model."""
    from smoothgram.runtime.files import display_name, open_raw_input, open_raw_output
    from smoothgram.tasks.compression.container import decompress_stream

    options.check_output(output, model, file)
    with open_raw_input(file) as source, open_raw_output(output) as stream:
        decompress_stream(load_model(model, rest), source, stream, display_name(file))


COMMANDS = [compress, decompress]
