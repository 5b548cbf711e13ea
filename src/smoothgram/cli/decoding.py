"""The command that turns a speech recogniser's logits into text."""

import math
from pathlib import Path
from typing import Any

import click

import smoothgram
from smoothgram.cli import options
from smoothgram.cli.options import given, show


def _column_or_label(context: click.Context, parameter: click.Parameter, value: str | None) -> Any:
    return int(value) if value and value.isdecimal() else value


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="MODEL... LOGITS...")
@click.option(
    "--labels",
    required=True,
    metavar="LABELS",
    help="What each column is: a JSON list, vocab.json, tokens.txt or SentencePiece model.",
)
@click.option(
    "--blank",
    metavar="COLUMN",
    callback=_column_or_label,
    help="The blank's column or label.  [default: by its name, or else a last column]",
)
@click.option("--references", metavar="FILE", help="What was said: an id and its words a line.")
@click.option("--dev", multiple=True, metavar="LOGITS", help="Logits to tune the weights on.")
@click.option("--dev-references", metavar="FILE", help="The references of --dev.")
@click.option("--alpha", type=float, help="The language model's weight.  [default: tuned]")
@click.option("--beta", type=float, help="The bonus for each word.  [default: tuned]")
@click.option(
    "--unknown-bonus", type=float, help="The bonus for each unknown word.  [default: tuned]"
)
@click.option("--beam", type=int, metavar="N", help="Prefixes to keep. More are slower and better.")
@click.option(
    "--threshold", type=float, metavar="NATS", help="Drop prefixes this far below the best."
)
@click.option("--hotwords", metavar="FILE", help="Words or phrases to favour, one a line.")
@click.option("--hotword-weight", type=float, metavar="NATS", help="The bonus for each hot word.")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Write an id and its words on each line.  [default: print them, if there are no "
    "references]",
)
@click.option(
    "--nbest", type=int, metavar="N", help="Write N-best lists instead, as `rescore` reads them."
)
@click.option("--ctm", metavar="FILE", help="Also write each word's time and confidence, as CTM.")
@click.option(
    "--frame-seconds",
    type=float,
    default=0.02,
    help="For --ctm: a frame's length.  [default: 0.02]",
)
@options.loading
@options.encoding
@options.as_json
@options.running
def decode(
    files: list[str],
    output: str | None,
    ctm: str | None,
    frame_seconds: float,
    as_json: bool,
    **rest: Any,
) -> None:
    """Turn a CTC recogniser's logits into text, and report the error rates.

    LOGITS are .npz files of arrays by id, .npy files, or folders of them. An array has a row for
    each frame and a column for each label.
    """
    from smoothgram.runtime.messages import notice
    from smoothgram.tasks.recordings import SUFFIXES

    logits = [name for name in files if name.lower().endswith(SUFFIXES) or Path(name).is_dir()]
    models = [name for name in files if name not in logits]
    if not logits:
        raise click.UsageError("Name the logits: .npz or .npy files, or a folder of them.")
    if not 0 < frame_seconds < math.inf:
        raise click.UsageError("--frame-seconds must be above 0.")
    if output is None and (rest["nbest"] or not (rest["references"] or as_json or ctm)):
        output = "-"
    if output and ctm and Path(output).resolve() == Path(ctm).resolve():
        raise click.UsageError("--ctm and the transcripts cannot go to the same place.")
    inputs = [rest[name] for name in ("labels", "references", "dev_references", "hotwords")]
    for path in filter(None, (output, ctm)):
        options.check_one_result(path, as_json, "the transcripts")
        options.check_output(path, *files, *rest["dev"], *inputs)
    result = smoothgram.decode(models, logits, **given(rest | {"dev": rest["dev"] or None}))
    if output:
        (result.save_nbest if rest["nbest"] else result.save_text)(output)
    if ctm:
        result.save_ctm(ctm, frame_seconds)
    if len(models) > 1 and (output or ctm):
        reason = "did best on --dev" if rest["dev"] else "was named first"
        notice(f"wrote the transcripts of {result.chosen.name}, which {reason}")
    if options.is_standard_output(output) or options.is_standard_output(ctm):
        if rest["dev"] or rest["references"]:
            for line in str(result).splitlines():
                notice(line)
    elif as_json or rest["dev"] or rest["references"]:
        show(result, as_json)


COMMANDS = [decode]
