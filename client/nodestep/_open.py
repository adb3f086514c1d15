"""From a model's path and a target's URL to a session."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any

from nodestep._open_options import FilePath, OpenOptions
from nodestep._rpc.private_server import start_server
from nodestep._rpc.url_token import hide_token
from nodestep_proto.errors import UsageError

if TYPE_CHECKING:
    from nodestep._bundle import ModelSource
    from nodestep._model import Model
    from nodestep._rpc.connection import Connection
    from nodestep._session import Session


def open(
    model: FilePath | bytes | None = None,
    target: str = "local",
    *,
    kernels: FilePath | Sequence[FilePath] | None = None,
    cflags: str | Sequence[str] | None = None,
    ldflags: str | Sequence[str] | None = None,
    threads: int = 1,
    shapes: Mapping[str, Sequence[int]] | None = None,
    signature: str | None = None,
    params: FilePath | bytes | None = None,
    lib: FilePath | bytes | None = None,
    workspace_bytes: int | None = None,
    wait: float = 0,
    node_timeout: float | None = None,
    elf: FilePath | None = None,
    partial: bool = False,
    engine: str | None = None,
    engine_options: Mapping[str, object] | None = None,
) -> Session:
    """Loads a model on a target. Close the session, or use it in a `with` statement.

    Args:
        model: A model file, or its bytes. None means the server's own, or the one in `elf`.
        target: "local", "grpc://HOST:PORT", "grpcs://HOST:PORT", "serial:///dev/ttyACM0",
            "tcp://HOST:PORT", "labgrid://PLACE", "gdb://HOST:PORT" or "qemu:BOARD".
        kernels: "tuned" (the default) or "reference", and C files of your own kernels.
        cflags: Compiler arguments for those files.
        ldflags: Linker arguments for those files.
        threads: How many threads a node may use on Linux.
        shapes: Fixes the dynamic dimensions of inputs, by name.
        signature: Which of a TFLite model's signatures to run.
        params: The parameters of a TVM graph.json.
        lib: The operator library of a TVM graph.json.
        workspace_bytes: The workspace of each TVM operator, where the model does not state it.
        wait: Seconds to wait for a board that another session holds.
        node_timeout: Seconds after which a node counts as a hang.
        elf: The firmware that a board runs, to give faults a function and a source line. With
            "gdb://" or "qemu:", the program whose TFLite Micro is to be debugged.
        partial: Opens the model although some nodes cannot run. Supply their outputs with
            `set_node_output`, in each pass.
        engine: "litert", "tflite-micro", "onnxruntime" or "tvm" runs the model, on the server.
        engine_options: That engine's delegates, providers and optimizations, by key.
    """
    options = OpenOptions(
        kernels=kernels,
        cflags=cflags,
        ldflags=ldflags,
        threads=threads,
        shapes=shapes,
        signature=signature,
        params=params,
        lib=lib,
        workspace_bytes=workspace_bytes,
        wait=wait,
        node_timeout=node_timeout,
        elf=elf,
        partial=partial,
        engine=engine,
        engine_options=engine_options,
    )
    model = _given_or_embedded(model, target, elf)
    with ExitStack() as resources:
        connection = resources.enter_context(connect(target, elf))
        from nodestep._bundle import read_bundle
        from nodestep._session import Session

        session = Session(connection, read_bundle(model, options, connection), options)
        session.remote.own(resources.pop_all())
        return session


def describe(model: ModelSource, target: str = "local", **keywords: Any) -> Model:
    """What `open` would load, without running anything."""
    options = OpenOptions(**keywords)
    model = _given_or_embedded(model, target, options.elf)
    with connect(target, options.elf) as connection:
        from nodestep._bundle import read_bundle
        from nodestep._rpc.server_calls import describe_model

        return describe_model(connection, read_bundle(model, options, connection), options)


def can_attach(target: str) -> bool:
    """Whether, given an ELF file, the target is the TFLite Micro in that program."""
    return target.startswith(("gdb://", "qemu:"))


def _given_or_embedded(model: ModelSource, target: str, elf: FilePath | None) -> ModelSource:
    return elf if model is None and elf and can_attach(str(target)) else model


def is_server(target: str) -> bool:
    return target.startswith(("grpc://", "grpcs://"))


@contextmanager
def connect(target: str, elf: FilePath | None = None) -> Iterator[Connection]:
    """A connection to the server that `target` names, or to a private one for any other target."""
    if not isinstance(target, str):
        raise UsageError(f"a target is text, such as 'local' or 'grpc://HOST:PORT', not {target!r}")
    target = hide_token(target)
    with ExitStack() as resources:
        server = None
        if not is_server(target):
            server = start_server(target, os.fspath(elf) if elf else None)
            resources.enter_context(closing(server))
            _import_while_waiting()
        elif elf:
            raise UsageError("a server's firmware is given to it: nodestep-server serve --elf FILE")
        from nodestep._rpc.connection import Connection
        from nodestep._rpc.endpoint import parse_endpoint, private_endpoint

        connection = Connection(
            private_endpoint(server.address(), server.token) if server else parse_endpoint(target)
        )
        resources.callback(connection.close)
        connection.greet()
        yield connection


def _import_while_waiting() -> None:
    """A private server takes longer to start than these do, so now they delay nothing."""
    from nodestep import _bundle, _session  # noqa: F401
    from nodestep._inputs import samples  # noqa: F401
