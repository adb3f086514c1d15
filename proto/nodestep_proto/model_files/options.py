"""The choices of how a model is read and built, which sessions, firmware and exports all take."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from nodestep_proto.errors import UsageError
from nodestep_proto.model_files.kernel_files import read_kernels
from nodestep_proto.support.files import FilePath

if TYPE_CHECKING:
    from nodestep_proto.generated import types_pb2 as types


@dataclass(frozen=True)
class BuildOptions:
    """As a user gives them. `command_options.py` declares a flag for each."""

    kernels: FilePath | Sequence[FilePath] | None = None
    cflags: str | Sequence[str] | None = None
    ldflags: str | Sequence[str] | None = None
    shapes: Mapping[str, Sequence[int]] | None = None
    signature: str | None = None
    params: FilePath | bytes | None = None
    lib: FilePath | bytes | None = None
    workspace_bytes: int | None = None

    def to_wire(self) -> types.ModelOptions:
        """Reads the kernels' files. `params` and `lib` travel with the model instead."""
        try:
            return self._message()
        except (TypeError, ValueError, AttributeError) as error:
            raise UsageError(f"an option has a value that does not suit it: {error}") from error

    def _message(self) -> types.ModelOptions:
        from nodestep_proto.generated import types_pb2 as types

        kernel_set, files = read_kernels(
            [self.kernels] if isinstance(self.kernels, str | os.PathLike) else self.kernels or []
        )
        return types.ModelOptions(
            kernel_set=kernel_set,
            kernel_files=[types.NamedFile(name=name, data=data) for name, data in files.items()],
            cflags=_arguments("cflags", self.cflags),
            ldflags=_arguments("ldflags", self.ldflags),
            shapes={name: types.Shape(sizes=shape) for name, shape in (self.shapes or {}).items()},
            signature=self.signature,
            workspace_bytes=self.workspace_bytes,
        )


def _arguments(option: str, flags: str | Sequence[str] | None) -> Sequence[str]:
    try:
        return shlex.split(flags) if isinstance(flags, str) else flags or ()
    except ValueError as error:
        raise UsageError(f"{option} cannot be split into arguments: {error}") from error
