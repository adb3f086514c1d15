"""The keyword arguments of `nodestep.open`, checked and made into a message."""

from __future__ import annotations

import getpass
import math
import os
import shlex
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from nodestep_proto.errors import UsageError
from nodestep_proto.model_files.kernel_files import read_kernels

if TYPE_CHECKING:
    from nodestep_proto.generated import types_pb2 as types

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class OpenOptions:
    kernels: FilePath | Sequence[FilePath] | None = None
    cflags: str | Sequence[str] | None = None
    ldflags: str | Sequence[str] | None = None
    threads: int = 1
    shapes: Mapping[str, Sequence[int]] | None = None
    signature: str | None = None
    params: FilePath | bytes | None = None
    lib: FilePath | bytes | None = None
    workspace_bytes: int | None = None
    wait: float = 0
    node_timeout: float | None = None
    elf: FilePath | None = None

    def keywords(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to_wire(self) -> types.ModelOptions:
        try:
            return self._message()
        except (TypeError, ValueError, AttributeError) as error:
            raise UsageError(f"an option has a value that does not suit it: {error}") from error

    def _message(self) -> types.ModelOptions:
        from nodestep_proto.generated import types_pb2 as types

        kernel_set, files = read_kernels(
            [self.kernels] if isinstance(self.kernels, str | os.PathLike) else self.kernels or []
        )
        if not isinstance(self.threads, int) or self.threads < 1:
            raise UsageError(f"threads must be a whole number from 1, not {self.threads!r}")
        if not self.wait >= 0 or not (
            self.node_timeout is None or 0 < self.node_timeout < math.inf
        ):
            raise UsageError("wait and node_timeout are in seconds, and must be positive")
        return types.ModelOptions(
            kernel_set=kernel_set,
            kernel_files=[types.NamedFile(name=name, data=data) for name, data in files.items()],
            cflags=_arguments(self.cflags),
            ldflags=_arguments(self.ldflags),
            threads=self.threads,
            shapes={name: types.Shape(sizes=shape) for name, shape in (self.shapes or {}).items()},
            signature=self.signature,
            workspace_bytes=self.workspace_bytes,
            wait_seconds=self.wait,
            node_timeout_seconds=self.node_timeout,
            client_name=_client_name(),
        )


def _arguments(flags: str | Sequence[str] | None) -> Sequence[str]:
    return shlex.split(flags) if isinstance(flags, str) else flags or ()


def _client_name() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "unknown"
    return f"{user}@{socket.gethostname()}, process {os.getpid()}"
