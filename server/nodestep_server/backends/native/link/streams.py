"""Sockets and serial ports behind one interface, which needs no file descriptor.

On Windows a serial port has none. Every failure of a stream is an OSError.
"""

from __future__ import annotations

import socket
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import serial
    from serial import rfc2217

POLL_S = 0.1
WRITE_TIMEOUT_S = 10


class Stream(Protocol):
    def read(self) -> bytes:
        """What has arrived. It waits about POLL_S for the first byte, and then returns none."""

    def write(self, data: bytes) -> None: ...

    def interrupt(self) -> None:
        """Ends another thread's `read` early, before `close`."""

    def close(self) -> None: ...


class SocketStream:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        connection.settimeout(POLL_S)

    def read(self) -> bytes:
        try:
            data = self._connection.recv(1 << 16)
        except TimeoutError as error:
            if error.errno:  # The system has given up on the connection.
                raise
            return b""
        if not data:
            raise ConnectionError("the other end closed it")
        return data

    def write(self, data: bytes) -> None:
        deadline = time.monotonic() + WRITE_TIMEOUT_S
        while data:
            try:
                data = data[self._connection.send(data) :]
            except TimeoutError:
                if time.monotonic() > deadline:
                    raise TimeoutError("writing to it timed out") from None

    def interrupt(self) -> None:
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._connection.close()


class SerialStream:
    """`port` is open, with POLL_S as its time-out for reading, and one for writing."""

    def __init__(self, port: serial.Serial | rfc2217.Serial) -> None:
        self.port = port

    def read(self) -> bytes:
        try:
            first = self.port.read(1)
        except OSError as error:
            # Wine reports a quiet line as ERROR_TIMEOUT, and pyserial keeps only the text of that.
            if not str(error).endswith(", 1460))"):
                raise
            return b""
        return first and first + self.port.read(self.port.in_waiting)

    def write(self, data: bytes) -> None:
        self.port.write(data)

    def interrupt(self) -> None:
        # A read from a serial server cannot be cancelled, and ends after POLL_S.
        if hasattr(self.port, "cancel_read"):
            self.port.cancel_read()

    def close(self) -> None:
        self.port.close()
