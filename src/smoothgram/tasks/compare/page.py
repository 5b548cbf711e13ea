"""A comparison as one HTML page that needs no other file."""

import math
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from smoothgram.runtime.errors import option, printable
from smoothgram.runtime.extras import require
from smoothgram.runtime.files import FileName, open_output
from smoothgram.tasks import charts
from smoothgram.tasks.compare.ranking import Ranking

_DARKEST_BITS = 20
_CLOSE = 2  # a leader is within this factor of the best


def check_installed() -> Any:
    require("matplotlib", "reports", option("html"))
    return require("jinja2", "reports", option("html"))


def write(comparison: Ranking, path: FileName) -> None:
    environment = check_installed().Environment(autoescape=True, trim_blocks=True)
    environment.filters |= {"printable": printable, "shade": _shade}
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    measure = comparison.ranked_by
    by_order: dict[str, dict[int, float]] = {}
    for entry in comparison.models:
        by_order.setdefault(entry.family, {})[entry.order] = entry.measure(measure)
    names, label = list(by_order), measure.replace("_", " ")
    curves = {name: comparison.learning_curves.get(name, {}) for name in names}
    page = template.render(
        comparison=comparison,
        table=comparison.sheet().html(),
        measure=label,
        by_order=_svg(by_order, names, "order", label, log_x=False),
        leaders=_svg(_leaders(by_order), names, "order", label, log_x=False),
        curves=_svg(curves, names, "training tokens", "perplexity without OOVs", log_x=True),
        scale=range(0, _DARKEST_BITS + 1, 4),
    )
    with open_output(path) as stream:
        stream.write(page.encode())


def _leaders(series: dict[str, dict[int, float]]) -> dict[str, dict[int, float]]:
    """The points near the best, if poor methods would squeeze them into one line."""
    values = [v for points in series.values() for v in points.values() if 0 < v < math.inf]
    if not values or max(values) < 3 * _CLOSE * min(values):
        return {}
    close = {
        name: {at: value for at, value in points.items() if value <= _CLOSE * min(values)}
        for name, points in series.items()
    }
    return close if sum(map(bool, close.values())) > 1 else {}


def _svg(
    series: Mapping[str, Mapping[int, float]], names: list[str], x: str, y: str, log_x: bool
) -> str | None:
    finite = {
        name: {at: value for at, value in points.items() if 0 < value < math.inf}
        for name, points in series.items()
    }
    finite = {name: points for name, points in finite.items() if points}
    if not finite:
        return None
    drawn = charts.render(charts.lines(finite, names, x, y, log_x), "svg")
    return drawn[drawn.index(b"<svg") :].decode()


def _shade(bits: float) -> str:
    """CSS for a token: white through orange, and white on black for probability zero."""
    if math.isinf(bits):
        return "background:#222;color:#fff"
    return f"background:hsl(24 95% {100 - 45 * min(max(bits, 0) / _DARKEST_BITS, 1):.0f}%)"
