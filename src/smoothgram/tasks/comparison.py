"""Rank models on one text, and only as far as their figures are comparable."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from smoothgram.backoff.logarithm import BITS_PER_LOG10
from smoothgram.evaluation import entropy, significance
from smoothgram.evaluation.entropy import Evaluation
from smoothgram.evaluation.tokens import TokenScore
from smoothgram.runtime.arrays import Array
from smoothgram.runtime.display import Report, Sheet, figure
from smoothgram.runtime.files import FileName
from smoothgram.text.recipe import Recipe


@dataclass
class Entry:
    """One model's results. `rank` and what follows it are set by `rank_entries`."""

    name: str
    family: str  # what models that differ only in order have in common
    order: int
    smoothing: str | None
    recipe: Recipe
    evaluation: Evaluation
    is_probability: bool
    samples: list[list[TokenScore]]
    rank: int | None = None
    interval: tuple[float, float] | None = None  # of the perplexity, at 95%
    p_value: float | None = None  # against the best of its group

    def measure(self, name: str) -> float:
        return getattr(self.evaluation, name) if self.is_probability else math.nan

    @property
    def hit_shares(self) -> list[float]:
        return [hits / self.evaluation.tokens for hits in self.evaluation.hits]

    def as_dict(self) -> dict[str, Any]:
        figures = self.evaluation.as_dict()
        if not self.is_probability:
            costs = "log10_probability bits entropy perplexity perplexity_known bits_per_byte"
            figures |= dict.fromkeys(costs.split())
        own = {name: getattr(self, name) for name in ("name", "order", "smoothing", "rank")}
        tests = {"perplexity_interval": self.interval, "p_value": self.p_value}
        return own | figures | tests | {"hit_shares": self.hit_shares}


@dataclass(frozen=True, repr=False)
class Comparison(Report):
    models: list[Entry]  # best first
    ranked_by: str  # "perplexity" or "bits_per_byte"
    notes: list[str]
    # For each family, its perplexity after each number of training tokens.
    learning_curves: dict[str, dict[int, float]] = field(default_factory=dict)

    @property
    def best(self) -> Entry:
        return self.models[0]

    def as_dict(self) -> dict[str, Any]:
        return {
            "ranked_by": self.ranked_by,
            "models": [entry.as_dict() for entry in self.models],
            "notes": self.notes,
            "learning_curves": self.learning_curves,
        }

    def sheet(self) -> Sheet:
        header = (
            "#",
            "model",
            "n",
            "perplexity",
            "95% interval",
            "p",
            "known",
            "OOVs",
            "bits/byte",
        )
        rows = [
            (
                str(entry.rank or "-"),
                entry.family,
                str(entry.order),
                figure(entry.measure("perplexity")),
                "-".join(figure(end, 1) for end in entry.interval) if entry.interval else "-",
                "best" if entry.rank == 1 else significance.format_p(entry.p_value),
                figure(entry.measure("perplexity_known")),
                f"{entry.evaluation.oov_rate:.2%}",
                figure(entry.measure("bits_per_byte"), 4),
                " ".join(f"{100 * share:2.0f}" for share in entry.hit_shares),
            )
            for entry in self.models
        ]
        return Sheet(rows, (*header, "% hits by order"), "><>>>>>>><")

    def parts(self) -> list[Sheet | str]:
        return [self.sheet(), *self.notes]

    def save_html(self, path: FileName) -> None:
        """Write one self-contained page."""
        from smoothgram.tasks import comparison_page

        comparison_page.write(self, path)


def rank_entries(entries: list[Entry], curves: dict[str, dict[int, float]]) -> Comparison:
    rated = [entry for entry in entries if entry.is_probability]
    alike = len({entry.evaluation.signature for entry in rated}) <= 1
    measure = "perplexity" if alike else "bits_per_byte"
    groups: dict[tuple[bool, bool], list[Entry]] = {}
    for entry in sorted(rated, key=lambda entry: entry.measure(measure)):
        groups.setdefault((entry.recipe.lowercase, entry.recipe.boundaries), []).append(entry)
    for group in groups.values():
        _test_group(group, with_spelling=not alike)
    ordered = [entry for _, group in sorted(groups.items()) for entry in group]
    ordered += [entry for entry in entries if not entry.is_probability]
    return Comparison(ordered, measure, _notes(ordered, alike, len(groups)), curves)


def _test_group(group: list[Entry], with_spelling: bool) -> None:
    """`group` is sorted, best first."""
    sums = [np.asarray(entry.evaluation.lines) for entry in group]
    has_words = np.any([own[entropy.LINE_WORDS] > 0 for own in sums], axis=0)
    sums = [significance.in_units(own[:, has_words]) for own in sums]

    def bits(own: Array, spelling: bool) -> Array:
        spelled = entropy.BITS_TO_SPELL_A_BYTE * own[entropy.SPELLED_BYTES] * spelling
        return spelled - BITS_PER_LOG10 * (own[entropy.KNOWN_LOG10] + own[entropy.OOV_LOG10])

    for rank, (entry, own) in enumerate(zip(group, sums, strict=True), 1):
        if math.isfinite(entry.evaluation.bits):
            entry.rank = rank
        if ends := significance.ratio_interval(bits(own, False), own[entropy.TOKENS]):
            low, high = (entropy.perplexity_of(-end / BITS_PER_LOG10, 1) for end in ends)
            entry.interval = low, high
        if rank > 1:
            costs = bits(own, with_spelling), bits(sums[0], with_spelling)
            entry.p_value = significance.paired_p_value(*costs)


def _notes(entries: list[Entry], alike: bool, groups: int) -> list[str]:
    notes = [
        "p is the chance of so large a gap from the best model if the two were equally good. "
        '"known" is the perplexity without OOVs.'
    ]
    if not alike:
        notes.append(
            "The vocabularies or recipes differ, so the perplexities are not comparable: a model "
            "could win by knowing fewer words. Ranks and p are by bits per byte, where unknown "
            "words pay for their spelling."
        )
    if groups > 1:
        notes.append(
            "Models that drop case or sentence ends predict less of the text, so each is ranked "
            "only among its like."
        )
    reasons = {
        "Too close to the best to call on this text": lambda entry: (
            (entry.p_value or 0) >= significance.SIGNIFICANT
        ),
        "Some token has probability zero, so the cost is infinite": lambda entry: (
            entry.is_probability and entry.evaluation.zero_probabilities
        ),
        "Scores that are not probabilities have no perplexity": lambda entry: (
            not entry.is_probability
        ),
    }
    for reason, applies in reasons.items():
        if names := [entry.name for entry in entries if applies(entry)]:
            notes.append(f"{reason}: {'; '.join(names)}.")
    return notes
