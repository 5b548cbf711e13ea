"""Results as tables: plain text for terminals, HTML for notebooks, and JSON."""

import html
import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from smoothgram.runtime.errors import printable


class Sheet(NamedTuple):
    """A table of text. `align` has "<" or ">" for each column, and its last applies to the rest."""

    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    align: str = "<>"

    def alignment(self, column: int) -> str:
        return self.align[min(column, len(self.align) - 1)]

    def text(self) -> str:
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows) if row]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

        def padded(column: int, cell: str) -> str:
            gap = " " * (widths[column] - _width(cell))
            return cell + gap if self.alignment(column) == "<" else gap + cell

        return "\n".join("  ".join(map(padded, range(len(row)), row)).rstrip() for row in rows)

    def html(self) -> str:
        def line(tag: str, row: Sequence[str]) -> str:
            sides = ["left" if self.alignment(at) == "<" else "right" for at in range(len(row))]
            cells = (
                f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
                for side, cell in zip(sides, row, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        head = f"<thead>{line('th', self.header)}</thead>" if self.header else ""
        return (
            f"<table>{head}<tbody>{''.join(line('td', row) for row in self.rows)}</tbody></table>"
        )


class Report:
    """A result that can show itself."""

    def parts(self) -> list[Sheet | str]:
        """Tables and paragraphs."""
        raise NotImplementedError

    def preview(self) -> list[Sheet | str]:
        """What a notebook or a prompt shows, if `parts` could be too long for that."""
        return self.parts()

    def as_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def __str__(self) -> str:
        return _text(self.parts())

    def __repr__(self) -> str:
        return _text(self.preview())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Or IPython would list every item of a report that is also a `dict`."""
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        shown = self.preview()
        parts = (p.html() if isinstance(p, Sheet) else f"<p>{escape(p)}</p>" for p in shown)
        # The classes keep a notebook from reading $x$ as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _text(parts: list[Sheet | str]) -> str:
    return "\n\n".join(part.text() if isinstance(part, Sheet) else _wrap(part) for part in parts)


def escape(text: str) -> str:
    return html.escape(printable(text))


def to_json(value: Any, indent: int | None = None) -> str:
    """Strict JSON, in which an infinite figure is null."""
    return json.dumps(_finite(value), indent=indent, allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return [_finite(item) for item in value] if isinstance(value, list | tuple) else value


def figure(value: float, decimals: int = 2) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.{decimals}f}" if abs(value) < 1e12 else f"{value:.3g}"


def _wrap(paragraph: str) -> str:
    import textwrap

    return textwrap.fill(printable(paragraph), 100, break_long_words=False, break_on_hyphens=False)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
