"""Turns the lines of one printed array into values, and checks that none is missing."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from nodestep._inputs.c_arrays import CArray, batch_of_numbers
from nodestep._inputs.capture_lines import CHARACTER, HEX_WORD, REPEATS, Form, Line, split_values
from nodestep._inputs.content import Batch, Wanted
from nodestep._inputs.raw import Raw
from nodestep._inputs.source import MAX_TEXT_BYTES, Source, too_large
from nodestep._inputs.tables import bad_arrangement
from nodestep._inputs.text import parse_number
from nodestep_proto.errors import UsageError

_BYTE = re.compile(r"[0-9a-f]{1,2}|f{6}[89a-f][0-9a-f]", re.IGNORECASE)
"""`printf("%x")` and `Serial.print(x, HEX)` extend the sign of a negative int8."""


@dataclass
class Block:
    name: str
    lines: list[Line]

    @property
    def form(self) -> Form:
        return self.lines[0].form

    @property
    def first(self) -> int:
        return self.lines[0].number

    @property
    def last(self) -> int:
        return self.lines[-1].number

    @cached_property
    def cells(self) -> list[str]:
        return [cell for line in self.lines for cell in line.cells]

    @property
    def length(self) -> int:
        """Roughly how many values it has."""
        if self.form is Form.PRINTED:
            return len(self.cells) + self.lines[0].text.count(",")
        return len(self.cells)

    def fits(self, wanted: Wanted) -> bool:
        try:
            self.batch(replace(wanted, is_quiet=True))
        except UsageError:
            return len(self.cells) == wanted.size
        return True

    def batch(self, wanted: Wanted) -> Batch:
        wanted = replace(wanted, where=f"{wanted.where}, {line_range(self.first, self.last)}")
        if self.form is Form.PRINTED:
            return _values(self._printed(wanted), wanted)
        has_prefixes = all(cell[:2] == "0x" and HEX_WORD.fullmatch(cell) for cell in self.cells)
        if self.form is Form.DUMP or (self.form is Form.EXAMINED and has_prefixes):
            return _raw(self._dumped(wanted), wanted)
        if self.form is Form.EXAMINED:
            self._check_steps(wanted)
        elif self.form is Form.INDEXED:
            self._check_indices(wanted)
        if not has_prefixes and self._is_hexadecimal(wanted):
            return self._hexadecimal(wanted)
        if self.form is Form.VALUES and not has_prefixes:
            rows = [(line.number, line.cells) for line in self.lines]
            if len(self.cells) % (wanted.size or 1) == 0 and (why := bad_arrangement(rows, wanted)):
                raise wanted.refuse(why)
        return _values(self.cells, wanted)

    def _printed(self, wanted: Wanted) -> list[str]:
        text = " ".join(line.text for line in self.lines)
        if '"' in text:
            raise UsageError(
                f"{wanted.where}: gdb printed the array as a string, which leaves out a zero at "
                "its end. Print it with p/d or p/x"
            )
        if "..." in text:
            raise UsageError(
                f"{wanted.where}: gdb left out the end of the array. Print it again after "
                "`set print elements unlimited`"
            )
        text = CHARACTER.sub("", text)
        if sum(len(m[1]) * int(m[2]) for m in REPEATS.finditer(text)) > MAX_TEXT_BYTES // 8:
            raise too_large(wanted.where, MAX_TEXT_BYTES)
        cells = split_values(REPEATS.sub(lambda match: f"{match[1]} " * int(match[2]), text))
        if not cells:
            raise UsageError(
                f"{wanted.where}: expected an array of numbers, but found {text[:40]!r}. Print it "
                "with `p/d *POINTER@COUNT`, after `set print repeats unlimited`"
            )
        return cells

    def _is_hexadecimal(self, wanted: Wanted) -> bool:
        cells = self.cells
        if not all(map(HEX_WORD.fullmatch, cells)):
            return False
        if any(parse_number(cell) is None for cell in cells):
            return True
        is_padded = any(cell[0] == "0" for cell in cells) or len(self.lines[0].cells) == 16
        if {len(cell) for cell in cells} == {2} and is_padded and max(cells) > "09":
            remedy = "Write 0x before each"
            if wanted.info.dtype.kind == "f":
                remedy = "Start the line with an address, as xxd does, if they are bytes"
            raise wanted.refuse(
                f"the numbers could be decimal or hexadecimal. {remedy}, or save them alone in a "
                ".csv file if they are decimal"
            )
        return False

    def _hexadecimal(self, wanted: Wanted) -> Batch:
        cells = self.cells
        if all(map(_BYTE.fullmatch, cells)):
            return _raw(bytes(int(cell, 16) & 0xFF for cell in cells), wanted)
        if len(cells[0]) > 16 and all(len(cell) % 2 == 0 and cell[1] not in "xX" for cell in cells):
            return _raw(bytes.fromhex("".join(cells)), wanted)  # As from `xxd -p`.
        or_values = "" if wanted.info.dtype.kind == "f" else ", or write 0x before each value"
        raise wanted.refuse(
            "the hexadecimal words could be values, or bytes in either order. Print one byte at "
            f"a time{or_values}"
        )

    def _dumped(self, wanted: Wanted) -> bytes:
        order, data, previous = self._byte_order(wanted), bytearray(), b""
        start, repeats = self.lines[0].position, False
        for line in self.lines:
            if line.position and start:
                gap = line.position[0] - start[0] - len(data)
                if repeats and gap > 0 and gap % len(previous) == 0:
                    if len(data) + gap > MAX_TEXT_BYTES:
                        raise too_large(wanted.where, MAX_TEXT_BYTES)
                    data += previous * (gap // len(previous))
                elif gap == -1 and not line.cells:
                    data.pop()  # hexdump fills up its last word.
                elif gap:
                    raise _gap(wanted, line, f"address {start[0] + len(data):#x}")
            repeats = not line.cells and not line.position
            if line.cells:
                previous = _bytes(line, order, wanted)
                data += previous
        if repeats:
            raise UsageError(f"{wanted.where}: the dump ends with *. Add the line with its length")
        return bytes(data)

    def _byte_order(self, wanted: Wanted) -> int:
        """1 if words show bytes in order, as in xxd, and -1 if they are little-endian numbers."""
        if all(len(cell.removeprefix("0x")) == 2 for cell in self.cells):
            return 1
        shown = [line for line in self.lines if line.text and line.cells]
        if not shown:
            wanted.say("took the words of the dump as little-endian")
            return -1
        orders = [
            order
            for order in (1, -1)
            if all(_characters(_bytes(line, order, wanted)) == line.text for line in shown)
        ]
        # xxd writes words of two bytes in order, and only `xxd -e` has four by default.
        if len(orders) == 1 or (orders and len(self.cells[0]) == 4):
            return orders[0]
        raise wanted.refuse("the dump does not show the order of its bytes. Dump it with xxd -g1")

    def _check_steps(self, wanted: Wanted) -> None:
        start, count, width = self.lines[0].position[0], 0, 0
        for line in self.lines:
            if count:
                width = width or max(1, (line.position[0] - start) // count)
                if line.position[0] != start + count * width:
                    raise _gap(wanted, line, f"address {start + count * width:#x}")
            count += len(line.cells)

    def _check_indices(self, wanted: Wanted) -> None:
        start = self.lines[0].position
        if len(start) == 1:
            expected = min(start[0], 1)
            numbers_rows = len(self.lines) > 1 and self.lines[1].position == (expected + 1,)
            for line in self.lines:
                if line.position != (expected,):
                    raise _gap(wanted, line, f"index {expected}")
                expected += 1 if numbers_rows else len(line.cells)
            return
        shape = [last + 1 for last in self.lines[-1].position]
        if math.prod(shape) != len(self.lines):
            raise wanted.refuse(f"the file has {len(self.lines):,} elements of an array {shape}")
        for line, indices in zip(self.lines, np.ndindex(*shape), strict=True):
            if line.position != indices:
                raise _gap(wanted, line, f"the indices {list(indices)}")
        printed, taken = ([n for n in each if n > 1] for each in (shape, wanted.info.shape))
        if printed != taken and sorted(printed) == sorted(taken):
            raise wanted.refuse(f"the printed array is {shape}: print it in the input's order")


def line_range(first: int, last: int) -> str:
    return f"line {first}" if first == last else f"lines {first} to {last}"


def _gap(wanted: Wanted, line: Line, expected: str) -> UsageError:
    return UsageError(
        f"{wanted.where}: expected {expected} on line {line.number}. A line before it is missing, "
        "repeated or garbled: capture the array again"
    )


def _bytes(line: Line, order: int, wanted: Wanted) -> bytes:
    try:
        return b"".join(bytes.fromhex(cell.removeprefix("0x"))[::order] for cell in line.cells)
    except ValueError as error:
        raise UsageError(f"{wanted.where}: line {line.number} has half a byte") from error


def _characters(data: bytes) -> str:
    return re.sub(rb"[^ -~]", b".", data).decode().strip()


def _raw(data: bytes, wanted: Wanted) -> Batch:
    wanted.say("read the numbers as hexadecimal bytes")
    return Raw(Source(Path(wanted.where), data)).batch(wanted)


def _values(cells: list[str], wanted: Wanted) -> Batch:
    if any(cell[:2] in ("0x", "0X") for cell in cells):
        return CArray("", " ".join(cells)).batch(wanted)
    numbers = []
    for cell in cells:
        if (number := parse_number(cell)) is None:
            raise UsageError(f"{wanted.where}: {cell[:40]!r} is not a decimal number")
        numbers.append(number)
    return batch_of_numbers(numbers, wanted)
