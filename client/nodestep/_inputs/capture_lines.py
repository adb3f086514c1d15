"""One line of what a serial monitor, a debugger or a hex dump printed."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto

from nodestep._inputs.text import parse_number

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CLOCK = r"(?:\d{4}-\d\d-\d\d[ T])?\d\d:\d\d:\d\d(?:[.:,]\d{1,6}){0,2}"
_PREFIX = re.compile(
    rf"(?:{_CLOCK} -?> ?"  # Arduino and PlatformIO.
    rf"|\[(?:{_CLOCK}|\d{{8,10}}(?= *\] <))\] ?"  # minicom, Tera Term, tio and Zephyr.
    r"|\d\d> "  # SEGGER's RTT Viewer.
    r"|uart:~\$ ){0,3}"
    rf"(?:(?:[EWIDV] \((?:\d+|{_CLOCK})\)|<(?:err|wrn|inf|dbg)>) (?P<tag>[^\s:]+): ?)?"
)
_TOOL = re.compile(r"(?:=~)+= PuTTY log|\(gdb\) |\$\d+ = ")

_BYTE, _HEX = "[0-9a-fA-F]{2}", "[0-9a-fA-F]"
_ADDRESS = rf"0x{_HEX}{{4,16}}|0{_HEX}{{3,15}}(?=:)|0{_HEX}{{6,7}}|{_HEX}{{8}}(?=:| =)"
_DUMPS = [
    re.compile(pattern)
    for pattern in (
        # hexdump -C, ESP-IDF and Zephyr.
        rf"(?:(?P<at>{_ADDRESS}):? +)?(?P<hex>{_BYTE}(?:  ?{_BYTE})*) +\|(?P<text>.*)",
        # xxd, hexdump, od, OpenOCD and J-Link.
        rf"(?P<at>{_ADDRESS})(?::| =)? +(?P<hex>{_BYTE}(?: {_BYTE}){{7}}(?:  {_BYTE}(?: {_BYTE})*)"
        rf"|(?:{_BYTE})+(?: (?:{_BYTE})+)*)(?:  +(?P<text>\S.*))?",
    )
]
_EXAMINED = re.compile(rf"(0x{_HEX}{{1,16}})(?: <([^\t]*?)(?:\+\d+)?>)?:\s+(.*)")
_PRINTED = re.compile(r"(\$\d+) = (.*)")
CHARACTER = re.compile(r" '(?:\\[0-7]{3}|\\?.)'")
_ELEMENT = re.compile(
    r"([A-Za-z_][\w.>-]{0,80}|) ?((?:\[ *\d{1,9}\]){1,6}) *[=:] *([^\s,;]+)[\s,;]*"
)
_NUMBERED = re.compile(r"(?:\[ *(\d{1,9})\]:?|(\d{1,9}):)\s+(.*)")
_PLOTTED = re.compile(r"([A-Za-z_]\w{0,40}) ?[:=] *([^\s,;]+)[\s,;]*")
_LABELLED = re.compile(r"([A-Za-z_].{0,120})[:=]([^:=]*)")
HEX_WORD = re.compile(rf"(?:0[xX])?{_HEX}+")
REPEATS = re.compile(r"([^\s,{}]{1,40}) <repeats (\d{1,9}) times>")


class Form(Enum):
    TEXT = auto()
    VALUES = auto()
    INDEXED = auto()
    DUMP = auto()
    EXAMINED = auto()
    """By gdb's `x`."""
    PRINTED = auto()
    """By gdb's `print`. The text is left for the reader of the array to split."""


@dataclass
class Line:
    number: int
    form: Form
    cells: list[str] = field(default_factory=list)
    name: str = ""
    position: tuple[int, ...] = ()
    """The address or the indices of its first cell."""
    text: str = ""
    """In a dump, the column of characters."""
    tag: str | None = None
    """The module that logged it."""


def is_from_a_tool(line: str) -> bool:
    """Whether it has a monitor's or a debugger's marks, which no table has."""
    prefix = _PREFIX.match(line)
    return bool((prefix and prefix[0]) or _TOOL.match(line) or _COLOUR.search(line))


def parse_line(number: int, line: str) -> list[Line]:
    """A blank line gives nothing, and `x[0] = 1, x[1] = 2` gives an item for each element."""
    line = _COLOUR.sub("", line)
    prefix = _PREFIX.match(line)
    assert prefix is not None
    text = line[prefix.end() :].strip()
    items = _parse(number, text) if text else []
    for item in items:
        item.tag = prefix["tag"]
    return items


def name_of(label: str) -> str:
    """A name for the command line, without the counters and times that differ in each sample."""
    label = re.sub(r"\([^()]*\)|\[[^][]*\]", " ", label[:200])
    label = re.sub(r"(?i)\b(input|output|tensor) (\d+)\b", r"\1_\2", label)
    return "_".join(re.findall(r"\b[^\W\d]\w*", label)[:4])


def _parse(number: int, text: str) -> list[Line]:
    for pattern in _DUMPS:
        if (dump := pattern.fullmatch(text)) and (dump["at"] or len(dump["hex"]) > 2):
            position = (int(dump["at"], 16),) if dump["at"] else ()
            return [Line(number, Form.DUMP, dump["hex"].split(), "", position, dump["text"] or "")]
    if printed := _PRINTED.fullmatch(text):
        return [Line(number, Form.PRINTED, name=f"print{printed[1][1:]}", text=printed[2])]
    if (examined := _EXAMINED.fullmatch(text)) and (cells := split_values(examined[3])):
        position = (int(examined[1], 16),)
        return [Line(number, Form.EXAMINED, cells, name_of(examined[2] or ""), position)]
    if (elements := _repeated(_ELEMENT, text)) and all(split_values(e[3]) for e in elements):
        return [Line(number, Form.INDEXED, [e[3]], name_of(e[1]), _indices(e[2])) for e in elements]
    if (numbered := _NUMBERED.fullmatch(text)) and (cells := split_values(numbered[3])):
        return [Line(number, Form.INDEXED, cells, "", _indices(numbered[1] or numbered[2]))]
    if cells := split_values(text):
        return [Line(number, Form.VALUES, cells, text=text)]
    # As for Arduino's plotter: `ax:0.1,ay:0.2`.
    if (pairs := _repeated(_PLOTTED, text)) and all(split_values(pair[2]) for pair in pairs):
        name = "_".join(pair[1] for pair in pairs)
        return [Line(number, Form.VALUES, [pair[2] for pair in pairs], name)]
    if (labelled := _LABELLED.fullmatch(text)) and (cells := split_values(labelled[2])):
        return [Line(number, Form.VALUES, cells, name_of(labelled[1]))]
    return [Line(number, Form.TEXT, text=text)]


def split_values(text: str) -> list[str]:
    """Empty unless the text is nothing but numbers."""
    cells = re.sub(r"[][{},;]", " ", CHARACTER.sub("", text)).split()
    if not all(parse_number(cell) is not None or HEX_WORD.fullmatch(cell) for cell in cells):
        return []
    # Words such as "added" are made of hexadecimal digits too.
    words = [cell for cell in cells if cell.isalpha() and parse_number(cell) is None]
    is_prose = len(words) == len(cells) and any(len(word) not in (1, 2, 8) for word in words)
    return [] if is_prose and len(text) < 16 else cells


def _repeated(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """Empty unless the matches make up the whole text."""
    matches: list[re.Match[str]] = []
    while match := pattern.match(text, matches[-1].end() if matches else 0):
        matches.append(match)
    return matches if matches and matches[-1].end() == len(text) else []


def _indices(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))
