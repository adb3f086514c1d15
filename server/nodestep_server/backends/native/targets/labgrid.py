"""labgrid://PLACE. The place is held from its first use until the server stops."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote, urlencode

from nodestep_proto.errors import Error, LimitError, LinkError, UsageError
from nodestep_server.backends.base import Cancelled, TargetSettings
from nodestep_server.backends.native.link.addresses import Address, Rfc2217Address, TcpAddress
from nodestep_server.backends.native.link.labgrid_place import Place
from nodestep_server.backends.native.link.wire import Wire
from nodestep_server.backends.native.targets.wired import WiredHold, WiredPlatform
from nodestep_server.events import Events
from nodestep_server.model.options import ModelOptions

_log = logging.getLogger(__name__)

_LINE_OPTIONS = ("baud", "dtr", "rts", "reset")
_RETRY_S = 1
_TRUSTED_S = 10
"""Asking takes a second, which is too long for each of a sweep's sessions."""


class _PlaceAddress(Address):
    def __init__(self, url: str) -> None:
        super().__init__(url, "port", *_LINE_OPTIONS)
        name = unquote(url.removeprefix("labgrid://").partition("?")[0])
        if not re.fullmatch(r"[^\s\0/]+", name):
            raise UsageError(
                f"{url!r} names no place: give labgrid://PLACE, and set LG_COORDINATOR to HOST:PORT"
            )
        self.place = Place(name)
        self.identity = f"labgrid {os.environ.get('LG_COORDINATOR')} {name}"
        self._port: Address

    def choose_port(self, ports: Mapping[str, Mapping[str, Any]]) -> None:
        names = [each for each in ports if self._options.get("port", each) == each]
        if len(names) != 1:
            found = f"{', '.join(ports)}: choose one with ?port=NAME" if ports else "none"
            raise UsageError(f"{self.url} needs one serial port, and the place has {found}")
        port = ports[names[0]]
        if port.get("extra", {}).get("proxy_required"):
            raise UsageError(f"{self.url} is reached only through SSH: run nodestep beside it")
        if not port.get("port"):
            raise LinkError(f"{self.url}: its serial port is not available. Check the cable")
        peer = f"{port['host']}:{port['port']}"
        given = {name: self._options[name] for name in _LINE_OPTIONS if name in self._options}
        if port.get("protocol") != "raw":
            query = urlencode({"baud": port.get("speed", 115_200)} | given)
            # ser2net confirms no change to a line that its device lacks.
            self._port = Rfc2217Address(f"rfc2217://{peer}?{query}", confirms_lines=False)
        elif given:
            raise UsageError(f"{self.url}: its port is a raw one, with no {', '.join(given)}")
        else:
            self._port = TcpAddress(f"tcp://{peer}")

    def open(self, log: Callable[[str], None]) -> Wire:
        return self._port.open(log)

    def reset_board(self, wire: Wire) -> bool:
        return self._port.reset_board(wire) if "reset" in self._options else self._cycle_power()

    def revive_board(self) -> bool:
        """Many labs leave a board switched off. One that is held by hand is left as it is."""
        return self.place.is_ours and self._cycle_power()

    def _cycle_power(self) -> bool:
        try:
            self.place.cycle_power()
        except LinkError as error:
            _log.warning("the board was not reset: %s", error)
            return False
        return True


class LabgridPlatform(WiredPlatform):
    _address: _PlaceAddress

    def __init__(self, url: str, settings: TargetSettings) -> None:
        super().__init__(_PlaceAddress(url), settings)
        self._trusted_until = 0.0

    def acquire(
        self, options: ModelOptions, events: Events, abandoned: Callable[[], bool]
    ) -> WiredHold:
        if time.monotonic() >= self._trusted_until:
            self._take_place(options.wait_s, events, abandoned)
        return super().acquire(options, events, abandoned)

    def close(self) -> None:
        try:
            self._address.place.close()
        except Error as error:
            _log.warning("%s", error)

    def _take_place(self, wait_s: float, events: Events, abandoned: Callable[[], bool]) -> None:
        deadline, has_told = time.monotonic() + wait_s, False
        while not abandoned():
            try:
                self._address.choose_port(self._address.place.take())
            except LimitError as held:
                if not wait_s:
                    raise LimitError(f"{held}. To wait for it, give --wait SECONDS") from None
                if time.monotonic() > deadline:
                    raise LimitError(f"{held}, still after {wait_s:g} s") from None
                if not has_told:
                    events.notice(f"waiting, since {held}")
                    has_told = True
                time.sleep(_RETRY_S)
            else:
                self._trusted_until = time.monotonic() + _TRUSTED_S
                return
        raise Cancelled
