"""The runtimes that a session can debug, each behind the seam in base.py.

A server's operator chooses its target, and a session may choose an engine instead. Backends are
imported on first use, so that the server needs neither the C extension nor any engine to start.
"""

from __future__ import annotations

import pkgutil
import sys

from nodestep_proto.errors import TargetError, UsageError
from nodestep_server.backends.base import Target, TargetSettings
from nodestep_server.backends.unavailable import UnavailableTarget

_NATIVE_SCHEMES = ("qemu:", "serial://", "rfc2217://", "tcp://", "labgrid://")
_NATIVE = "native.target:NativeTarget"


def attaches(url: str, settings: TargetSettings) -> bool:
    """Without an ELF file, an emulator runs our own firmware."""
    return url.startswith("gdb://") or (url.startswith("qemu:") and bool(settings.elf))


def open_target(url: str, settings: TargetSettings) -> Target:
    if url.startswith("qemu:") and sys.platform == "win32":
        raise UsageError(
            "nodestep starts QEMU only on Linux and macOS. On Windows, start it yourself with "
            "`-serial tcp:127.0.0.1:5555,server`, and give tcp://127.0.0.1:5555 as the target"
        )
    if attaches(url, settings):
        return _open("attached.target:AttachedTarget", url, settings)
    if url.startswith(_NATIVE_SCHEMES):
        return _open(_NATIVE, url, settings)
    if url == "local":
        try:
            return _open(_NATIVE, url, settings)
        except TargetError as error:
            return UnavailableTarget(str(error))
    raise UsageError(
        f"{url!r} is not a target: give local, grpc://HOST:PORT, serial://DEVICE, "
        "rfc2217://HOST:PORT, tcp://HOST:PORT, labgrid://PLACE, gdb://HOST:PORT or qemu:BOARD"
    )


def open_engine(name: str, settings: TargetSettings) -> Target:
    return _open("engines.target:EngineTarget", name, settings)


def _open(opener: str, name: str, settings: TargetSettings) -> Target:
    target: Target = pkgutil.resolve_name(f"{__name__}.{opener}")(name, settings)
    return target
