"""Tells the titles above a table from rows of data with bad cells, which must be reported."""

from __future__ import annotations

import re
from collections.abc import Sequence

from nodestep._inputs.text import parse_number

_MISSING = re.compile(r"(n/?a|n\.a\.|nat|null|none|nil|missing|undefined)?", re.IGNORECASE)


def count_titles(lines: Sequence[str]) -> int:
    wordy = next((index for index, line in enumerate(lines) if not _is_wordy(line)), len(lines))
    width = len(_cells(lines[wordy])) if wordy < len(lines) else 0
    return next((index for index in range(wordy) if _is_damaged_row(lines[index], width)), wordy)


def _is_wordy(line: str) -> bool:
    cells = [cell.strip(' "[]') for cell in re.split(r"[,;\t|]", line)]
    firsts = [cell.split()[0] for cell in cells if cell.split()]
    starts_with_word = bool(firsts) and firsts[0][0].isalpha() and parse_number(firsts[0]) is None
    numeric = sum(parse_number(word) is not None for word in re.split(r'[\s,;|"]+', line))
    words = len(re.findall(r"[^\s,;|]+", line))
    return starts_with_word and numeric * 2 <= words


def _is_damaged_row(line: str, width: int) -> bool:
    """`width` is that of the first row that is plainly data."""
    cells = _cells(line)
    words = [cell for cell in cells if parse_number(cell.replace(",", ".")) is None]
    if all(_MISSING.fullmatch(word) for word in words):
        return True
    numbers = len(cells) - len(words)
    # A title may contain a number, and may have as many words as a row has values.
    least = 1 if _delimiter(line) else len(cells) / 2
    return len(cells) == width and numbers >= least


def _delimiter(line: str) -> str | None:
    return next((each for each in ";\t|," if each in line.strip()), None)


def _cells(line: str) -> list[str]:
    return [cell.strip(' "[]') for cell in line.strip(" ,;\t|[]").split(_delimiter(line))]
