"""Picks the tap's lines out of whatever else a console has captured."""

from __future__ import annotations

import base64
import re
import zlib
from dataclasses import dataclass, field, replace

from nodestep_proto.errors import UsageError

INPUT = -1
"""In place of a node's index."""

_VERSION = 1
_COLOUR = re.compile(r"(\x1b|\^\[|#033)\[[0-9;]*[A-Za-z]")
_LINE = re.compile(r"(@ns(\d) ([A-Z])((?: [\w+/]+)+))\*([0-9a-f]{8})", re.ASCII)
_REMAINS = re.compile(r"@ns\d|ns\d [BDT] |\w\*[0-9a-f]{8}\b")


@dataclass(frozen=True)
class Logged:
    nbytes: int
    digest: int
    ticks: int
    data: bytes | None
    """Only if all of it arrived and has the digest."""
    is_incomplete: bool


@dataclass
class Run:
    number: int
    line: int
    has_beginning: bool = False
    ticks_per_second: int = 0
    tensors: dict[tuple[int, int], Logged] = field(default_factory=dict)
    """By node and output."""

    @property
    def name(self) -> str:
        return f"run {self.number} (line {self.line:,})"


class Log:
    def __init__(self, name: str) -> None:
        self.name = name
        self.runs: list[Run] = []
        self.damaged_lines: list[int] = []
        self._line = 0
        self._previous = ""
        self._pieces: dict[tuple[int, int], dict[int, bytes]] = {}

    def share_whole_tensors(self) -> None:
        """A tensor that one run printed is known in every run that has its digest."""
        printed = {
            (key, logged.nbytes, logged.digest): logged.data
            for run in self.runs
            for key, logged in run.tensors.items()
            if logged.data is not None
        }
        for run in self.runs:
            for key, logged in run.tensors.items():
                data = printed.get((key, logged.nbytes, logged.digest))
                if logged.data is None and data is not None:
                    run.tensors[key] = replace(logged, data=data, is_incomplete=False)

    def add_line(self, text: str) -> None:
        self._line += 1
        text = _COLOUR.sub("", text)
        damaged = _REMAINS.search(_LINE.sub(" ", text)) is not None
        for match in _LINE.finditer(text):
            if zlib.crc32(match[1].encode()) != int(match[5], 16):
                damaged = True
            elif int(match[2]) != _VERSION:
                raise UsageError(f"{self.name} was printed by a later tap: upgrade nodestep")
            elif match[0] != self._previous:  # Some loggers repeat a line.
                self._previous = match[0]
                try:
                    self._add(match[3], match[4].split())
                except ValueError:
                    damaged = True
        if damaged:
            self.damaged_lines.append(self._line)

    def _add(self, kind: str, words: list[str]) -> None:
        if kind == "B":
            number, ticks_per_second = (int(word, 16) for word in words)
            run = self._begin(number)
            run.has_beginning, run.ticks_per_second = True, ticks_per_second
        elif kind == "T":
            number, node, output, offset = (int(word, 16) for word in words[:-1])
            self._run_of(number, (node - 1, output))
            self._pieces.setdefault((node - 1, output), {})[offset] = base64.b64decode(
                words[-1] + "=="
            )
        elif kind == "D":
            number, node, output, nbytes, digest, ticks = (int(word, 16) for word in words)
            run = self._run_of(number, (node - 1, output))
            pieces = self._pieces.pop((node - 1, output), {})
            data = b"".join(pieces[offset] for offset in sorted(pieces))
            whole = (len(data), zlib.crc32(data)) == (nbytes, digest)
            run.tensors[node - 1, output] = Logged(
                nbytes, digest, ticks, data if whole else None, bool(pieces) and not whole
            )

    def _run_of(self, number: int, key: tuple[int, int]) -> Run:
        """A run's first line may be lost, and a board that reboots counts from 1 again."""
        run = self.runs[-1] if self.runs else None
        if run is None or run.number != number or key in run.tensors:
            return self._begin(number)
        # Nodes come in order, so an earlier one belongs to another run.
        return self._begin(number) if key[0] < next(reversed(run.tensors), key)[0] else run

    def _begin(self, number: int) -> Run:
        self._pieces.clear()
        self.runs.append(Run(number, self._line))
        return self.runs[-1]
