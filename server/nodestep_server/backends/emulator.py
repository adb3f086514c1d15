"""A running QEMU, with a socket to its UART or to its GDB stub."""

from __future__ import annotations

import socket
import subprocess
import tempfile
from pathlib import Path

from nodestep_proto.errors import TargetError
from nodestep_proto.support.processes import Child
from nodestep_server.firmware.boards import Board

LINK = "chardev:link"
"""Stands for the socket among the emulator's arguments."""


class Emulator:
    def __init__(self, board: Board, elf: Path, *arguments: str) -> None:
        board.require_emulator()
        self._name = f"qemu:{board.name}"
        self.link, theirs = socket.socketpair()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts until stop()
        with theirs:
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
            device = f"socket,id=link,fd={theirs.fileno()}"
            self._process = Child(
                [*board.emulate(elf), "-chardev", device, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
            )

    def failure_to_start(self, symptom: Exception) -> TargetError:
        """In QEMU's own words, if it has printed any."""
        self._output.seek(0)
        said = self._output.read().decode(errors="replace").strip()
        return TargetError(f"{self._name} did not start: {said or symptom}")

    def stop(self) -> None:
        """The caller closes `link`."""
        self._process.stop()
        self._output.close()
