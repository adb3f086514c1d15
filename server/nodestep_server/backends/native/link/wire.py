"""An open byte stream to a board. A thread reads it, so that no adapter's buffer overflows."""

from __future__ import annotations

import queue
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from nodestep_server.backends.native.link.frames import Decoder, Frame, encode
from nodestep_server.backends.native.link.streams import SocketStream, Stream

_GATHER_S = 0.0005
"""A pause within a frame, since a UART would otherwise wake us for every byte."""


class WireLost(Exception):  # noqa: N818
    """The cable was pulled, or the other end has closed."""


class Wire:
    def __init__(
        self, stream: Stream | socket.socket, log: Callable[[str], None], byte_s: float = 0
    ) -> None:
        self.stream = SocketStream(stream) if isinstance(stream, socket.socket) else stream
        self.decoder = Decoder()
        self.byte_s = byte_s
        """How long one byte takes, where that is known."""
        self.bytes_sent = self.bytes_received = 0
        self.last_received = 0.0
        self.last_line = ""
        self.lost = ""
        self._log = log
        self._arrived: queue.SimpleQueue[tuple[float, Frame] | None] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._closed = False
        self._reader = threading.Thread(target=self._read, name="link reader", daemon=True)
        self._reader.start()

    def send(self, frame: Frame) -> None:
        data = encode(frame)
        self.bytes_sent += len(data)
        with self._writing:
            try:
                if not self.lost:
                    self.stream.write(data)
            except OSError as error:
                self._lose(error)

    def receive(self, timeout_s: float) -> tuple[float, Frame] | None:
        """The next frame and when it came. None after the time-out, or early if damage is seen."""
        try:
            arrival = self._arrived.get(timeout=0 if self.lost else max(timeout_s, 0))
            return arrival or self._arrived.get_nowait()
        except queue.Empty:
            if self.lost:
                raise WireLost(self.lost) from None
            return None

    def close(self) -> None:
        self.lost = self.lost or "it was closed"
        with self._writing:
            if not self._closed:
                self.stream.interrupt()
        self._reader.join()

    def _read(self) -> None:
        while not self.lost:
            try:
                if data := self.stream.read():
                    self._take(data)
            except OSError as error:
                self._lose(error)
        # While a dead USB port stays open, its board comes back under another name.
        with self._writing, suppress(OSError):
            self._closed = True
            self.stream.close()
        for line in self.decoder.flush():
            self._print(line)
        self._arrived.put(None)

    def _lose(self, error: OSError) -> None:
        self.lost = self.lost or error.strerror or str(error)

    def _take(self, data: bytes) -> None:
        self.last_received = now = time.monotonic()
        self.bytes_received += len(data)
        damaged = self.decoder.damaged
        for found in self.decoder.feed(data):
            if isinstance(found, str):
                self._print(found)
            else:
                self._arrived.put((now, found))
        if self.decoder.damaged != damaged and self._arrived.empty():
            self._arrived.put(None)
        if self.decoder.within_frame:
            time.sleep(_GATHER_S)

    def _print(self, line: str) -> None:
        self.last_line = line
        self._log(line)
