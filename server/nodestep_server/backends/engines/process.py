"""Starts and watches an engine's process, in which a crash or a hang harms nothing else."""

from __future__ import annotations

import pickle
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from nodestep_proto.support.processes import Child, how_it_ended, python_command
from nodestep_server.backends.base import Cancelled

LOAD_TIMEOUT_S = 600
"""For all but running. A delegate may compile the model for minutes."""

_MAIN = "nodestep_server.backends.engines.drivers.main"
_POLL_S = 0.1
_CANCEL_GRACE_S = 2.0
"""How long the engine may carry on for a caller who has left."""
_LOG_LINES_SHOWN = 3


class EngineError(Exception):
    """The engine gave an error, crashed or hung. The message has the last lines that it printed."""


class EngineHangError(EngineError):
    pass


class EngineProcess:
    def __init__(self, driver_module: str, abandoned: Callable[[], bool]) -> None:
        self.is_alive = True
        self._abandoned = abandoned
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it lasts until close()
        self._child = Child(
            python_command(_MAIN, driver_module),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self._request: tuple[float, float] | None = None
        """When the request that is under way began, and how long it may take."""
        self._stopped_for: Exception | None = None
        self._in_use = threading.RLock()
        threading.Thread(target=self._watch, name="engine watchdog", daemon=True).start()

    def ask(self, method: str, *arguments: object, timeout_s: float) -> Any:
        """Calls that method of `_Models` in drivers/main.py."""
        assert self._child.stdin and self._child.stdout
        with self._in_use:
            if not self.is_alive:
                raise Cancelled
            self._log.seek(0)  # The engine shares this position.
            self._log.truncate()
            self._request = time.monotonic(), timeout_s
            try:
                pickle.dump((method, arguments), self._child.stdin, pickle.HIGHEST_PROTOCOL)
                self._child.stdin.flush()
                problem, answer = pickle.load(self._child.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                error = self._cause_of_death()
                self.close()
                raise error from None
            except BaseException:  # An answer that was left unread would be taken for the next.
                self.close()
                raise
            finally:
                self._request = None
            if problem:
                raise EngineError(self._with_log(problem))
            return answer

    def close(self) -> None:
        """Another thread may call this, which cancels a request that is under way."""
        self._stop(Cancelled())
        with self._in_use:
            if self.is_alive:
                self.is_alive = False
                self._child.stop()
                for file in filter(None, (self._child.stdin, self._child.stdout, self._log)):
                    with suppress(OSError):
                        file.close()

    def _watch(self) -> None:
        while self.is_alive:
            time.sleep(_POLL_S)
            if request := self._request:
                elapsed_s, timeout_s = time.monotonic() - request[0], request[1]
                if elapsed_s > timeout_s:
                    self._stop(
                        EngineHangError(
                            f"it did not finish within {timeout_s:g} s, so it was stopped"
                        )
                    )
                elif elapsed_s > _CANCEL_GRACE_S and self._abandoned():
                    self._stop(Cancelled())

    def _stop(self, cause: Exception) -> None:
        self._stopped_for = self._stopped_for or cause
        self._child.kill()

    def _cause_of_death(self) -> Exception:
        how = how_it_ended(self._child.wait())
        return self._stopped_for or EngineError(self._with_log(f"its process {how}"))

    def _with_log(self, problem: str) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        lines = [line for line in lines if not line.startswith("INFO:")]
        return "\n  ".join([problem, *lines[-_LOG_LINES_SHOWN:]])
