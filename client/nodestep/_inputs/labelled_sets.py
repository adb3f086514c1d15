"""Data sets that carry their labels: a folder per class, a CSV of files, and x and y arrays."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from nodestep._inputs.files import SAMPLE_SUFFIXES
from nodestep._inputs.source import Source
from nodestep._inputs.text import read_lines, read_text, take_head
from nodestep_proto.errors import UsageError

LABEL_TITLE = re.compile(r"(label|class|target|category)([ _]?(id|index))?|y", re.IGNORECASE)
_INPUTS = re.compile(r"(?<![^_])(x|images?|inputs?|data|features)(?![^_])", re.IGNORECASE)
_ANSWERS = ("y", "label", "labels", "target", "targets")


@dataclass(frozen=True)
class LabelledFile:
    name: str
    """Its path from the data set's folder."""
    label: str


def paired_arrays(names: Collection[str | None]) -> dict[str, str]:
    """From each array of inputs to that of its labels, as from `x_test` to `y_test`."""
    spelled = {name.lower(): name for name in names if name}
    return {
        name: spelled[answer]
        for lower, name in spelled.items()
        for answer in (_INPUTS.sub(word, lower, count=1) for word in _ANSWERS)
        if answer != lower and answer in spelled
    }


def default_array(names: Collection[str | None]) -> str | None:
    """The only inputs that have labels, or else the test set."""
    paired = list(paired_arrays(names))
    chosen = paired if len(paired) == 1 else [name for name in paired if "test" in name.lower()]
    return chosen[0] if len(chosen) == 1 else None


def read_file_list(path: Path) -> list[LabelledFile] | None:
    """None unless it is a table whose last row, or most of whose rows, name a sample's file."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or not path.is_file():
        return None
    source = Source(path)
    if b"\0\0" in source.read(0, 4096) or source.read(0, 2) in (b"\x93N", b"PK", b"\x89P"):
        return None
    head = [line for line in take_head(read_lines(source)) if line.strip(" ,;\t")]
    naming = [line for line in head if any(each in line.lower() for each in SAMPLE_SUFFIXES)]
    is_mostly_names = len(naming) >= max(2, len(head) / 2)
    # Words may follow a list, as in a total. Numbers make the names a table's titles.
    ends_in_words = bool(head) and re.match(r"[^\W\d]|```", head[-1]) is not None
    if not naming or not (naming[-1] == head[-1] or (is_mostly_names and ends_in_words)):
        return None
    delimiter = next((each for each in "\t;," if each in naming[-1]), " ")
    last = _rows(path, naming[-1:], delimiter)
    columns = [index for _, cells in last for index, cell in enumerate(cells) if _is_file(cell)]
    widths = (1, 2) if is_mostly_names else (2,)
    if len(columns) != 1 or (delimiter == " " and len(last[0][1]) not in widths):
        return None
    rows = _rows(path, read_text(source).splitlines(), delimiter)
    return _labelled_files(path, rows, columns[0])


def _labelled_files(
    path: Path, rows: list[tuple[int, list[str]]], column: int
) -> list[LabelledFile]:
    start = next((at for at, (_, cells) in enumerate(rows) if any(map(_is_file, cells))), None)
    if start is None:
        raise UsageError(f"{path} lists files, but a quotation mark before them is never closed")
    titles, width = rows[start - 1][1] if start else [], len(rows[start][1])
    others = [index for index, cell in enumerate(rows[start][1]) if cell and index != column]
    titled = [
        k for k, title in enumerate(titles[:width]) if k != column and LABEL_TITLE.fullmatch(title)
    ]
    if not (titled or others):
        raise UsageError(
            f"{path} lists files without labels. Add a column of those, or give the files' folder"
        )
    if len(titled or others) != 1:
        raise UsageError(
            f"{path} lists files, but no single column holds their labels. Give it a first line "
            "that titles just one column as label"
        )
    (label,) = titled or others
    files = []
    for number, cells in rows[start:]:
        if len(cells) != width or width <= column or not cells[label]:
            raise UsageError(
                f"{path}, line {number}: expected {width} columns with a file and a label, but "
                f"found {', '.join(cells)[:60]!r}"
            )
        name = cells[column].replace("\\", "/")
        if not (path.parent / name).is_file():
            raise UsageError(
                f"{path}, line {number}: there is no file {path.parent / name}. Paths start from "
                "the list's folder: move the list, or write whole paths"
            )
        files.append(LabelledFile(name, cells[label]))
    return files


def _is_file(cell: str) -> bool:
    return cell.lower().endswith(SAMPLE_SUFFIXES)


def _rows(path: Path, lines: Iterable[str], delimiter: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}") from error
    return [
        (number, cells)
        for number, cells in rows
        if any(cells) and not cells[0].startswith(("#", "```"))
    ]
