"""Results as a notebook shows them. There is no script, which an untrusted notebook would drop."""

from __future__ import annotations

import html
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nodestep_proto.support.text import printable

_MAX_ROWS = 200
_BAR_STYLE = "height:0.8em;background:#3b82c4"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """After this many columns come numbers."""
    bars: Sequence[float | None] = ()
    """A value for each row, which makes the table a bar chart of what the last column spells."""


def render_cell(
    title: str, lines: Iterable[str], tables: Iterable[Table], code: Iterable[str] = ()
) -> str:
    parts = [f"<h4>{_text(title)}</h4>", *(f"<p>{_text(line)}</p>" for line in lines)]
    parts += ["<pre>" + "\n".join(map(_text, each.split("\n"))) + "</pre>" for each in code]
    # These classes keep MathJax from reading a name with dollar signs as a formula.
    opening = '<div class="tex2jax_ignore mathjax_ignore">'
    return "\n".join([opening, *parts, *map(_table, tables), "</div>"])


def _text(text: str) -> str:
    return html.escape(printable(text))


def _table(table: Table) -> str:
    def cells(tag: str, row: Sequence[str]) -> str:
        sides = ["left" if k < table.labels else "right" for k in range(len(row))]
        return "".join(
            f'<{tag} style="text-align:{side}">{_text(text)}</{tag}>'
            for side, text in zip(sides, row, strict=True)
        )

    values = [each if each and 0 < each < math.inf else 0 for each in table.bars]
    peak = max(values, default=0) or 1
    bars = [
        f'<td><div style="width:{160 * each / peak:.0f}px;{_BAR_STYLE}"></div></td>'
        for each in values
    ] or [""] * len(table.rows)
    rows = [
        f"<tr>{cells('td', row)}{bar}</tr>"
        for row, bar in zip(table.rows[:_MAX_ROWS], bars, strict=False)
    ]
    title = table.title
    if len(rows) < len(table.rows):
        title += f" (the first {len(rows):,} of {len(table.rows):,}; records() has all)"
    head = f"<thead><tr>{cells('th', table.header)}</tr></thead>"
    return f"<p><b>{_text(title)}</b></p><table>{head}<tbody>{''.join(rows)}</tbody></table>"
