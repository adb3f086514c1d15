"""serial://, rfc2217:// and tcp:// targets: what their text means, and how each is opened."""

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
from serial import rfc2217

from nodestep_proto.errors import LimitError, UsageError
from nodestep_server.backends.native.link.handshake import NoBoard
from nodestep_server.backends.native.link.streams import (
    POLL_S,
    WRITE_TIMEOUT_S,
    SerialStream,
)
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
        """Returns whether a pulse was sent. Only the board can show that it took effect."""
        return False

    def revive_board(self) -> bool:
        """For a board that does not answer. Returns whether its power was cycled."""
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
        self._peer, self.identity = _peer(url)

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


class _PortAddress(Address):
    """A serial port, here or on a server."""

    def __init__(self, url: str) -> None:
        super().__init__(url, "baud", "dtr", "rts", "reset")
        self._baud = int(self._number("baud", 115_200, int))
        self._levels = {line: self._switch(line) for line in ("dtr", "rts")}
        pulses = {line: {line: not level} for line, level in self._levels.items()}
        # An ESP32 board resets only while RTS is on and DTR is off.
        pulses["esp32"] = {"dtr": False, "rts": True}
        reset = self._options.get("reset")
        if reset not in (None, *pulses):
            raise UsageError(f"{url}: reset is dtr, rts or esp32, not {reset!r}")
        self._pulse = pulses[reset] if reset else {}

    def reset_board(self, wire: Wire) -> bool:
        if not self._pulse or wire.lost or not isinstance(wire.stream, SerialStream):
            return False
        try:
            for line, level in self._pulse.items():
                setattr(wire.stream.port, line, level)
            time.sleep(_RESET_PULSE_S)
            for line in reversed(self._pulse):
                setattr(wire.stream.port, line, self._levels[line])
        except (OSError, ValueError):
            return False
        return True


class SerialAddress(_PortAddress):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        device = re.fullmatch(_DEVICE, unquote(url.removeprefix("serial://").partition("?")[0]))
        if not device:
            raise UsageError(f"{url!r} names no device: give one like serial://{_EXAMPLE}")
        self._device = device[1]
        is_path = self._device.startswith("/")
        self.identity = os.path.realpath(self._device) if is_path else self._device.upper()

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


class Rfc2217Address(_PortAddress):
    def __init__(self, url: str, confirms_lines: bool = True) -> None:
        super().__init__(url)
        _, self.identity = _peer(url)
        self._port_url = url.partition("?")[0] + ("" if confirms_lines else "?ign_set_control")

    def open(self, log: Callable[[str], None]) -> Wire:
        port = rfc2217.Serial(baudrate=self._baud, timeout=POLL_S)
        port.port = self._port_url
        port.dtr, port.rts = self._levels["dtr"], self._levels["rts"]
        try:
            port.open()
        except ValueError as error:
            raise UsageError(f"{self.url} refuses the port's settings: {error}") from error
        except OSError as error:
            raise NoBoard(
                f"cannot open the serial server's port ({error})",
                "Check that the server listens there and is free. For a raw bridge, use tcp://",
            ) from error
        return Wire(SerialStream(port), log, _BITS_PER_BYTE / self._baud)


def parse_address(url: str) -> Address:
    if url.startswith("serial:"):
        return SerialAddress(url)
    return Rfc2217Address(url) if url.startswith("rfc2217:") else TcpAddress(url)


def _peer(url: str) -> tuple[tuple[str, int], str]:
    """The host and the port, and the board's identity."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port or parts.path.strip("/") or parts.username:
        scheme = url.partition(":")[0]
        raise UsageError(f"{url!r} is not a board's address: give {scheme}://HOST:PORT")
    return (host, port), f"{'127.0.0.1' if host == 'localhost' else host}:{port}"


def _error_number(error: OSError) -> int | None:
    """On Windows pyserial keeps only the text of the cause, and a port in use denies access."""
    causes = {"PermissionError(": errno.EBUSY, "FileNotFoundError(": errno.ENOENT}
    return error.errno or next((causes[name] for name in causes if name in str(error)), None)


def _open_failure(number: int | None) -> tuple[str, str]:
    if number == errno.EACCES:
        return "permission denied", "Join the device's group, often dialout, and log in again"
    # Imported late, since it needs a function of Windows that Wine 8 lacks.
    from serial.tools.list_ports import comports

    found = ", ".join(sorted(port.device for port in comports())) or "none"
    finding = "there is no such device" if number == errno.ENOENT else "cannot open the port"
    if number != errno.ENOENT:
        finding += f" ({os.strerror(number) if number else 'it is not a serial one'})"
    advice = f"Check the cable and the name. Serial ports here: {found}"
    if sys.platform == "linux":
        advice += ". A name in /dev/serial/by-id/ stays the same when the board is plugged in again"
    return finding, advice
