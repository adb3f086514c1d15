"""serial:// and tcp:// targets: what their text means, and how each is opened."""

from __future__ import annotations

import errno
import math
import os
import re
import socket
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from urllib.parse import parse_qsl, unquote, urlsplit

import serial
from serial.tools.list_ports import comports

from nodestep_proto.errors import LimitError, UsageError
from nodestep_server.backends.native.link.handshake import NoBoard
from nodestep_server.backends.native.link.streams import POLL_S, WRITE_TIMEOUT_S, SerialStream
from nodestep_server.backends.native.link.wire import Wire

_SWITCH = {"on": True, "1": True, "true": True, "off": False, "0": False, "false": False}
_RESET_PULSE_S = 0.1
_BITS_PER_BYTE = 10
_DEVICE, _EXAMPLE = (
    (r"(?i)/?(?:\\\\\.\\)?(COM\d+)", "COM5")
    if sys.platform == "win32"
    else (r"(/[^\0]*)", "/dev/ttyACM0")
)


class Address(ABC):
    identity: str
    """The same for every spelling of one board."""

    def __init__(self, url: str, *own_options: str) -> None:
        self.url = url
        known = [*own_options, "timeout", "pack"]
        given = parse_qsl(url.partition("?")[2], keep_blank_values=True)
        self._options = dict(given)
        for name, _ in given:
            if name not in known:
                raise UsageError(f"{url}: there is no option {name!r}, only {', '.join(known)}")
        if len(given) != len(self._options):
            raise UsageError(f"{url}: an option is given twice")
        self.timeout_s = self._number("timeout", 5.0, float)
        self.pack = self._switch("pack")

    @abstractmethod
    def open(self, log: Callable[[str], None]) -> Wire:
        """Raises NoBoard if the port or the connection cannot be opened."""

    def reset_board(self, wire: Wire) -> bool:
        """Returns whether the board could be reset."""
        return False

    def _switch(self, name: str) -> bool:
        text = self._options.get(name, "on")
        if text.lower() not in _SWITCH:
            raise UsageError(f"{self.url}: {name} is on or off, not {text!r}")
        return _SWITCH[text.lower()]

    def _number(self, name: str, default: float, convert: Callable[[str], float]) -> float:
        text = self._options.get(name)
        try:
            value = default if text is None else convert(text)
        except ValueError:
            value = 0
        if not 0 < value < math.inf:
            raise UsageError(f"{self.url}: {name} is a number above 0, not {text!r}")
        return value


class TcpAddress(Address):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        try:
            parts = urlsplit(url)
            host, port = parts.hostname, parts.port
        except ValueError:
            host = port = None
        if not host or not port or parts.path.strip("/") or parts.username:
            raise UsageError(f"{url!r} is not a board's address: give tcp://HOST:PORT")
        self._peer = host, port
        self.identity = f"{'127.0.0.1' if host == 'localhost' else host}:{port}"

    def open(self, log: Callable[[str], None]) -> Wire:
        try:
            stream = socket.create_connection(self._peer, self.timeout_s)
        except (OSError, UnicodeError) as error:
            raise NoBoard(
                f"cannot connect ({getattr(error, 'strerror', None) or error})",
                "Check that the board, or its serial bridge, listens there",
            ) from error
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return Wire(stream, log)


class SerialAddress(Address):
    def __init__(self, url: str) -> None:
        super().__init__(url, "baud", "dtr", "rts", "reset")
        device = re.fullmatch(_DEVICE, unquote(url.removeprefix("serial://").partition("?")[0]))
        if not device:
            raise UsageError(f"{url!r} names no device: give one like serial://{_EXAMPLE}")
        self._device = device[1]
        is_path = self._device.startswith("/")
        self.identity = os.path.realpath(self._device) if is_path else self._device.upper()
        self._baud = int(self._number("baud", 115_200, int))
        self._levels = {line: self._switch(line) for line in ("dtr", "rts")}
        self._reset_line = self._options.get("reset")
        if self._reset_line not in (None, *self._levels):
            raise UsageError(f"{url}: reset is dtr or rts, not {self._reset_line!r}")

    def open(self, log: Callable[[str], None]) -> Wire:
        try:
            port = serial.Serial(
                baudrate=self._baud, timeout=POLL_S, write_timeout=WRITE_TIMEOUT_S, exclusive=True
            )
            port.port, port.dtr, port.rts = self._device, self._levels["dtr"], self._levels["rts"]
            port.open()
        except (ValueError, OverflowError) as error:
            raise UsageError(f"{self._device} cannot run at {self._baud} baud: {error}") from error
        except OSError as error:
            number = _error_number(error)
            if number in (errno.EBUSY, errno.EAGAIN):
                raise LimitError(
                    f"another program has {self._device} open: close any serial monitor"
                ) from error
            raise NoBoard(*_open_failure(number)) from error
        return Wire(SerialStream(port), log, _BITS_PER_BYTE / self._baud)

    def reset_board(self, wire: Wire) -> bool:
        if not self._reset_line or not isinstance(wire.stream, SerialStream):
            return False
        level = self._levels[self._reset_line]
        try:
            setattr(wire.stream.port, self._reset_line, not level)
            time.sleep(_RESET_PULSE_S)
            setattr(wire.stream.port, self._reset_line, level)
        except OSError:
            return False
        return True


def _error_number(error: OSError) -> int | None:
    """On Windows pyserial keeps only the text of the cause, and a port in use denies access."""
    causes = {"PermissionError(": errno.EBUSY, "FileNotFoundError(": errno.ENOENT}
    return error.errno or next((causes[name] for name in causes if name in str(error)), None)


def _open_failure(number: int | None) -> tuple[str, str]:
    if number == errno.EACCES:
        return "permission denied", "Join the device's group, often dialout, and log in again"
    found = ", ".join(sorted(port.device for port in comports())) or "none"
    finding = "there is no such device" if number == errno.ENOENT else "cannot open the port"
    if number != errno.ENOENT:
        finding += f" ({os.strerror(number) if number else 'it is not a serial one'})"
    return finding, f"Check the cable and the name. Serial ports here: {found}"
