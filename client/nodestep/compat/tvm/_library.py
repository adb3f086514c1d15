"""The bytes of a model's file, which only a target ever runs."""

from __future__ import annotations

import mmap
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from nodestep.compat.tvm import nd
from nodestep.compat.tvm._device import Device
from nodestep.compat.tvm._errors import CallError
from nodestep_proto.errors import ModelError
from nodestep_proto.model_files.bundles import read_file
from nodestep_proto.model_files.tvm import is_tvm_file
from nodestep_proto.model_files.tvm.export import Export, read_export
from nodestep_proto.support.files import FileKind, write_file

_ARCHIVE_LIMIT = 2 << 30


def _magic(library: bytes | mmap.mmap) -> bytes:
    """A tar file has its signature after the name of its first member."""
    return b"ustar" if library[257:262] == b"ustar" else library[:3]


class Library:
    def __init__(
        self, name: str, data: bytes, target: str | None = None, path: Path | None = None
    ) -> None:
        """`target` is the server that it was uploaded to, and `path` the file that it came from."""
        self.name, self.data, self.target, self.path = name, data, target, path
        try:
            self.export = read_export(data, _ARCHIVE_LIMIT) if is_tvm_file(name, data) else None
        except ModelError as error:
            raise ModelError(f"{name}: {error}") from None
        self.embedded_params = self.export.params if self.export else {}

    def get_graph_json(self) -> str:
        graph = self.compiled().graph
        if graph is None:
            raise CallError(f"{self.name} holds operators alone: its graph is in another file")
        return graph if isinstance(graph, str) else graph.decode(errors="replace")

    def get_params(self) -> dict[str, nd.NDArray]:
        return {name: nd.array(value) for name, value in self.compiled().params.items()}

    def export_library(self, file_name: str | os.PathLike[str]) -> None:
        """Writes the file that was loaded."""
        kind = FileKind(
            "a library of the same format", lambda data: _magic(data) == _magic(self.data)
        )
        write_file(file_name, kind, self.data)

    @property
    def is_for_vm(self) -> bool:
        return self.export is not None and self.export.is_for_vm

    def compiled(self) -> Export:
        if self.is_for_vm:
            raise ModelError(f"{self.name} has no graph for the graph executor: use VirtualMachine")
        if self.export is None:
            raise ModelError(
                f"{self.name} was not compiled by TVM: use VirtualMachine or nodestep.open"
            )
        return self.export


def as_library(source: Any, device: Device) -> Library:
    """From a module, a path, a file's bytes, or what relay.build returned."""
    if isinstance(source, Library):
        if source.target not in (None, device.target):
            raise CallError(f"{source.name} was loaded on {source.target}: use its remote.cpu()")
        return source
    if not hasattr(source, "export_library"):
        name, data = read_file(source, "library")
        is_path = isinstance(source, str | os.PathLike)
        return Library(name, data, path=Path(source).absolute() if is_path else None)
    with tempfile.TemporaryDirectory(prefix="nodestep-") as folder:
        # A tar holds object files, which the target links: no cross compiler is needed here.
        path = Path(folder, "model.so" if device.target == "local" else "model.tar")
        source.export_library(str(path))
        library = Library(*read_file(path, "library"))
    if (
        not library.is_for_vm
        and library.compiled().graph is None
        and hasattr(source, "get_graph_json")
    ):
        params = {name: nd.as_numpy(value) for name, value in source.get_params().items()}
        library.export = replace(library.compiled(), graph=source.get_graph_json(), params=params)
    return library
