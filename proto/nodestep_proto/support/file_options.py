"""Types for the options that name files. Declaring one is all it takes to come under the rule.

    @click.option("--labels", type=Reads(Path))
    @click.option("--dump", type=Writes(DUMP))

`run_program` checks them against each other before any command starts its work.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

import click

from nodestep_proto.errors import UsageError
from nodestep_proto.support import files
from nodestep_proto.support.text import printable


class Kind(Protocol):
    """A FileKind or a FolderKind."""

    def require_writable(self, path: files.FilePath) -> None: ...


class Reads(click.Path):
    """What the command reads. It need not be a file: the reader says what is wrong with it.

    `paths` gives the files or folders that a value such as NAME=FILE may stand for.
    """

    def __init__(
        self,
        path_type: type[str | Path] = str,
        paths: Callable[[str], Iterable[str]] = lambda value: [value],
    ) -> None:
        super().__init__(readable=False, path_type=path_type)
        self.name, self.paths = "file", paths


class Writes(click.Path):
    """Where the command writes a result of this kind.

    `kind` can be a function of the command's parameters. `updates` names the one parameter whose
    file this may replace although it is read.
    """

    def __init__(
        self,
        kind: Kind | Callable[[dict[str, Any]], Kind],
        path_type: type[str | Path] = str,
        updates: str | None = None,
    ) -> None:
        super().__init__(readable=False, path_type=path_type)
        self.name, self.kind, self.updates = "file", kind, updates

    def convert(self, value: files.FilePath, param: Any, ctx: Any) -> Any:
        if not os.fspath(value):
            self.fail("the name is empty.", param, ctx)
        return super().convert(value, param, ctx)


def check_files(context: click.Context) -> None:
    """Refuses what the command may not write, and protects what it reads from later writes."""
    given = list(_given(context))
    results = [(each, each.type, path) for each, path in given if isinstance(each.type, Writes)]
    for parameter, value in given:
        is_updated = any(
            writes.updates == parameter.name and files.is_same_file(path, value)
            for _, writes, path in results
        )
        if isinstance(parameter.type, Reads) and not is_updated:
            files.protect(map(Path, parameter.type.paths(value)))

    writers: dict[str, str] = {}
    for parameter, writes, path in results:
        kind = writes.kind(context.params) if callable(writes.kind) else writes.kind
        kind.require_writable(path)
        place, option = os.path.realpath(path), parameter.opts[-1]
        if place in writers and (os.path.isfile(path) or not os.path.exists(path)):
            raise UsageError(
                f"{writers[place]} and {option} would both write {printable(path)}. "
                "Give each a name of its own"
            )
        writers[place] = option


def read_files(context: click.Context) -> list[str]:
    """The files and folders that the command was given to read."""
    return [
        path
        for parameter, value in _given(context)
        if isinstance(parameter.type, Reads)
        for path in parameter.type.paths(value)
        if os.path.exists(path)
    ]


def write_result(path: files.FilePath, data: bytes) -> None:
    """Writes the file that an option of this command names, as the kind that it declares."""
    for parameter, value in _given(click.get_current_context()):
        kind = parameter.type.kind if isinstance(parameter.type, Writes) else None
        if value == os.fspath(path) and isinstance(kind, files.FileKind):
            files.write_file(path, kind, data)
            return
    raise LookupError(f"no option of the type Writes names {path}")


def _given(context: click.Context) -> Iterator[tuple[click.Parameter, str]]:
    for parameter in context.command.params:
        values = context.params.get(parameter.name or "")
        if values and isinstance(parameter.type, Reads | Writes):
            for value in values if isinstance(values, tuple | list) else [values]:
                yield parameter, os.fspath(value)
