"""An open byte stream to a board. A thread reads it, so that no adapter's buffer overflows."""

from __future__ import annotations

import os
import queue
import select
import threading
import time
from collections.abc import Callable
from typing import Protocol

from nodestep_server.backends.native.link.frames import Decoder, Frame, encode

_POLL_MS = 100
_WRITE_TIMEOUT_MS = 10_000
_GATHER_S = 0.0005
"""A pause within a frame, since a UART would otherwise wake us for every byte."""


class Stream(Protocol):
    """A socket or a serial port."""

    def fileno(self) -> int: ...

    def close(self) -> None: ...


class WireLost(Exception):  # noqa: N818
    """The cable was pulled, or the other end has closed."""


class Wire:
    def __init__(self, stream: Stream, log: Callable[[str], None], byte_s: float = 0) -> None:
        self.stream, self.decoder = stream, Decoder()
        self.byte_s = byte_s
        """How long one byte takes, where that is known."""
        self.bytes_sent = self.bytes_received = 0
        self.last_received = 0.0
        self.last_line = ""
        self.lost = ""
        self._log = log
        self._file = stream.fileno()
        self._arrived: queue.SimpleQueue[tuple[float, Frame] | None] = queue.SimpleQueue()
        self._woken, self._wake = os.pipe()
        self._writing = threading.Lock()
        self._closed = False
        os.set_blocking(self._file, False)
        self._reader = threading.Thread(target=self._read, name="link reader", daemon=True)
        self._reader.start()

    def send(self, frame: Frame) -> None:
        data = encode(frame)
        self.bytes_sent += len(data)
        with self._writing:
            while data and not self.lost:
                try:
                    data = data[os.write(self._file, data) :]
                except BlockingIOError:
                    if not _poller(select.POLLOUT, self._file).poll(_WRITE_TIMEOUT_MS):
                        self.lost = "writing to it timed out"
                except OSError as error:
                    self.lost = error.strerror or str(error)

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
            if self._closed:
                return
            self._closed = True
        os.close(self._wake)
        self._reader.join()
        os.close(self._woken)
        self.stream.close()

    def _read(self) -> None:
        poller = _poller(select.POLLIN, self._file, self._woken)
        while not self.lost:
            try:
                if poller.poll(_POLL_MS) and not self.lost:
                    self._take(os.read(self._file, 1 << 16))
            except BlockingIOError:
                pass
            except OSError as error:
                self.lost = error.strerror or str(error)
        for line in self.decoder.flush():
            self._print(line)
        self._arrived.put(None)

    def _take(self, data: bytes) -> None:
        if not data:
            self.lost = "the other end closed it"
            return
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


def _poller(event: int, *files: int) -> select.poll:
    poller = select.poll()
    for file in files:
        poller.register(file, event)
    return poller
