"""Finds a tensor among the other things in a log of a serial monitor or a debugger."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nodestep._inputs.c_arrays import are_packed_pixels
from nodestep._inputs.capture_blocks import Block, line_range
from nodestep._inputs.capture_lines import Form, Line, is_from_a_tool, name_of, parse_line
from nodestep._inputs.content import Batch, Content, Wanted
from nodestep._inputs.text import parse_number
from nodestep_proto.errors import UsageError

_DESCRIBES = re.compile(r"shape|dim|size", re.IGNORECASE)
_GARBLED = re.compile(r"(?!.*[A-Za-z]{3})[-+.]?\d.*|n/?a|null|none|ovf", re.IGNORECASE)
"""A line of values with a bad cell, unlike a message. Arduino prints ovf for a large float."""
_MARKER = re.compile(r"\*|0[0-9a-f]{5,7}")
"""hexdump's sign for repeated lines, and the length that it ends with."""


def looks_like_capture(head: Sequence[str]) -> bool:
    """Whether the lines have something that a table with titles and comments does not."""
    lines = [line for line in head if not line.lstrip().startswith(("#", "//", "```", "sep="))]
    items = [item for line in lines for item in parse_line(0, line)]
    rows = [item for item in items if item.form is Form.VALUES and not item.name]
    labelled = [item for item in items if item.cells and item.name]
    if any(item.form not in (Form.TEXT, Form.VALUES) for item in items):
        return True
    if (labelled and not rows) or any(len(item.cells) > 3 for item in labelled):
        return True
    cells = [cell for row in rows for cell in row.cells]
    if sum(parse_number(cell) is None or len(cell) > 30 for cell in cells) > len(cells) / 5:
        return True  # Hexadecimal.
    below = items[items.index(rows[0]) :] if rows else []
    return any(item.name or re.match(r"[-=*> ]*[A-Za-z]{4}", item.text) for item in below)


def has_tool_marks(head: Sequence[str]) -> bool:
    return any(map(is_from_a_tool, head))


@dataclass(frozen=True)
class Capture(Content):
    arrays: dict[str, list[Block]]
    """A name that was printed several times has a block for each time."""
    garbled: list[Line]

    @classmethod
    def of(cls, lines: Iterable[str]) -> Capture:
        arrays: dict[str, list[Block]] = {}
        items = [item for each in enumerate(lines, 1) for item in parse_line(*each)]
        for block in _blocks(items):
            arrays.setdefault(block.name or "unnamed", []).append(block)
        texts = (item for item in items if item.form is Form.TEXT)
        return cls(arrays, [item for item in texts if _GARBLED.fullmatch(item.text)])

    def part(self, name: str) -> Content | None:
        return Capture({name: self.arrays[name]}, self.garbled) if name in self.arrays else None

    @property
    def holds_packed_pixels(self) -> bool:
        return any(are_packed_pixels(blocks[0].cells) for blocks in self.arrays.values())

    def batch(self, wanted: Wanted) -> Batch:
        if not self.arrays:
            raise UsageError(f"{wanted.where}: expected lines of numbers, but found only text")
        name = self._choose(wanted)
        blocks = self.arrays[name]
        self._refuse_garbled(blocks, wanted)
        batches = [block.batch(wanted) for block in blocks]
        label = "the values" if name == "unnamed" else repr(name)
        others = ", ".join(repr(other) for other in list(self.arrays)[:9] if other != name)
        wanted.say(
            f"read {label} from {line_range(blocks[0].first, blocks[-1].last)}"
            + (f", and left out {others}" if others else "")
        )
        samples = [(batch, index) for batch in batches for index in range(batch.count(None))]
        return Batch.of(len(samples), lambda index: samples[index][0].read(samples[index][1]))

    def _refuse_garbled(self, blocks: list[Block], wanted: Wanted) -> None:
        """A lost line could be a whole sample, which no count would show."""
        is_one_sample = len(blocks) == 1 and blocks[0].length == wanted.size
        if blocks[0].form is not Form.VALUES or is_one_sample:
            return
        for line in self.garbled:
            if blocks[0].first - 1 <= line.number <= blocks[-1].last + 1:
                raise UsageError(
                    f"{wanted.where}, line {line.number}: expected numbers, but found "
                    f"{line.text[:40]!r}. Correct or remove that line"
                )

    def _choose(self, wanted: Wanted) -> str:
        """The longest array is meant, unless another would fit the input too."""
        longest = max(self.arrays, key=lambda name: max(b.length for b in self.arrays[name]))
        fitting = [name for name, blocks in self.arrays.items() if _any_fits(blocks, wanted)]
        if fitting in ([], [longest]):
            return longest
        listed = ", ".join(
            f"{name!r} (line {self.arrays[name][0].first})"
            for name in list(dict.fromkeys([longest, *fitting]))[:8]
        )
        raise wanted.refuse(
            f"the file holds several arrays that could be meant: {listed}. Pick one, as with -i "
            + shlex.quote(f"{fitting[0]}={wanted.where}")
        )


def _any_fits(blocks: list[Block], wanted: Wanted) -> bool:
    return any(block.fits(wanted) for block in blocks)


def _blocks(items: Iterable[Line]) -> list[Block]:
    blocks: list[Block] = []
    numbered: dict[tuple[Form, str], Block] = {}
    current: Block | None = None
    heading = ""
    for item in items:
        is_marker = item.form is not Form.DUMP and _MARKER.fullmatch(item.text)
        if current and current.form is Form.DUMP and is_marker:
            position = () if item.text == "*" else (int(item.text, 16),)
            current.lines.append(Line(item.number, Form.DUMP, position=position))
            continue
        if current and current.form is Form.PRINTED:
            # gdb wraps a long array after a comma.
            if current.lines[-1].text.endswith((",", "{")):
                current.lines.append(item)
                continue
            current = None
        if item.form is Form.TEXT:
            # Another module's message may come in the middle of an array.
            if not (current and current.lines[0].tag and item.tag != current.lines[0].tag):
                current, heading = None, name_of(item.text)
            continue
        if item.position:
            # Positions show what belongs together, whatever is printed in between.
            current = numbered.get((item.form, item.name))
            if current and item.position <= current.lines[0].position:
                heading, current = heading or current.name, None
        elif current and not _continues(current, item):
            current = None
        if current:
            current.lines.append(item)
        else:
            current = Block(item.name or heading, [item])
            blocks.append(current)
            if item.position:
                numbered[item.form, item.name] = current
        heading = ""
    return blocks


def _continues(block: Block, item: Line) -> bool:
    first = block.lines[0]
    if (item.form, item.tag) != (first.form, first.tag):
        return False
    if item.name or not first.name:
        return item.name == first.name
    # The rest of a labelled line that was wrapped, unlike the rows below `Rate: 100`.
    return len(first.cells) > 1 and not _DESCRIBES.search(first.name)
