"""The platforms on which our runtime runs: a worker process, a board or an emulator."""

from __future__ import annotations

from nodestep_proto.errors import UsageError
from nodestep_server.backends.base import TargetSettings
from nodestep_server.backends.native.targets.base import Platform
from nodestep_server.backends.native.targets.local import LocalPlatform


def open_platform(url: str, settings: TargetSettings) -> Platform:
    if url.startswith(("serial://", "rfc2217://", "tcp://")):
        from nodestep_server.backends.native.link.addresses import parse_address
        from nodestep_server.backends.native.targets.wired import WiredPlatform

        return WiredPlatform(parse_address(url), settings)
    if url.startswith("labgrid://"):
        from nodestep_server.backends.native.targets.labgrid import LabgridPlatform

        return LabgridPlatform(url, settings)
    if settings.elf:
        raise UsageError(f"an ELF file is for a board on a wire; {url} takes none")
    if url == "local":
        return LocalPlatform(settings)
    from nodestep_server.backends.native.targets.emulated import EmulatedPlatform

    return EmulatedPlatform(url, settings)
