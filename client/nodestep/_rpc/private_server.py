"""Starts a server as a child process, for a target that is not already behind one."""

from __future__ import annotations

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from nodestep_proto import errors
from nodestep_proto.support.processes import apart, python_command

_MODULE = "nodestep_server.service.private"
_STOP_TIMEOUT_S = 15


def halts_a_program(target: str) -> bool:
    """Such a program outlives the session, which must put it back however long that takes."""
    return target.startswith("gdb://")


class PrivateServer:
    """It exits when its standard input closes, so it cannot outlive this process."""

    def __init__(self, target: str, elf: str | None = None) -> None:
        self.target, self.elf = target, elf
        self.token: str | None = None
        """What a call has to show, if anything. It is known once the address is."""
        self._owner = os.getpid()
        self._process = subprocess.Popen(
            python_command(_MODULE, json.dumps({"target": target, "elf": elf})),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            **apart(),
        )

    def address(self) -> str:
        """Waits until it listens."""
        assert self._process.stdout is not None
        for line in self._process.stdout:
            if line.startswith(b'{"'):
                said = json.loads(line)
                if "error" in said:
                    raise getattr(errors, said["error"])(said["message"])
                self.token = said["token"]
                return str(said["address"])
        raise errors.LinkError(f"the private server exited with status {self._process.wait()}")

    def close(self) -> None:
        if os.getpid() != self._owner:
            return
        if sys.platform != "win32":  # There it would leave no time to let go of a board.
            self._process.terminate()
        try:
            self._process.communicate(timeout=_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            if halts_a_program(self.target):
                logging.getLogger("nodestep").warning(
                    "still letting go of %s: leave the probe connected", self.target
                )
            else:
                self._process.kill()
            self._process.wait()


_started_early: ContextVar[PrivateServer | None] = ContextVar("started_early", default=None)


@contextmanager
def starting_early(target: str, elf: str | None) -> Iterator[None]:
    """Lets the server that `start_server` will be asked for start while the caller imports."""
    _started_early.set(PrivateServer(target, elf))
    try:
        yield
    finally:
        if unused := _started_early.get():
            _started_early.set(None)
            unused.close()


def start_server(target: str, elf: str | None) -> PrivateServer:
    """The caller closes it."""
    early = _started_early.get()
    if early and (early.target, early.elf) == (target, elf):
        _started_early.set(None)
        return early
    return PrivateServer(target, elf)
