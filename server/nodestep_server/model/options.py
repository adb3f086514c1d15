"""The user's choices of how a model is imported, compiled and run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from nodestep_proto.errors import UsageError
from nodestep_proto.generated import types_pb2 as types
from nodestep_server import limits


@dataclass(frozen=True)
class ModelOptions:
    """As the message of the same name."""

    kernel_set: str = ""
    kernel_files: Mapping[str, bytes] = field(default_factory=dict)
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    threads: int = 1
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    signature: str = ""
    workspace_bytes: int | None = None
    wait_s: float = 0
    node_timeout_s: float | None = None
    client_name: str = ""
    partial: bool = False
    engine: str = ""
    engine_options: Mapping[str, str] = field(default_factory=dict)
    engine_role: int = types.ENGINE_ROLE_UNSPECIFIED
    alignment: int = types.ALIGNMENT_UNSPECIFIED
    shares_kernels: bool = False
    """The user's kernels are for several models, so one may match no node of this model."""

    @classmethod
    def from_wire(cls, options: types.ModelOptions) -> ModelOptions:
        limits.require("threads", options.threads, "{} threads were asked for")
        limits.require("timing_seconds", options.node_timeout_seconds, "the node time-out is {} s")
        if not (options.node_timeout_seconds >= 0 and options.wait_seconds >= 0):
            raise UsageError("wait_seconds and node_timeout_seconds cannot be negative")
        if options.engine_options and not options.engine:
            raise UsageError("engine options need an engine: give one with --engine")
        has_workspace = options.HasField("workspace_bytes")
        return cls(
            kernel_set=options.kernel_set,
            kernel_files={file.name: file.data for file in options.kernel_files},
            cflags=tuple(options.cflags),
            ldflags=tuple(options.ldflags),
            threads=options.threads or 1,
            shapes={name: tuple(shape.sizes) for name, shape in options.shapes.items()},
            signature=options.signature,
            workspace_bytes=options.workspace_bytes if has_workspace else None,
            wait_s=options.wait_seconds,
            node_timeout_s=options.node_timeout_seconds or None,
            client_name=options.client_name,
            partial=options.partial,
            engine=options.engine,
            engine_options=dict(options.engine_options),
            engine_role=options.engine_role,
            alignment=options.alignment,
        )
