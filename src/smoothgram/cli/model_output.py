"""Check where and how a command will write its model, and then write it."""

from typing import Any

import click

import smoothgram
from smoothgram.cli import options


class ModelOutput:
    """Pops the options of `options.model_output` from `rest`, and checks them before any work."""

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

        model.save(self._path, threads=self._threads, **self._how)
        if self._as_json:
            options.show(model.info(), as_json=True)
        elif not options.is_standard_output(self._path):
            notice(f"wrote {self._path}: order {model.order}, {sum(model.ngrams):,} n-grams")
