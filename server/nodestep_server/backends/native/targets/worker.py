"""Starts and watches a worker process, and is the channel to the runtime inside it."""

from __future__ import annotations

import mmap
import os
import select
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, BinaryIO

import _cffi_backend

from nodestep_proto.errors import TargetError
from nodestep_proto.support.processes import apart, handle_of, how_it_ended
from nodestep_server.backends.native.agent import Channel, TargetCrash, TargetReset
from nodestep_server.c_runtime import ffi, lib

_POLL_MS = 50
_READ_BYTES = 1 << 16
_MAX_LINE_BYTES = 4096
_CANCEL_GRACE_S = 2.0
"""How long a node may carry on for a caller who has left, before the worker is replaced."""


class Worker(Channel):
    max_request_bytes = lib.NS_WORKER_MAX_REQUEST

    def __init__(
        self,
        image: bytes,
        memory_bytes: int,
        node_timeout_s: float,
        threads: int = 1,
        libraries: Sequence[Path] = (),
        log: Callable[[str], None] | None = None,
    ) -> None:
        """`log` gets each line that a kernel prints. Without it, they go to stderr."""
        self._node_timeout_s = node_timeout_s
        self._unread = bytearray()
        self._read_ahead = _READ_BYTES
        self._crash: TargetCrash | None = None
        self._socket, self._theirs = _socket_pair()
        with _shared_file() as shared:
            # Whole pages of progress, then the image.
            image_offset = ffi.sizeof("ns_worker_progress")
            image_offset += -image_offset % mmap.ALLOCATIONGRANULARITY
            shared.write(bytes(image_offset))
            shared.write(image)
            shared.flush()
            self._pages = mmap.mmap(shared.fileno(), image_offset)
            self._progress = ffi.cast("ns_worker_progress *", ffi.from_buffer(self._pages))
            self._progress.node = lib.NS_NONE
            script = Path(__file__).with_name("worker_main.py")
            paths = [script.parents[4], Path(_cffi_backend.__file__).parent]
            files = [handle_of(self._theirs), handle_of(shared)]
            numbers = [*files, image_offset, len(image), memory_bytes, threads]
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", script, *paths, *map(str, numbers), *libraries],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if log else 2,
                stderr=subprocess.STDOUT,
                **apart(*files),
            )
        self._watcher = threading.Thread(target=self._hang_up_after_exit, daemon=True)
        self._watcher.start()
        self._logger = None
        if log:
            self._logger = threading.Thread(
                target=_forward_lines, args=(self._process.stdout, log), daemon=True
            )
            self._logger.start()
        self._has_data = _waiter(self._socket)

    def send(self, request: bytes) -> None:
        self._progress.cancel = 0
        # Reading ahead into a large record would mean copying all of it to join it up again.
        self._read_ahead = 0 if request[0] == lib.NS_COMMAND_READ else _READ_BYTES
        try:
            self._socket.sendall(len(request).to_bytes(4, "little") + request)
        except OSError:
            raise self._cause_of_death() from None

    def receive(self, count: int, abandoned: Callable[[], bool]) -> bytes:
        unread = self._unread
        if count > len(unread) + _READ_BYTES:
            return self._receive_large(count, abandoned)
        while len(unread) < count:
            unread += self._read(max(count - len(unread), self._read_ahead), 0, abandoned)
        data = bytes(unread[:count])
        del unread[:count]
        return data

    def has_unread(self) -> bool:
        return bool(self._unread)

    def close(self) -> None:
        self._process.kill()
        self._watcher.join()
        assert self._process.stdin
        self._process.stdin.close()
        self._socket.close()
        self._theirs.close()
        if self._logger:
            self._logger.join(_CANCEL_GRACE_S)

    def _hang_up_after_exit(self) -> None:
        """We keep the worker's end open, or Windows would drop what it sent before a crash."""
        self._process.wait()
        with suppress(OSError):
            self._theirs.shutdown(socket.SHUT_RDWR)

    def _receive_large(self, count: int, abandoned: Callable[[], bool]) -> bytes:
        pieces = [bytes(self._unread)] if self._unread else []
        missing = count - len(self._unread)
        self._unread.clear()
        while missing > 0:
            # No kernel runs in the middle of a record, so waiting for all of it cannot hang.
            pieces.append(self._read(missing, socket.MSG_WAITALL, abandoned))
            missing -= len(pieces[-1])
        return b"".join(pieces)

    def _read(self, count: int, flags: int, abandoned: Callable[[], bool]) -> bytes:
        if self._crash:
            raise self._crash
        try:
            self._wait(abandoned)
        except TargetCrash as hang:
            return self._last_words(hang)
        try:
            data = self._socket.recv(count, flags)
        except OSError:
            data = b""
        return data or self._last_words(self._cause_of_death())

    def _last_words(self, crash: TargetCrash) -> bytes:
        """The records that the worker still held. The crash is raised once they have been read."""
        self._crash = crash
        if crash.node is None:
            raise crash
        return bytes(ffi.buffer(self._progress.pending)[: self._progress.pending_bytes])

    def _wait(self, abandoned: Callable[[], bool]) -> None:
        progress = self._progress
        beats, since = progress.beats, time.monotonic()
        while True:
            progress.cancel = progress.cancel or abandoned()
            if self._has_data():
                return
            if beats != progress.beats:
                beats, since = progress.beats, time.monotonic()
            stalled_s = time.monotonic() - since
            if progress.cancel and stalled_s > _CANCEL_GRACE_S:
                self._process.kill()
                raise TargetReset("the worker was restarted to stop a cancelled call")
            if stalled_s > self._node_timeout_s:
                self._process.kill()
                raise TargetCrash(
                    f"it did not finish within {self._node_timeout_s:g} s, so it was stopped. "
                    "If it is only slow, raise the node time-out",
                    self._running_node(),
                )

    def _running_node(self) -> int | None:
        node: int = self._progress.node
        return None if node == lib.NS_NONE else node

    def _cause_of_death(self) -> TargetCrash:
        try:
            status = self._process.wait(_CANCEL_GRACE_S)
        except subprocess.TimeoutExpired:
            return TargetCrash("the worker process closed its pipe", self._running_node())
        if failure := ffi.string(self._progress.failure):
            raise TargetError(failure.decode(errors="replace"))
        return TargetCrash(f"the worker process {how_it_ended(status)}", self._running_node())


def _forward_lines(output: IO[bytes], log: Callable[[str], None]) -> None:
    with output:
        while line := output.readline(_MAX_LINE_BYTES):
            log(line.decode(errors="replace").rstrip("\r\n"))


def _waiter(stream: socket.socket) -> Callable[[], object]:
    """Waits briefly for data. `selectors` would add microseconds to every request."""
    if sys.platform == "win32":
        return lambda: select.select([stream], [], [], _POLL_MS / 1000)[0]
    poller = select.poll()
    poller.register(stream, select.POLLIN)
    return lambda: poller.poll(_POLL_MS)


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        if end.family == socket.AF_INET:  # As on Windows.
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return pair


def _shared_file() -> BinaryIO:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("nodestep-image"), "r+b")
    return tempfile.TemporaryFile()
