"""qemu:BOARD. Each session has an emulator to itself, with its model linked into the firmware."""

from __future__ import annotations

import socket
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from nodestep_proto.errors import LinkError, TargetError
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.support.processes import Child
from nodestep_server.backends.base import Cancelled, TargetSettings
from nodestep_server.backends.native.link.channel import LinkChannel
from nodestep_server.backends.native.link.handshake import shake_hands
from nodestep_server.backends.native.link.wire import Wire, WireLost
from nodestep_server.backends.native.symbols import Symbols
from nodestep_server.backends.native.targets.base import Hold, Platform
from nodestep_server.backends.native.targets.board import BoardHold
from nodestep_server.backends.native.targets.spare import useful_spare_bytes
from nodestep_server.compiler import Program
from nodestep_server.events import Events
from nodestep_server.firmware.boards import Board, emulated_board
from nodestep_server.firmware.build import build_firmware
from nodestep_server.firmware.contents import Contents
from nodestep_server.model.options import ModelOptions

_TIMEOUT_S = 30
"""Nothing is lost on this wire, so silence can only be a busy machine."""
_GENERIC_MEMORY_BYTES = 256 << 10


class EmulatedPlatform(Platform):
    def __init__(self, url: str, settings: TargetSettings) -> None:
        self._board = emulated_board(url.removeprefix("qemu:"))
        self._settings = settings
        self._info = types.TargetInfo(name=url, facts=self._board.facts)

    def describe(self) -> types.TargetInfo:
        """What is known without a boot."""
        return self._info

    def acquire(self, options: ModelOptions, events: Events, abandoned: Callable[[], bool]) -> Hold:
        hold = _EmulatedHold(self._board, self._info, self._settings, options, events)
        hold.abandoned = abandoned
        self._board.require_emulator()
        return hold


class _EmulatedHold(BoardHold):
    def __init__(
        self,
        board: Board,
        info: types.TargetInfo,
        settings: TargetSettings,
        options: ModelOptions,
        events: Events,
    ) -> None:
        super().__init__(info.name, settings, options, events)
        self.info, self._board = info, board
        self._folder = tempfile.TemporaryDirectory(prefix="nodestep-qemu-")
        self._elf = Path(self._folder.name, "firmware.elf")
        self._complaints = Path(self._folder.name, "stderr")
        self._running: tuple[Child, Wire] | None = None
        self._released = False

    def connect(self, program: Program | None) -> LinkChannel:
        self._stop()
        if self._released:
            raise Cancelled
        if not self._elf.exists():
            build_firmware(self._board, self._contents(program), self._elf, self.events)
        wire = self._boot()
        try:
            welcome = shake_hands(wire, _TIMEOUT_S, True, self.abandoned)
        except (WireLost, LinkError) as error:
            said = self._complaints.read_text(errors="replace").strip()
            raise TargetError(f"{self.name} did not start: {said or error}") from error
        return LinkChannel(
            wire,
            welcome._replace(round_trip_s=0.05),
            timeout_s=_TIMEOUT_S,
            node_timeout_s=self.node_timeout_s,
            describe_fault=lambda fault: Symbols(self._elf, is_given=False).describe_fault(fault),
        )

    def release(self) -> None:
        self._released = True
        self._stop()
        self._folder.cleanup()

    def _contents(self, program: Program | None) -> Contents:
        limit = self.settings.arena_bytes
        if program is None:
            usual = min(_GENERIC_MEMORY_BYTES, self._board.ram_bytes)
            return Contents.generic(self._board.cpu, limit or usual)
        room = min(limit or self._board.ram_bytes, self._board.ram_bytes)
        spare = max(0, min(useful_spare_bytes(program), room - program.tables.header.arena_bytes))
        return Contents.of_model(self._board.cpu, program, spare)

    def _boot(self) -> Wire:
        ours, theirs = socket.socketpair()
        serial = ["-chardev", f"socket,id=link,fd={theirs.fileno()}", "-serial", "chardev:link"]
        with theirs, self._complaints.open("wb") as complaints:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
            process = Child(
                [*self._board.emulate(self._elf), *serial],
                stdin=subprocess.DEVNULL,
                stdout=complaints,
                stderr=complaints,
                pass_fds=[theirs.fileno()],
            )
        self._running = process, Wire(ours, self.events.log)
        return self._running[1]

    def _stop(self) -> None:
        running, self._running = self._running, None
        if running:
            process, wire = running
            process.stop()
            wire.close()
