"""qemu:BOARD. Each session has an emulator to itself, with its model linked into the firmware."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path

from nodestep_proto.errors import LinkError
from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.base import Cancelled, TargetSettings
from nodestep_server.backends.emulator import LINK, Emulator
from nodestep_server.backends.native.link.channel import LinkChannel
from nodestep_server.backends.native.link.handshake import shake_hands
from nodestep_server.backends.native.link.wire import Wire, WireLost
from nodestep_server.backends.native.symbols import describe_fault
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
        self._firmware: bytes | None = None
        self._running: tuple[Emulator, Wire] | None = None
        self._released = False

    def connect(self, program: Program | None) -> LinkChannel:
        self._stop()
        if self._released:
            raise Cancelled
        firmware = self._firmware = self._firmware or build_firmware(
            self._board, self._contents(program), self.events, self.abandoned
        )
        # The file is needed only to boot, so even a server that is killed leaves none behind.
        with tempfile.NamedTemporaryFile(prefix="nodestep-", suffix=".elf") as elf:
            Path(elf.name).write_bytes(firmware)
            emulator = Emulator(self._board, Path(elf.name), "-serial", LINK)
            wire = Wire(emulator.link, self.events.log)
            self._running = emulator, wire
            try:
                welcome = shake_hands(wire, _TIMEOUT_S, True, self.abandoned)
            except (WireLost, LinkError) as error:
                raise emulator.failure_to_start(error) from error
        return LinkChannel(
            wire,
            welcome._replace(round_trip_s=0.05),
            timeout_s=_TIMEOUT_S,
            node_timeout_s=self.node_timeout_s,
            describe_fault=lambda fault: describe_fault(fault, firmware),
        )

    def release(self) -> None:
        self._released = True
        self._stop()

    def _contents(self, program: Program | None) -> Contents:
        limit = self.settings.arena_bytes
        if program is None:
            usual = min(_GENERIC_MEMORY_BYTES, self._board.ram_bytes)
            return Contents.generic(self._board.cpu, limit or usual)
        room = min(limit or self._board.ram_bytes, self._board.ram_bytes)
        spare = max(0, min(useful_spare_bytes(program), room - program.tables.header.arena_bytes))
        return Contents.of_model(self._board.cpu, program, spare)

    def _stop(self) -> None:
        running, self._running = self._running, None
        if running:
            emulator, wire = running
            emulator.stop()
            wire.close()
