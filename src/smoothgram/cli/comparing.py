"""Commands that rank models, by cross-entropy or by word error rate."""

from typing import Any

import click

import smoothgram
from smoothgram.cli import options
from smoothgram.cli.options import given, paths, show


@click.command()
@click.argument("models", nargs=-1, metavar="[MODEL...]")
@click.option("--test", required=True, multiple=True, metavar="TEXT", help="The text to judge on.")
@click.option("--train", multiple=True, metavar="TEXT", help="Train a grid of models on this.")
@click.option("--smoothing", metavar="A,B,C", help="The grid's methods.  [default: six classics]")
@click.option("-n", "--order", metavar="2,3", help="The grid's orders.  [default: 2,3]")
@options.valid
@options.prune
@click.option("--html", metavar="FILE", help="Also write a page with charts.")
@options.oov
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
    """Rank saved models, or a grid of methods and orders."""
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
@click.option("--test", required=True, metavar="NBEST", help="JSON Lines of n-best lists.")
@click.option("--dev", metavar="NBEST", help="Lists to tune alpha and beta on.")
@click.option("--alpha", type=float, help="The model's weight.  [default: tuned, or 0.5]")
@click.option("--beta", type=float, help="The bonus for each word.  [default: tuned, or 0]")
@click.option("-o", "--output", metavar="FILE", help="Write the chosen text, a line each.")
@options.loading
@options.encoding
@options.as_json
@options.running
def rescore(models: list[str], output: str | None, as_json: bool, **rest: Any) -> None:
    """Rerank a recogniser's hypotheses: word error rate before and after."""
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
