"""Commands that show how smoothing works."""

from typing import Any

import click

import smoothgram
from smoothgram.cli import options
from smoothgram.cli.options import given, paths, show


@click.command()
@click.argument("text", required=False)
@click.option("--sentence", help="The sentence to explain.")
@options.field
@options.encoding
@options.as_json
@options.running
def demo(text: str | None, as_json: bool, **rest: Any) -> None:
    """Train a few models, compare them and explain a sentence.

    Without TEXT, it uses a built-in text.
    """
    show(smoothgram.demo(text, **given(rest)), as_json)


@click.command("good-turing")
@options.texts()
@click.option("-n", "--order", type=int, help="The n-gram length.  [default: 1]")
@click.option("--rows", type=int, metavar="C", help="The highest count shown.  [default: 10]")
@click.option(
    "--k",
    type=float,
    help="Simple Good-Turing switches to the fitted line within this many standard deviations.  "
    "[default: 1.96]",
)
@click.option("--plot", metavar="FILE", help="Draw N_c against c, as .png, .svg or .pdf.")
@options.reading
@options.vocabulary
@options.as_json
@options.running
def good_turing(texts: list[str], plot: str | None, as_json: bool, **rest: Any) -> None:
    """Show counts of counts and their Good-Turing estimates."""
    if plot:
        from smoothgram.tasks.charts import check_plot_name

        check_plot_name(plot)
        options.check_output(plot, *texts)
    table = smoothgram.good_turing(paths(texts), **given(rest))
    if plot:
        table.plot(plot)
    show(table, as_json)


@click.command()
@options.texts()
@click.option("--words", required=True, help='The rows and columns, as in "i want to eat".')
@click.option("--smoothing", metavar="METHOD", help="As in `train`.  [default: laplace]")
@click.option("-n", "--order", type=int, help="The n-gram length.  [default: 2]")
@options.reading
@options.vocabulary
@options.as_json
@options.running
def counts(texts: list[str], as_json: bool, **rest: Any) -> None:
    """Show counts and probabilities for a few words, before and after smoothing.

    To write every n-gram's count to a file, use `count`.
    """
    show(smoothgram.count_tables(paths(texts), **given(rest)), as_json)


COMMANDS = [demo, counts, good_turing]
