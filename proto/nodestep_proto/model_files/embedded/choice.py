"""Chooses among the models in one file. `firmware.elf:NAME` names one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from nodestep_proto.errors import UsageError
from nodestep_proto.support.text import counted, printable

_MOST_LISTED = 20


@dataclass(frozen=True)
class EmbeddedModel:
    name: str
    """Its array's name or, in a stripped file, its address."""
    data: bytes
    address: int | None = None
    """Where the program sees it, as linked. None unless the file is a linked program."""


def split_choice(path: Path) -> tuple[Path, str | None]:
    """The file, and the name after it. A file whose own name has a colon is left as it is."""
    file, _, name = str(path).rpartition(":")
    if name and os.path.isfile(file) and not os.path.exists(path):
        return Path(file), name
    return path, None


def choose(models: Sequence[EmbeddedModel], file: str, name: str | None) -> EmbeddedModel:
    """Copies of one model need no choice."""
    wanted = [each for each in models if name in (None, each.name)]
    if len({each.data for each in wanted}) == 1:
        return wanted[0]
    problem = f"{file} holds {counted(len(models), 'TFLite model')}"
    if name is not None:
        problem += f", and none is called {name!r}"
    lines = [f"{problem}. Give one of these as MODEL:"]
    lines += [
        f"  {file}:{printable(each.name)}  ({counted(len(each.data), 'byte')})"
        for each in models[:_MOST_LISTED]
    ]
    if len(models) > _MOST_LISTED:
        lines.append(f"  and {len(models) - _MOST_LISTED:,} more")
    raise UsageError("\n".join(lines))
