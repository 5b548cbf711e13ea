"""Commands that write a model, or counts."""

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


@click.command(cls=options.TakesCounts)
@options.texts(required=False)
@options.model_output
@options.counts
@click.option(
    "--smoothing",
    metavar="METHOD",
    help="mle, laplace, lidstone, single-unk, good-turing, katz, witten-bell, absolute, "
    "jelinek-mercer, kneser-ney (the default), stupid-backoff or learned. Parameters follow a "
    "colon, as in lidstone:alpha=0.01.",
)
@options.valid
@options.prune
@options.size
@options.limits
@options.reading
@options.vocabulary
@options.as_json
@options.running
def train(texts: list[str], output: str, format: str | None, as_json: bool, **rest: Any) -> None:
    """Count text and smooth the counts into a model."""
    from smoothgram.formats.model_files import format_for

    check_model_output(output, format, *texts, *rest["counts"], rest["vocab"], rest["valid"])
    if (rest["memory"] or rest["cluster"]) and format_for(output, format) == "kenlm":
        raise click.UsageError("KenLM's binary is built in memory; write .sgram or ARPA.")
    save(
        smoothgram.train(paths(texts) or None, **given(rest)),
        output,
        format,
        rest["threads"],
        as_json,
    )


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


@click.command(cls=options.TakesCounts)
@options.texts(required=False)
@click.option("-o", "--output", required=True, metavar="COUNTS", help="In SRILM's text format.")
@options.counts
@options.reading
@options.vocabulary
@options.as_json
@options.running
def count(texts: list[str], output: str, as_json: bool, **rest: Any) -> None:
    """Count n-grams, to merge them or to train later."""
    from smoothgram.runtime.display import to_json
    from smoothgram.runtime.messages import notice

    options.check_output(output, *texts, rest["vocab"])
    counted = smoothgram.count(paths(texts) or None, **given(rest))
    counted.save(output, threads=rest["threads"])
    if as_json and output != "-":
        print(to_json({"order": counted.order, "ngrams": counted.ngrams, **counted.history}, 2))
    if counted.recipe.changes_text:
        notice(f"a count file holds no recipe, so pass `{counted.recipe}` to `train --counts` too")


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@options.model_output
@click.option("--weights", metavar="0.7,0.3", help="One for each model.  [default: equal]")
@click.option("--valid", metavar="TEXT", help="Held-out text, to tune the weights on.")
@options.loading
@options.encoding
@options.as_json
@options.running
def mix(models: list[str], output: str, format: str | None, as_json: bool, **rest: Any) -> None:
    """Interpolate models into one."""
    check_model_output(output, format, *models, rest["valid"])
    save(smoothgram.mix(models, **given(rest)), output, format, rest["threads"], as_json)


@click.command()
@options.model
@options.model_output
@options.size
@click.option("--threshold", type=float, metavar="T", help="The least relative gain, as 1e-7.")
@options.unknown
@options.as_json
@options.running
def prune(model: str, output: str, format: str | None, as_json: bool, **rest: Any) -> None:
    """Shrink any model by relative entropy. With the text, `train --size` does better."""
    check_model_output(output, format, model)
    pruned = options.load_model(model, rest).prune(**given(rest, "size", "threshold", "threads"))
    save(pruned, output, format, rest["threads"], as_json)


COMMANDS = [train, count, convert, mix, prune]
