"""CSV in which text stays text."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence

from nodestep_proto.support.text import printable


def render_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(inert, header))
    writer.writerows(map(inert, row) for row in rows)
    return text.getvalue()


def inert(cell: object) -> object:
    """A spreadsheet would run a cell that begins like a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
