"""Reads the files that make up a model, in the order in which they are uploaded and digested."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import ModelError, UsageError
from nodestep_proto.model_files.embedded.choice import split_choice
from nodestep_proto.model_files.embedded.source import require_source_size
from nodestep_proto.model_files.embedded.unwrap import is_source, unwrap
from nodestep_proto.model_files.onnx import find_external_data
from nodestep_proto.model_files.tvm import LIB_LABEL, PARAMS_LABEL
from nodestep_proto.support.text import printable

RequireSize = Callable[[int], None]
"""Raises if a model may not have that many bytes."""


def read_model_files(
    model: object, params: object, lib: object, require_size: RequireSize
) -> dict[str, bytes]:
    """Contents by name, the main file first. Each argument is a path or the content itself."""
    main, choice = _file(model, "model"), None
    if isinstance(main.source, Path):
        path, choice = split_choice(main.source)
        main = _File(path, "model")
    if is_source(main.name):
        require_source_size(main.size(), main.name)
    given = ((PARAMS_LABEL, params, "parameters"), (LIB_LABEL, lib, "library"))
    labelled = {}
    for label, source, what in given:
        if source is not None:
            file = _file(source, what)
            labelled[label + file.name] = file
    budget = _Budget(require_size)
    budget.reserve([main, *labelled.values()])
    shown = printable(str(main.source)) if isinstance(main.source, Path) else main.name
    data = unwrap(shown, budget.read(main), choice)

    paths = find_external_data(main.source, data) if isinstance(main.source, Path) else {}
    external = {name: _File(path, "weights") for name, path in paths.items()}
    budget.reserve(external.values())
    others = {name: budget.read(file) for name, file in (external | labelled).items()}
    return {main.name if choice is None else f"{main.name}:{printable(choice)}": data, **others}


def read_file(source: object, what: str) -> tuple[str, bytes]:
    """A name and the content, from a path or from the content itself."""
    file = _file(source, what)
    return file.name, _Budget(lambda size: None).read(file)


@dataclass(frozen=True)
class _File:
    source: Path | bytes
    what: str

    @property
    def name(self) -> str:
        return printable(self.source.name) if isinstance(self.source, Path) else self.what

    def size(self) -> int:
        with self.explaining_errors():
            return self.source.stat().st_size if isinstance(self.source, Path) else len(self.source)

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ModelError(
                f"cannot read the {self.what} {self.source!s}: {error.strerror}"
            ) from error


def _file(source: object, what: str) -> _File:
    if isinstance(source, bytes | bytearray | memoryview):
        return _File(bytes(source), what)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"give the {what} as a path or bytes, not {type(source).__name__}")
    return _File(Path(source), what)


class _Budget:
    """Counts a model's bytes before they are read."""

    def __init__(self, require_size: RequireSize) -> None:
        self._require_size, self._total = require_size, 0

    def reserve(self, files: Iterable[_File]) -> None:
        self._add(sum(file.size() for file in files))

    def read(self, file: _File) -> bytes:
        if isinstance(file.source, bytes):
            return file.source
        with file.explaining_errors(), file.source.open("rb") as stream:
            pieces = [stream.read(file.size())]
            # A pipe states no size, so it is counted as it comes.
            while piece := stream.read(CHUNK_BYTES):
                self._add(len(piece))
                pieces.append(piece)
        return b"".join(pieces)

    def _add(self, size: int) -> None:
        if size:
            self._total += size
            self._require_size(self._total)
