"""Numbers in rows: CSV in any locale, columns of text, and lists as Python prints them."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from nodestep._inputs.content import Batch, Content, Reading, Wanted
from nodestep._inputs.text import as_array, parse_number, take_head
from nodestep._inputs.titles import count_titles
from nodestep_proto.errors import UsageError

# A spreadsheet's error, such as #DIV/0!, is a bad cell and not a comment.
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/?[AV]\b|##+[,;\t])|//|sep=|```)")

_Line = tuple[int, str]
_Row = tuple[int, list[str]]
"""A line's number, and its cells."""
_Piece = tuple[int, int, list[str]]
"""A line's number, the column at which a sample's part of it starts, and those cells."""


@dataclass(frozen=True)
class Table(Content):
    lines: Callable[[], Iterable[str]]

    def batch(self, wanted: Wanted) -> Batch:
        reader = _Reader(self.lines, wanted)
        return Batch(reader.count, _Cursor(reader).read)


class _Cursor:
    """Holds one sample at a time, and starts again to reach an earlier one."""

    def __init__(self, reader: _Reader) -> None:
        self._reader, self._samples, self._next = reader, reader.samples(), 0

    def read(self, index: int) -> Reading:
        if index < self._next:
            self._samples, self._next = self._reader.samples(), 0
        pieces = next(islice(self._samples, index - self._next, None), None)
        self._next = index + 1
        return self._reader.parse(pieces)


class _Reader:
    """Works out the table's format from its first lines, and requires it of the rest."""

    def __init__(self, lines: Callable[[], Iterable[str]], wanted: Wanted) -> None:
        self._lines, self._wanted = lines, wanted
        rest = iter(lines())
        head = list(_filled(take_head(rest)))
        self._titles = _skip_titles(head, wanted)
        head = head[self._titles :]
        self._split = _splitter(head, next(rest, None) is None, wanted)
        self._decimal_mark = _DecimalMark(wanted)
        self._decimal_mark.learn([self._split(*line) for line in head])

    def count(self, enough: int | None) -> int:
        return sum(1 for _ in islice(self.samples(), enough))

    def parse(self, pieces: list[_Piece] | None) -> Reading:
        if pieces is None:
            raise UsageError(f"{self._wanted.where} became shorter while it was being read")
        numbers = self._numbers(pieces)
        integers = all(isinstance(number, int) for number in numbers)
        values = as_array(numbers).reshape(self._wanted.info.shape)
        return self._wanted.stored(values, may_round=True, integers=integers)

    def _numbers(self, pieces: list[_Piece]) -> list[int | float]:
        self._decimal_mark.learn([(line, cells) for line, _, cells in pieces])
        return [
            _number(cell, line, column, self._wanted)
            for line, first, cells in pieces
            for column, cell in enumerate(cells, first + 1)
        ]

    def samples(self) -> Iterator[list[_Piece]]:
        size, total = self._wanted.size, 0
        pieces: list[_Piece] = []
        for line, cells in self._rows() if size else ():
            start = 0
            while taken := cells[start : start + size - total % size]:
                pieces.append((line, start, taken))
                start, total = start + len(taken), total + len(taken)
                if total % size == 0:
                    yield pieces
                    pieces = []
        if pieces or not total:
            # A bad cell is named first, since it may be why the values do not add up.
            self._numbers(next(self.samples()) + pieces if total > size else pieces)
            raise self._wanted.refuse(f"the file has {total:,} values where it takes {size:,}")

    def _rows(self) -> Iterator[_Row]:
        lines = islice(_filled(self._lines()), self._titles, None)
        rows = (row for line in lines if (row := self._split(*line))[1])
        first: list[_Row] = []
        total = 0
        for row in rows:
            first.append(row)
            total += len(row[1])
            if total > self._wanted.size and len(first) > 1:
                break
        if problem := bad_arrangement(first, self._wanted):
            self._numbers([(line, 0, cells) for line, cells in first])
            raise self._wanted.refuse(problem)
        for line, cells in chain(first, rows):
            if total > self._wanted.size and len(cells) != len(first[0][1]):
                self._numbers([(line, 0, cells)])
                raise self._wanted.refuse(_uneven((line, cells), first[0]))
            yield line, cells


def _filled(lines: Iterable[str]) -> Iterator[_Line]:
    for number, line in enumerate(lines, 1):
        if re.search(r'[^\s,;|"]', line) and not _COMMENT.match(line):
            yield number, line


