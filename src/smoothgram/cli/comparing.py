"""Commands that rank models, by cross-entropy or by word error rate."""

from typing import Any

import click

import smoothgram
from smoothgram.cli import options
from smoothgram.cli.options import given, paths, show


@click.command()
@click.argument("models", nargs=-1, metavar="[MODEL...]")
@click.option(
    "--test", required=True, multiple=True, metavar="TEXT", help="The text to evaluate on."
)
@click.option(
    "--train",
    multiple=True,
    metavar="TEXT",
    help="Train a model on this text for each method and order.",
)
@click.option(
    "--smoothing", metavar="A,B,C", help="The methods for --train.  [default: six classic ones]"
)
@click.option("-n", "--order", metavar="2,3", help="The orders for --train.  [default: 2,3]")
@options.valid
@options.prune
@click.option("--html", metavar="FILE", help="Also write a web page with charts.")
@options.oov
@options.cache
@options.reading
@options.vocabulary
@options.as_json
@options.running
def compare(
    models: list[str],
    test: list[str],
    train: list[str],
    html: str | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Rank models by cross-entropy on a test text.

    Name saved models, or pass --train to compare smoothing methods and orders.
    """
    options.check_one_result(html, as_json, "the page")
    if html:
        from smoothgram.tasks.compare.page import check_installed

        check_installed()
        options.check_output(html, *models, *test, *train, rest["valid"], rest["vocab"])
    result = smoothgram.compare(
        models,
        test=paths(test),
        train=paths(train) or None,
        learning_curves=bool(html),
        **given(rest),
    )
    if html:
        result.save_html(html)
    if not options.is_standard_output(html):
        show(result, as_json)


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@click.option(
    "--test", required=True, metavar="NBEST", help="The n-best lists to rescore, as JSON Lines."
)
@click.option("--dev", metavar="NBEST", help="N-best lists to tune alpha and beta on.")
@click.option("--alpha", type=float, help="The language model's weight.  [default: tuned, or 0.5]")
@click.option("--beta", type=float, help="The bonus for each word.  [default: tuned, or 0]")
@click.option(
    "-o", "--output", metavar="FILE", help="Write the best hypothesis of each list, one a line."
)
@options.cache
@options.loading
@options.encoding
@options.as_json
@options.running
def rescore(models: list[str], output: str | None, as_json: bool, **rest: Any) -> None:
    """Rerank n-best lists, and report the word error rate."""
    from smoothgram.runtime.messages import notice

    options.check_one_result(output, as_json, "the chosen text")
    if output:
        options.check_output(output, *models, rest["test"], rest["dev"])
    result = smoothgram.rescore(models, **given(rest))
    if output:
        result.save_text(output)
        if len(models) > 1:
            reason = "did best on --dev" if rest["dev"] else "was named first"
            notice(f"wrote the choices of {result.chosen.name}, which {reason}")
    if not options.is_standard_output(output):
        show(result, as_json)


COMMANDS = [compare, rescore]
