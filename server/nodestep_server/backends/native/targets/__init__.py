"""Where models run. A server has one target, fixed when it starts."""

from __future__ import annotations

from nodestep_proto.errors import UsageError
from nodestep_server.backends.base import TargetSettings
from nodestep_server.backends.native.targets.base import Target
from nodestep_server.backends.native.targets.local import LocalTarget


def open_target(url: str, settings: TargetSettings) -> Target:
    if url.startswith(("serial://", "tcp://")):
        from nodestep_server.backends.native.targets.wired import WiredTarget

        return WiredTarget(url, settings)
    if url != "local" and not url.startswith("qemu:"):
        raise UsageError(
            f"{url!r} is not a target: give local, grpc://HOST:PORT, serial://DEVICE, "
            "tcp://HOST:PORT or qemu:BOARD"
        )
    if settings.elf:
        raise UsageError(f"an ELF file is for a serial:// or tcp:// board; {url} takes none")
    if url == "local":
        return LocalTarget(settings)
    from nodestep_server.backends.native.targets.emulated import EmulatedTarget

    return EmulatedTarget(url, settings)
