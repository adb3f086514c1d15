"""Starts a server as a child process, for a target that is not already behind one."""

from __future__ import annotations

import json
import os
import subprocess
import sys

from nodestep_proto import errors
from nodestep_proto.support.processes import apart, python_command

_MODULE = "nodestep_server.service.private"
_STOP_TIMEOUT_S = 15


class PrivateServer:
    """It exits when its standard input closes, so it cannot outlive this process."""

    def __init__(self, target: str, **settings: object) -> None:
        self.token: str | None = None
        """What a call has to show, if anything. It is known once the address is."""
        self._owner = os.getpid()
        self._process = subprocess.Popen(
            python_command(_MODULE, json.dumps({"target": target, **settings})),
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
            self._process.kill()
            self._process.wait()
