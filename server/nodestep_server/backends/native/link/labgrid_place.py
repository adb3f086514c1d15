"""A place of a labgrid coordinator, through the command `labgrid-client`.

labgrid is not imported, since it installs a fork of pyserial under the same module name.
"""

from __future__ import annotations

import ast
import getpass
import os
import re
import secrets
import socket
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from nodestep_proto.errors import LimitError, LinkError, UsageError
from nodestep_proto.support.processes import apart
from nodestep_server.backends.base import Cancelled

_TIMEOUT_S = 60
# With these, labgrid-client would act on the places of a file, or drive a board to a state.
_IGNORED_VARIABLES = ("LG_ENV", "LG_STATE", "LG_INITIAL_STATE", "STATE")
_RESOURCE = re.compile(r"^Acquired resource '(.*)' \(.*\):\n((?:  .*\n)+)", re.MULTILINE)


class _Shown(NamedTuple):
    holder: str | None
    serial_ports: Mapping[str, Mapping[str, Any]]
    """Their parameters, by name. They are known only while the place is held."""


class Place:
    """It is acquired under a host name that no other process uses.

    So the coordinator itself refuses to let us release what anybody else holds.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_ours = False
        """Whether we may have acquired it. Otherwise its user may hold it by hand."""
        self._users_host = os.environ.get("LG_HOSTNAME", socket.gethostname())
        self._our_host = f"{self._users_host}-nodestep-{os.getpid()}-{secrets.token_hex(2)}"
        self._user = os.environ.get("LG_USERNAME") or getpass.getuser()
        self._lock = threading.Lock()
        self._is_closed = False

    def take(self) -> Mapping[str, Mapping[str, Any]]:
        """Gives its serial ports. Raises LimitError if somebody else holds it."""
        with self._lock:
            if self._is_closed:
                raise Cancelled
            shown = self._show()
            if shown.holder is None:
                shown = self._acquire()
            self.is_ours = shown.holder == f"{self._our_host}/{self._user}"
            if not self.is_ours and shown.holder != f"{self._users_host}/{self._user}":
                raise LimitError(f"the labgrid place {self.name} is held by {shown.holder}")
            return shown.serial_ports

    def cycle_power(self) -> None:
        self._run("power", "cycle")

    def close(self) -> None:
        """Releases it if we acquired it."""
        with self._lock:
            self._is_closed = True
            if not self.is_ours:
                return
            holder = f"{self._our_host}/{self._user}"
            try:
                self._run("release-from", holder)
            except LinkError as error:
                with suppress(LinkError):
                    if self._show().holder != holder:
                        return
                raise LinkError(
                    f"{error}. Release it with: labgrid-client -p {self.name} release-from {holder}"
                ) from error

    def _acquire(self) -> _Shown:
        self.is_ours = True  # The coordinator may grant it although its answer is lost.
        try:
            self._run("acquire")
        except LinkError:
            if (shown := self._show()).holder is not None:
                return shown
            self.is_ours = False
            raise
        return self._show()

    def _show(self) -> _Shown:
        text = self._run("show")
        name = re.match(r"Place '(.*)':", text)
        holder = re.search(r"^  acquired: (.*)", text, re.MULTILINE)
        if not name or not holder:
            raise LinkError(f"labgrid-client describes {self.name} in an unknown form: upgrade it")
        # labgrid-client would take any part of a name for the whole.
        aliases = "".join(re.findall(r"^  aliases: (.*)", text, re.MULTILINE)).split(", ")
        if self.name not in (name[1], *aliases):
            raise UsageError(f"labgrid has no place {self.name!r}. Did you mean {name[1]!r}?")
        ports = {
            resource: ast.literal_eval(described.strip())["params"]
            for resource, described in _RESOURCE.findall(text)
            if "'cls': 'NetworkSerialPort'" in described
        }
        return _Shown(None if holder[1] == "None" else holder[1], ports)

    def _run(self, *command: str) -> str:
        environment = {k: v for k, v in os.environ.items() if k not in _IGNORED_VARIABLES}
        environment["LG_USERNAME"] = self._user
        environment["LG_HOSTNAME"] = self._our_host if self.is_ours else self._users_host
        shown = f"`labgrid-client -p {self.name} {command[0]}`"
        try:
            done = subprocess.run(
                ["labgrid-client", f"--place={self.name}", *command],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                env=environment,
                timeout=_TIMEOUT_S,
                **apart(),
            )
        except FileNotFoundError:
            raise UsageError(
                "labgrid:// needs the command labgrid-client. Give it an environment of its own, "
                "since it replaces pyserial: pipx install labgrid"
            ) from None
        except subprocess.TimeoutExpired:
            raise LinkError(f"{shown} did not end within {_TIMEOUT_S} s") from None
        if done.returncode:
            said = done.stderr.strip().rpartition("\n")[2].removeprefix("labgrid-client: ")
            coordinator = environment.get("LG_COORDINATOR", "not set")
            raise LinkError(f"{shown} failed: {said.rstrip('.')} (LG_COORDINATOR is {coordinator})")
        return str(done.stdout)
