"""A comparison as one HTML page that needs no other file."""

import math
from collections.abc import Mapping
from importlib.resources import files
from itertools import count
from typing import Any

from smoothgram.runtime.errors import SmoothgramError, option, printable
from smoothgram.runtime.extras import require
from smoothgram.runtime.files import FileName, open_output
from smoothgram.tasks import charts
from smoothgram.tasks.compare.ranking import Ranking
from smoothgram.training.registry import DEFAULT_METHOD, METHODS
from smoothgram.version import __version__

_DARKEST_BITS = 20
_LABELS = {"perplexity_spelled": "spelled perplexity", "bits_per_byte": "bits per byte"}
_CLOSE = 2  # a leader is within this factor of the best


def check_installed() -> Any:
    require("matplotlib", "reports", option("html"))
    return require("jinja2", "reports", option("html"))


def write(comparison: Ranking, path: FileName) -> None:
    environment = check_installed().Environment(autoescape=True, trim_blocks=True)
    environment.filters |= {"printable": printable, "shade": _shade}
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    label = _LABELS[comparison.ranked_by]
    by_order, looks = _by_order(comparison), looks_of(comparison)
    curves = {name: comparison.learning_curves.get(name, {}) for name in by_order}
    page = template.render(
        comparison=comparison,
        table=comparison.sheet().html(),
        measure=label,
        version=__version__,
        by_order=_svg(_chart(by_order, looks, "order", label)),
        leaders=_svg(_chart(_leaders(by_order), looks, "order", label)),
        curves=_svg(_chart(curves, looks, "training tokens", "perplexity without OOVs", True)),
        scale=range(0, _DARKEST_BITS + 1, 4),
    )
    with open_output(path) as stream:
        stream.write(page.encode())


def plot(comparison: Ranking, path: FileName | None) -> charts.Chart:
    label = _LABELS[comparison.ranked_by]
    drawn = _chart(_by_order(comparison), looks_of(comparison), "order", label)
    if drawn is None:
        raise SmoothgramError(f"there is nothing to draw: no model has a finite {label}")
    return charts.Chart(drawn, path)


def looks_of(comparison: Ranking) -> dict[str, int]:
    """A method has the same look on every page. Other families take the free ones, by name."""
    families = sorted({entry.family for entry in comparison.models})
    methods = [DEFAULT_METHOD, *(name for name in METHODS if name != DEFAULT_METHOD)]
    looks: dict[str, int] = {}
    for family in families:
        method = family.partition(":")[0]
        if method in methods and methods.index(method) not in looks.values():
            looks[family] = methods.index(method)
    free = (look for look in count() if look not in looks.values())
    return looks | {family: next(free) for family in families if family not in looks}


def _by_order(comparison: Ranking) -> dict[str, dict[int, float]]:
    by_order: dict[str, dict[int, float]] = {}
    for entry in comparison.models:
        by_order.setdefault(entry.family, {})[entry.order] = entry.measure(comparison.ranked_by)
    return by_order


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


def _chart(
    series: Mapping[str, Mapping[int, float]],
    looks: dict[str, int],
    x_label: str,
    y_label: str,
    log_x: bool = False,
) -> Any:
    """A figure, or None if no point is finite."""
    finite = {
        name: {at: value for at, value in points.items() if 0 < value < math.inf}
        for name, points in series.items()
    }
    finite = {name: points for name, points in finite.items() if points}
    return charts.lines(finite, looks, x_label, y_label, log_x) if finite else None


def _svg(figure: Any) -> str | None:
    if figure is None:
        return None
    drawn = charts.render(figure, "svg")
    return drawn[drawn.index(b"<svg") :].decode()


def _shade(bits: float) -> str:
    """CSS for a token: white through orange, and white on black for probability zero."""
    if math.isinf(bits):
        return "background:#222;color:#fff"
    return f"background:hsl(24 95% {100 - 45 * min(max(bits, 0) / _DARKEST_BITS, 1):.0f}%)"
