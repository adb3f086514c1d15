"""The keyword arguments of `nodestep.open`, checked and made into a message."""

from __future__ import annotations

import getpass
import math
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

from nodestep_proto.errors import UsageError
from nodestep_proto.model_files.options import BuildOptions

if TYPE_CHECKING:
    from nodestep_proto.generated import types_pb2 as types

FilePath = str | os.PathLike[str]

OUR_RUNTIME = "nodestep"
"""Its name among the engines."""


@dataclass(frozen=True)
class OpenOptions(BuildOptions):
    threads: int = 1
    wait: float = 0
    node_timeout: float | None = None
    elf: FilePath | None = None
    partial: bool = False
    engine: str | None = None
    engine_options: Mapping[str, object] | None = None

    def keywords(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def for_reference(self) -> OpenOptions:
        """The same graph, on the reference kernels as far as there are any."""
        return OpenOptions(
            kernels="reference", partial=True, shapes=self.shapes, signature=self.signature
        )

    def _message(self) -> types.ModelOptions:
        if not isinstance(self.threads, int) or self.threads < 1:
            raise UsageError(f"threads must be a whole number from 1, not {self.threads!r}")
        if not self.wait >= 0 or not (
            self.node_timeout is None or 0 < self.node_timeout < math.inf
        ):
            raise UsageError("wait and node_timeout are in seconds, and must be positive")
        message = super()._message()
        message.threads = self.threads
        message.wait_seconds = self.wait
        message.node_timeout_seconds = self.node_timeout or 0
        message.partial = self.partial
        message.engine = "" if self.engine == OUR_RUNTIME else self.engine or ""
        message.engine_options.update(
            {key: str(value) for key, value in (self.engine_options or {}).items()}
        )
        message.client_name = _client_name()
        return message


@dataclass(frozen=True)
class AlignedOptions(OpenOptions):
    """For finding a kernel that needs more alignment than it declares."""

    alignment: Literal["least", "ample"] = "least"

    def _message(self) -> types.ModelOptions:
        from nodestep_proto.generated.types_pb2 import ALIGNMENT_AMPLE, ALIGNMENT_LEAST

        message = super()._message()
        message.alignment = ALIGNMENT_LEAST if self.alignment == "least" else ALIGNMENT_AMPLE
        return message


def _client_name() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "unknown"
    return f"{user}@{socket.gethostname()}, process {os.getpid()}"