def _skip_titles(lines: list[_Line], wanted: Wanted) -> int:
    titles = count_titles([line for _, line in lines])
    if lines and titles == len(lines):
        number, line = lines[-1]
        raise UsageError(
            f"{wanted.where}, line {number}: expected a row of numbers, a list in brackets or a C "
            f"array, but found only text, such as {line.strip()[:40]!r}"
        )
    for number, _ in lines[:titles]:
        wanted.say(f"skipped line {number}, a title")
    return titles


def _splitter(head: list[_Line], is_whole: bool, wanted: Wanted) -> Callable[[int, str], _Row]:
    if head and head[0][1].lstrip().startswith("["):
        return lambda number, line: (number, re.sub(r"[][,]", " ", line).split())
    body = "\n".join(line.strip() for _, line in head)
    delimiter = next((each for each in ";\t|," if each in body), "")
    if not delimiter:
        return lambda number, line: (number, [cell.strip('"') for cell in line.split()])
    one_column = all(re.fullmatch(r"-?\d+(,\d+([eE][+-]?\d+)?)?", t.strip()) for _, t in head)
    could_add_up = not is_whole or len(head) % (wanted.size or 1) == 0
    if one_column and len(head) > 1 and wanted.size != 2 and could_add_up:
        raise wanted.refuse(
            "the file could be two columns, or one with decimal commas. Use decimal points, "
            "or semicolons between the values"
        )
    # A spreadsheet's empty columns, on the left and on the right.
    margin = min(
        next((column for column, cell in enumerate(_cells(line, delimiter, n, wanted)) if cell), 0)
        for n, line in head
    )

    def split(number: int, line: str) -> _Row:
        cells = _cells(line, delimiter, number, wanted)
        if any(cells[:margin]):
            raise UsageError(f"{wanted.where}, line {number}: a column that was empty has a value")
        while cells and not cells[-1]:
            cells.pop()
        return number, cells[margin:]

    return split


def _cells(line: str, delimiter: str, number: int, wanted: Wanted) -> list[str]:
    try:
        (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True)
    except csv.Error as error:
        raise UsageError(f"{wanted.where}, line {number}: {error}") from error
    return [cell.strip() for cell in cells]


class _DecimalMark:
    """Refuses commas in numbers unless all that has been read shows them to be decimal commas."""

    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._has_points = False
        self._comma: tuple[int, str] | None = None

    def learn(self, rows: list[_Row]) -> None:
        self._has_points = self._has_points or any("." in "".join(cells) for _, cells in rows)
        grouped = False
        if not self._comma:
            commas = [(line, cell) for line, cells in rows for cell in cells if "," in cell]
            if not commas:
                return
            self._comma = commas[0]
            grouped = all(re.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+", each) for _, each in commas)
        if grouped or self._has_points:
            line, cell = self._comma
            raise UsageError(
                f"{self._wanted.where}, line {line}: the comma in {cell!r} could be a decimal "
                "comma or a thousands separator. Use decimal points and no separators"
            )
        self._wanted.say("read commas as decimal commas")


def _number(cell: str, line: int, column: int, wanted: Wanted) -> int | float:
    number = parse_number(cell.replace(",", "."))
    if number is None:
        found = f"{cell[:40]!r} is not a number" if cell else "the cell is empty"
        if cell == "...":
            found = "the array was printed with values left out"
        raise UsageError(f"{wanted.where}, line {line}, column {column}: {found}")
    return number


def bad_arrangement(rows: list[_Row], wanted: Wanted) -> str | None:
    """Returns a reason why reading these rows in order is probably wrong, if there is one.

    `rows` is the whole table, or holds more than one sample.
    """
    size, total = wanted.size, sum(len(cells) for _, cells in rows)
    miscounted = f"the file has {total:,} values where it takes {size:,}"
    if len(rows) < 2:
        return miscounted if total % size else None
    width = len(rows[0][1])
    dimensions = tuple(each for each in wanted.info.shape if each != 1)
    if total == size:
        turned = width != len(rows) and dimensions == (width, len(rows))
        return f"the table has {len(rows)} rows of {width}: transpose it" if turned else None
    if uneven := next((row for row in rows if len(row[1]) != width), None):
        problem = _uneven(uneven, rows[0])
        return f"{miscounted}; {problem}" if total < size else problem
    if width > 1 and rows[0][1] == [str(column) for column in range(width)]:
        return f"line {rows[0][0]} looks like column numbers, not values: remove it"
    if width not in {math.prod(dimensions[axis:]) for axis in range(len(dimensions) + 1)}:
        return (
            f"the table has rows of {width} values. Give each sample as one row of {size:,}, with "
            "no index column"
        )
    return miscounted if total < size else None


def _uneven(row: _Row, first: _Row) -> str:
    return f"line {row[0]} has {len(row[1])} values and line {first[0]} has {len(first[1])}"
