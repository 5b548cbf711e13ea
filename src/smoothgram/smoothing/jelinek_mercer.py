"""Jelinek-Mercer interpolation, with one weight an order (Chen and Goodman's baseline)."""

from collections.abc import Sequence
from dataclasses import dataclass

from smoothgram.counts.statistics import Totals
from smoothgram.smoothing.base import (
    ContextRows,
    PerOrder,
    Plan,
    Range,
    Smoother,
    Split,
    at_order,
    check_range,
)

UNTUNED_WEIGHT = 0.5


@dataclass(frozen=True)
class JelinekMercer(Smoother):
    """p(w|h) = weight c(hw) / c(h) + (1 - weight) p(w|h').

    `weight`, the textbook's lambda, is for every order or for each. By default held-out text
    sets it.
    """

    name = "jelinek-mercer"

    weight: PerOrder | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "weight", 1e-30, 1)

    @property
    def needs_held_out(self) -> bool:
        return self.weight is None

    def plan(self, totals: Totals) -> Plan:
        weight = float(at_order(self.weight or UNTUNED_WEIGHT, totals.order))

        def split(rows: ContextRows) -> Split:
            return Split(weight * rows.counts, (1 - weight) * rows.total(rows.counts))

        return Plan(split, {"weight": weight})

    def tunable(self, plans: Sequence[Plan]) -> Range | None:
        if self.weight is not None:
            return None
        return Range([UNTUNED_WEIGHT] * len(plans), [(1e-3, 0.999)] * len(plans), JelinekMercer)
