"""Child processes that end with this one, even if it is killed."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_GUARD = Path(__file__).with_name("process_guard.py")


def python_command(module: str, *arguments: str) -> list[str]:
    """The command that calls a module's `main`.

    Unlike `python -m`, it lets no file in the user's working folder shadow a module.
    """
    start = f"import sys; sys.path[:] = filter(None, sys.path); from {module} import main; main()"
    return [sys.executable, "-c", start, *arguments]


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
            start_new_session=True,
        )
        try:
            super().__init__(command, start_new_session=True, **options)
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
