"""Plain tables that fit the terminal, however long the names in them."""

from __future__ import annotations

import shutil
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nodestep_proto.support.text import printable

_ELLIPSIS = ".."


@dataclass(frozen=True)
class Column:
    title: str
    right: bool = False
    min_width: int | None = None
    """How narrow it may get when room is short. Without this it is never cut, as for numbers."""
    keep_end: bool = False
    """Which end of a cell survives a cut."""
    abbreviate: Callable[[list[str]], tuple[list[str], str]] | None = None
    """Tried before any cut. It gives shorter cells, and a legend to print under the table."""


def render_table(
    columns: Sequence[Column], rows: Sequence[Sequence[str]], width: int | None = None
) -> str:
    width = width or shutil.get_terminal_size().columns
    lines = [[*map(printable, row)] for row in ([column.title for column in columns], *rows)]
    legends = _abbreviate(columns, lines, width)
    widths = _widths(lines)
    floors = [
        full if column.min_width is None else min(full, max(column.min_width, len(column.title)))
        for column, full in zip(columns, widths, strict=True)
    ]
    gap = 2 if sum(widths) + 2 * (len(columns) - 1) <= width else 1
    # Room is taken from whichever column has the most to spare.
    for _ in range(sum(widths) + gap * (len(columns) - 1) - width):
        spare, widest = max((widths[i] - floors[i], -i) for i in range(len(columns)))
        if spare == 0:
            break
        widths[-widest] -= 1
    body = [(" " * gap).join(map(_fit, line, columns, widths)).rstrip() for line in lines]
    return "\n".join([*body, *textwrap.wrap(" ".join(legends), width)])


def paragraph(text: str, width: int | None = None) -> str:
    """Prose that fits the terminal, with its later lines indented."""
    width = width or shutil.get_terminal_size().columns
    return textwrap.fill(printable(text), width, subsequent_indent="  ", break_on_hyphens=False)


def _abbreviate(columns: Sequence[Column], lines: list[list[str]], width: int) -> list[str]:
    """Shortens `lines` in place, the widest column first, until they fit. Returns the legends."""
    legends = []
    widths = _widths(lines)
    for index in sorted(range(len(columns)), key=lambda index: -widths[index]):
        abbreviate = columns[index].abbreviate
        if abbreviate and sum(_widths(lines)) + len(columns) - 1 > width:
            cells, legend = abbreviate([line[index] for line in lines[1:]])
            for line, cell in zip(lines[1:], cells, strict=True):
                line[index] = cell
            legends.append(legend)
    return [legend for legend in legends if legend]


def _widths(lines: list[list[str]]) -> list[int]:
    return [max(map(_width, cells)) for cells in zip(*lines, strict=True)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


def _fit(text: str, column: Column, width: int) -> str:
    if _width(text) > width:
        room = width - len(_ELLIPSIS)
        kept = text[-room:] if column.keep_end else text[:room]
        while _width(kept) > room:
            kept = kept[1:] if column.keep_end else kept[:-1]
        text = _ELLIPSIS + kept if column.keep_end else kept + _ELLIPSIS
    padding = " " * (width - _width(text))
    return padding + text if column.right else text + padding
