"""Commands that write a model, or counts."""

import sys
from typing import Any

import click

import smoothgram
from smoothgram.cli import options
from smoothgram.cli.options import given, paths


class Output:
    """Takes the options of `options.model_output` out of a command's, and checks them at once."""

    def __init__(self, rest: dict[str, Any], *inputs: str | None) -> None:
        from smoothgram.formats.model_files import format_for

        self._path, self._as_json = rest.pop("output"), rest.pop("as_json")
        self._how = {name: rest.pop(name) for name in ("format", "compact", "quantize")}
        self._threads = rest["threads"]
        format = format_for(self._path, **self._how)
        options.check_output(self._path, *inputs)
        options.check_one_result(self._path, self._as_json, "the model")
        needs_memory = format == "kenlm" or self._how["compact"] or self._how["quantize"]
        if needs_memory and (rest.get("memory") or rest.get("cluster")):
            raise click.UsageError(
                "a compact file or KenLM's binary is built in memory; write plain .sgram or ARPA."
            )

    def save(self, model: "smoothgram.Model") -> None:
        from smoothgram.runtime.messages import notice

        model.stored.table.disposable = True
        model.save(self._path, threads=self._threads, **self._how)
        if self._as_json:
            options.show(model.info(), as_json=True)
        elif not options.is_standard_output(self._path):
            notice(f"wrote {self._path}: order {model.order}, {sum(model.ngrams):,} n-grams")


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
@options.running
def train(texts: list[str], **rest: Any) -> None:
    """Count text and smooth the counts into a model."""
    output = Output(rest, *texts, *rest["counts"], rest["vocab"], rest["valid"])
    output.save(smoothgram.train(paths(texts) or None, **given(rest)))


@click.command()
@options.model
@options.model_output
@options.loading
@click.option("--encoding", metavar="NAME", help="Of an ARPA file.  [default: utf-8]")
@options.running
def convert(model: str, **rest: Any) -> None:
    """Write a model in another format."""
    # A model may replace its own file, but Windows cannot replace one that is mapped.
    output = Output(rest, model if sys.platform == "win32" else None)
    loaded = smoothgram.load(model, verify=True, **given(rest))
    if rest["lowercase"] and not loaded.recipe.subwords:
        from smoothgram.editing.casing import require_lower_case

        require_lower_case(loaded.stored.table.vocabulary, model)
    output.save(loaded)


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
    options.check_one_result(output, as_json, "the counts")
    counted = smoothgram.count(paths(texts) or None, **given(rest))
    counted.save(output, threads=rest["threads"])
    if as_json:
        print(to_json({"order": counted.order, "ngrams": counted.ngrams, **counted.metadata}, 2))
    if counted.recipe.changes_text:
        notice(f"a count file holds no recipe, so pass `{counted.recipe}` to `train --counts` too")


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@options.model_output
@click.option("--weights", metavar="0.7,0.3", help="One for each model.  [default: equal]")
@click.option("--valid", metavar="TEXT", help="Held-out text, to tune the weights on.")
@options.loading
@options.field
@options.encoding
@options.running
def mix(models: list[str], **rest: Any) -> None:
    """Interpolate models into one."""
    output = Output(rest, *models, rest["valid"])
    output.save(smoothgram.mix(models, **given(rest)))


@click.command()
@options.model
@options.model_output
@options.size
@click.option("--threshold", type=float, metavar="T", help="The least relative gain, as 1e-7.")
@click.option(
    "--refit/--no-refit",
    default=None,
    help="Estimate the remaining probabilities again.  [default: for Kneser-Ney and the like]",
)
@options.unknown
@options.running
def prune(model: str, **rest: Any) -> None:
    """Shrink any model by relative entropy."""
    output = Output(rest, model)
    output.save(
        options.load_model(model, rest).prune(
            **given(rest, "size", "threshold", "refit", "threads")
        )
    )


COMMANDS = [train, count, convert, mix, prune]
