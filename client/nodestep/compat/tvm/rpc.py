"""As `tvm.rpc`, over `nodestep-server serve`."""

from __future__ import annotations

import os
from pathlib import Path, PurePath
from typing import Any

from nodestep import _open
from nodestep.compat.tvm._device import Device, cpu
from nodestep.compat.tvm._errors import CallError
from nodestep.compat.tvm._module import Module
from nodestep_proto.model_files.bundles import read_file

__all__ = ["LocalSession", "RPCSession", "connect"]


class RPCSession:
    """Files are held here, and travel when a model is opened with them."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._uploads: dict[str, bytes] = {}

    def cpu(self, dev_id: int = 0, **options: Any) -> Device:
        """`options`, such as `threads`, are those of `nodestep.open`."""
        return cpu(dev_id, target=self._target, **options)

    def upload(self, data: str | os.PathLike[str] | bytes, target: str | None = None) -> None:
        if target is None:
            if not isinstance(data, str | os.PathLike):
                raise CallError("uploading bytes needs a name for them: upload(data, target=NAME)")
            target = Path(data).name
        self._uploads[str(PurePath(target))] = read_file(data, "file")[1]

    def load_module(self, path: str | os.PathLike[str]) -> Module:
        name = str(PurePath(path))
        if name not in self._uploads:
            raise CallError(
                f"{name!r} has not been uploaded (these have: {list(self._uploads)}). "
                "A server's own files cannot be loaded"
            )
        return Module(name, self._uploads[name], self._target)

    def remove(self, path: str | os.PathLike[str]) -> None:
        self._uploads.pop(str(PurePath(path)), None)


class LocalSession(RPCSession):
    def __init__(self) -> None:
        super().__init__("local")


def connect(url: str, port: int, key: str = "", session_timeout: float = 0) -> RPCSession:
    """`url` is a host, or "grpcs://HOST" for TLS."""
    if key or session_timeout:
        from nodestep._rpc.events import notice

        notice("key and session_timeout have no effect: the server sets its token and time-outs")
    host = f"[{url}]" if url.count(":") > 1 and "[" not in url else url
    target = f"{url}:{port}" if _open.is_server(url) else f"grpc://{host}:{port}"
    with _open.connect(target):
        return RPCSession(target)
