"""Child processes that end with this one, even if it is killed."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

_GUARD = Path(__file__).with_name("process_guard.py")
_FIRST_WINDOWS_EXCEPTION = 0x8000_0000


def python_command(module: str, *arguments: str) -> list[str]:
    """The command that calls a module's `main`.

    Unlike `python -m`, it lets no file in the user's working folder shadow a module.
    """
    start = f"import sys; sys.path[:] = filter(None, sys.path); from {module} import main; main()"
    return [sys.executable, "-c", start, *arguments]


def apart(*handles: int) -> dict[str, Any]:
    """Popen's options for a child that Ctrl-C does not reach, and that inherits these."""
    if sys.platform == "win32":
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        return {
            "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP,
            "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": list(handles)}),
        }
    return {"start_new_session": True, "pass_fds": handles}


def handle_of(file: IO[bytes] | socket.socket) -> int:
    """The number by which a child knows a file or a socket that it has inherited."""
    if sys.platform == "win32" and not isinstance(file, socket.socket):
        import msvcrt

        return msvcrt.get_osfhandle(file.fileno())
    return file.fileno()


def kill_with_children(process: subprocess.Popen[bytes]) -> None:
    """For a process that was started `apart`."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGKILL)


def how_it_ended(status: int) -> str:
    """Completes "the process ...", given its return code."""
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    if status >= _FIRST_WINDOWS_EXCEPTION:
        return f"crashed with exception 0x{status:X}"
    return f"exited with status {status}"


class Child(subprocess.Popen[bytes]):
    """A Popen that cannot outlive this process. Ctrl-C in the terminal does not reach it.

    A small guard process beside it waits for us to end, so the program need not cooperate.
    """

    def __init__(self, command: Sequence[str | Path], **options: Any) -> None:
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", _GUARD],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            **apart(),
        )
        try:
            super().__init__(command, **apart() | options)
        except BaseException:
            self._stop_guard()
            raise
        assert self._guard.stdin
        self._guard.stdin.write(str(self.pid).encode())

    def poll(self) -> int | None:
        status = super().poll()
        if status is not None:
            self._stop_guard()
        return status

    def wait(self, timeout: float | None = None) -> int:
        status = super().wait(timeout)
        self._stop_guard()
        return status

    def stop(self) -> None:
        """Kills it if it still runs, and waits for its end. The caller closes its pipes."""
        self.kill()
        self.wait()

    def _stop_guard(self) -> None:
        """Once the child has ended, its id may be given to another process."""
        self._guard.kill()
        self._guard.wait()
        assert self._guard.stdin
        self._guard.stdin.close()
