"""Commands that inspect a saved model, or make another from it."""

import sys
from typing import Any

import click

import smoothgram
from smoothgram.cli import options
from smoothgram.cli.model_output import ModelOutput
from smoothgram.cli.options import given, load_model, show


@click.command()
@options.model
@options.unknown
@options.as_json
@options.running
def info(model: str, as_json: bool, **rest: Any) -> None:
    """Show a model's order, sizes, tokenizer and smoothing."""
    show(load_model(model, rest).info(), as_json)


@click.command()
@options.model
@click.option(
    "--labels",
    metavar="LABELS",
    help="Also list the words that a recogniser's labels, or a Kaldi symbol table, cannot write.",
)
@options.unknown
@options.as_json
@options.running
def check(model: str, as_json: bool, **rest: Any) -> None:
    """Find a model's faults, and which decoders would refuse it."""
    findings = load_model(model, rest).check(**given(rest, "labels", "threads"))
    show(findings, as_json)
    if not findings.ok:
        sys.stdout.flush()
        sys.exit(1)


@click.command()
@options.model
@options.model_output
@options.loading
@click.option(
    "--encoding", metavar="NAME", help="The character encoding of an ARPA input.  [default: utf-8]"
)
@options.memory
@options.running
def convert(model: str, **rest: Any) -> None:
    """Write a model in another format."""
    output = ModelOutput(rest)  # the model is not named as an input, since it may replace its file
    loaded = smoothgram.load(model, verify=True, **given(rest))
    if rest["lowercase"] and not loaded.recipe.subwords:
        from smoothgram.editing.casing import require_lower_case

        require_lower_case(loaded.stored.lm.vocabulary, model)
    output.save(loaded)


@click.command()
@click.argument("models", nargs=-1, required=True, metavar="MODEL...")
@options.model_output
@click.option("--weights", metavar="0.7,0.3", help="One weight for each model.  [default: equal]")
@click.option("--valid", metavar="TEXT", help="Held-out text, to tune the weights on.")
@click.option(
    "--dynamic",
    is_flag=True,
    help="Keep the models whole and mix their scores, which is exact and takes models of any kind. "
    "Only .sgram can hold the result.",
)
@options.loading
@options.field
@options.encoding
@options.running
def mix(models: list[str], **rest: Any) -> None:
    """Interpolate models into one."""
    output = ModelOutput(rest, *models, rest["valid"])
    output.save(smoothgram.mix(models, **given(rest)))


@click.command()
@options.model
@options.model_output
@options.size
@click.option(
    "--threshold",
    type=float,
    metavar="T",
    help="Drop an n-gram if that raises perplexity by less than this fraction, such as 1e-7.",
)
@click.option(
    "--refit/--no-refit",
    default=None,
    help="Estimate the remaining probabilities again.  [default: for Kneser-Ney and the like]",
)
@options.unknown
@options.memory
@options.running
def prune(model: str, **rest: Any) -> None:
    """Shrink a model by relative-entropy (Stolcke) pruning."""
    output = ModelOutput(rest, model)
    output.save(
        load_model(model, rest).prune(
            **given(rest, "size", "threshold", "refit", "memory", "temp", "threads")
        )
    )


COMMANDS = [info, check, convert, mix, prune]
