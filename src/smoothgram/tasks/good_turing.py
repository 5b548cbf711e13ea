"""The Good-Turing table: counts of counts, and the counts that they imply."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from smoothgram.counts.statistics import totals_of
from smoothgram.counts.table import Counts
from smoothgram.runtime.display import Report, Sheet, figure
from smoothgram.runtime.errors import SmoothgramError, option
from smoothgram.runtime.files import FileName
from smoothgram.runtime.numbers import whole_number
from smoothgram.runtime.threads import thread_count
from smoothgram.smoothing.good_turing import (
    GoodTuring,
    SmoothedCounts,
    simple_good_turing,
    unseen_ngrams,
)
from smoothgram.text.sources import Corpus
from smoothgram.training.count_corpus import TextOptions, count_text

if TYPE_CHECKING:
    from smoothgram.tasks.charts import Chart


class FrequencyRow(NamedTuple):
    """None stands for what cannot be known."""

    c: int
    n_c: int | None  # how many n-grams occur c times
    p: float  # the unsmoothed probability of one of them
    p_total: float  # and of them all
    c_star: float | None  # (c + 1) N_{c+1} / N_c
    p_star: float | None
    p_star_total: float
    c_smoothed: float | None  # Simple Good-Turing's c*, which a model uses


@dataclass(frozen=True, repr=False)
class GoodTuringTable(Report):
    order: int
    counts_of_counts: Counter[int]  # N_c for each c above 0
    unseen: int | None  # N0
    fit: SmoothedCounts
    shown: int  # the last row that is displayed

    @property
    def total(self) -> int:
        """N, the size of the sample."""
        return sum(c * size for c, size in self.counts_of_counts.items())

    @property
    def unseen_mass(self) -> float:
        """N1 / N."""
        return self.counts_of_counts[1] / self.total

    @property
    def rows(self) -> list[FrequencyRow]:
        sizes, total = self.counts_of_counts, self.total
        smoothed = dict(zip(self.fit.counts.tolist(), self.fit.smoothed.tolist(), strict=True))
        if self.unseen:
            smoothed[0] = float(Fraction(self.fit.unseen) / self.unseen)

        def row(c: int) -> FrequencyRow:
            size, moved_down = sizes[c] if c else self.unseen, (c + 1) * sizes[c + 1]
            c_star = moved_down / size if size else None
            p_star = None if c_star is None else c_star / total
            mass = c * sizes[c] / total
            return FrequencyRow(
                c, size, c / total, mass, c_star, p_star, moved_down / total, smoothed.get(c)
            )

        return [row(c) for c in range(min(self.shown, max(sizes)) + 1)]

    @property
    def first_gap(self) -> int:
        """The lowest count that no n-gram has."""
        return next(c for c in count(1) if not self.counts_of_counts[c])

    def sums(self) -> dict[str, float]:
        """P* over every row; over the rows that have n-grams; and after smoothing N_c."""
        sizes, total = self.counts_of_counts, self.total
        fitted = zip(self.fit.counts, self.fit.smoothed, strict=True)
        smoothed = sum(sizes[int(c)] * c_star for c, c_star in fitted)
        return {
            "all_rows": sum(c * size for c, size in sizes.items()) / total,
            "occupied_rows": sum((c + 1) * sizes[c + 1] for c in [0, *sizes]) / total,
            "smoothed": float(smoothed + self.fit.unseen) / total,
        }

    def as_dict(self) -> dict[str, Any]:
        intercept, slope = self.fit.line or (None, None)
        return {
            "order": self.order,
            "n": self.total,
            "types": self.counts_of_counts.total(),
            "n0": self.unseen,
            "unseen_mass": self.unseen_mass,
            "rows": [row._asdict() for row in self.rows],
            "sums": self.sums(),
            "first_gap": self.first_gap,
            "fit": {"intercept": intercept, "slope": slope, "switch": self.fit.switch},
        }

    def parts(self) -> list[Sheet | str]:
        header = ("c", "N_c", "P_c", "P_c[total]", "c*", "P*_c", "P*_c[total]", "c* smoothed")
        rows = [[_cell(value) for value in row] for row in self.rows]
        sums, unseen_mass = self.sums(), self.unseen_mass
        sum_text = (
            f"P*_c[total] over every row: {unseen_mass:.5f} for the unseen (N1/N) + "
            f"{sums['all_rows'] - unseen_mass:.5f} for the seen = {sums['all_rows']:.5f}."
        )
        if sums["occupied_rows"] < sums["all_rows"]:
            sum_text += (
                f" But some rows are empty (the first is c = {self.first_gap}), and what moves "
                f"down into them is lost: a model of the raw c* would sum to "
                f"{sums['occupied_rows']:.3f}."
            )
        if self.fit.line:
            fit_text = (
                f"Simple Good-Turing reads N_c off a line of slope {self.fit.line[1]:.3f} "
                f"from c = {self.fit.switch} on."
            )
        else:
            fit_text = "No Good-Turing line fits, so every count gives up the same share."
        return [
            f"{self.order}-grams: N = {self.total:,}, of {self.counts_of_counts.total():,} types. "
            f"N_c of them occur c times, P_c = c/N, c* = (c+1) N_{{c+1}}/N_c and P*_c = c*/N.",
            Sheet(rows, header, ">"),
            sum_text,
            f"{fit_text} The smoothed counts and the unseen mass sum to {sums['smoothed']:.5f}.",
        ]

    def plot(self, path: FileName | None = None) -> "Chart":
        """Draw N_c against c, and the fitted line. A notebook shows it, and a `path` saves it."""
        from smoothgram.tasks import charts

        drawn = charts.counts_of_counts(self.order, self.counts_of_counts, self.fit.line)
        return charts.Chart(drawn, path)


def _cell(value: float | None) -> str:
    if value is None:
        return "?"
    if isinstance(value, int):
        return f"{value:,}" if value < 10**18 else f"{Decimal(value):.3e}"
    if value >= 1e-3:
        return figure(value, 5 if value < 0.1 else 4)
    return f"{value:.3e}" if value else "0"


def good_turing(
    corpus: Corpus,
    order: int = 1,
    *,
    rows: int = 10,
    k: float = GoodTuring.k,
    threads: int | None = None,
    **options: Any,
) -> GoodTuringTable:
    """The table for n-grams of one order. `options` are `train`'s for text and vocabulary."""
    threads, method = thread_count(threads), GoodTuring(k)
    order, rows = whole_number(order, "order"), whole_number(rows, "rows")
    counted = count_text(corpus, order, TextOptions(**options), threads)
    fixed = any(options.get(name) for name in ("vocab", "vocab_size", "closed_vocab"))
    return good_turing_table(counted.counts, order, threads, rows, method.k, fixed)


def good_turing_table(
    counts: Counts,
    order: int,
    threads: int,
    rows: int,
    k: float = GoodTuring.k,
    fixed: bool = False,
) -> GoodTuringTable:
    """`fixed` tells that the vocabulary is known, and with it how many words were not seen."""
    totals = totals_of(counts, order, threads)
    if not totals.counts_of_counts():
        raise SmoothgramError(
            f"the text is too short to hold any {order}-gram; lower {option('order')}"
        )
    unseen: int | None
    if order > 1:
        unseen = unseen_ngrams(totals)
    else:
        unseen = totals.words - totals.seen_words if fixed else None
    fit = simple_good_turing(totals.counts_of_counts(), k)
    return GoodTuringTable(order, totals.counts_of_counts(), unseen, fit, max(rows, 0))
