"""The method `learned`. `training/learning.py` fits it."""

from dataclasses import dataclass

from smoothgram.counts.statistics import Totals
from smoothgram.smoothing.base import Plan, Smoother, check_range
from smoothgram.smoothing.kneser_ney import KneserNey


@dataclass(frozen=True)
class Learned(Smoother):
    """Kneser-Ney, with each n-gram's discount adjusted by a network fitted on held-out text."""

    name = "learned"

    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self, "seed", -1, 2**63)

    def plan(self, totals: Totals) -> Plan:
        """The plan that fitting starts from."""
        return KneserNey().plan(totals)
