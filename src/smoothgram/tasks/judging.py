"""Compare ways of choosing transcripts by their word errors, for `rescore` and `decode`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from smoothgram.evaluation import significance
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.display import Sheet, figure

# A heading, and how to write a value, for each field of a `Choice` that a table may show.
_COLUMNS: dict[str, tuple[str, Any]] = {
    "name": ("", str),
    "alpha": ("alpha", "{:g}".format),
    "beta": ("beta", "{:g}".format),
    "unknown_bonus": ("unknown", "{:g}".format),
    "dev_wer": ("dev WER", "{:.2%}".format),
    "wer": ("test WER", "{:.2%}".format),
    "errors": ("errors", "{:,}".format),
    "p_value": ("p", significance.format_p),
    "cer": ("CER", "{:.2%}".format),
    "perplexity": ("perplexity", figure),
    "perplexity_known": ("excl. OOVs", figure),
    "perplexity_spelled": ("spelled", figure),
}


@dataclass
class Choice:
    """One way of choosing a text for each utterance, and how it did."""

    name: str
    texts: list[str]
    utterance_errors: Array | None  # on the test utterances, if they have references
    wer: float | None
    dev_wer: float | None
    alpha: float | None = None
    beta: float | None = None
    perplexity: float | None = None  # of the test references
    perplexity_known: float | None = None
    p_value: float | None = None  # against the choice made without a model
    p_value_against_best: float | None = None  # among the models

    @property
    def errors(self) -> int | None:
        return None if self.utterance_errors is None else int(self.utterance_errors.sum())

    def as_dict(self) -> dict[str, Any]:
        hidden = ("texts", "utterance_errors", "transcripts")
        return {k: v for k, v in vars(self).items() if k not in hidden} | {"errors": self.errors}


def sheet_of(choices: Sequence[Choice], without: str = "") -> Sheet:
    """A row for each choice, and a column for each field that any of them has."""
    rows = [choice.as_dict() | {without: None} for choice in choices]
    shown = {
        name: column
        for name, column in _COLUMNS.items()
        if any(row.get(name) is not None for row in rows)
    }
    cells = [
        ["" if row.get(name) is None else write(row[name]) for name, (_, write) in shown.items()]
        for row in rows
    ]
    return Sheet(cells, [heading for heading, _ in shown.values()])


def judge(before: Choice, choices: Sequence[Choice], baseline: str) -> list[str]:
    """Set the p-values, and say which differences could be chance. `baseline` names `before`."""
    best = min(choices, key=lambda choice: choice.errors or 0)
    notes = [f"p is from a paired permutation test against {baseline}."]
    if any(choice.perplexity is not None for choice in choices):
        notes[0] += " Perplexity is of the test references."

    def test(one: Choice, other: Choice) -> float | None:
        errors = np.asarray(one.utterance_errors), np.asarray(other.utterance_errors)
        p_value = significance.paired_p_value(*errors)
        if (p_value or 0) >= significance.SIGNIFICANT:
            gap = abs(int((errors[0] - errors[1]).sum()))
            verdict = f"differ by {gap} error{'s' * (gap != 1)}, too few to mean anything"
            notes.append(
                f"{one.name} and {other.name} {verdict} (p = {p_value:.2f})."
                if gap
                else f"{one.name} and {other.name} make equally many errors."
            )
        return p_value

    for choice in choices:
        choice.p_value = test(choice, before)
        if choice is not best:
            choice.p_value_against_best = test(choice, best)
    return notes
