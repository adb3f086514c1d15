"""The framing of GDB's remote serial protocol, over TCP."""

from __future__ import annotations

import re
import select
import socket
import time
from collections.abc import Callable

from nodestep_proto.errors import LinkError

_PACKET = re.compile(rb"\$([^#$]*)#(..)", re.DOTALL)
_RUN = re.compile(rb"\*(.)", re.DOTALL)
_CONSOLE_OUTPUT = re.compile(rb"O((?:[0-9a-fA-F]{2})*)")
_RUN_BIAS = 29
_MAX_PENDING_BYTES = 1 << 20
_MAX_RESENDS = 3


class Packets:
    """The protocol has no sequence numbers, so anything unexpected is an error, never a retry."""

    def __init__(
        self, connection: socket.socket, name: str, timeout_s: float, log: Callable[[str], None]
    ) -> None:
        self.name, self.timeout_s = name, timeout_s
        self.uses_acks = True
        self.sent = 0
        self.has_heard = False
        self._connection, self._log = connection, log
        self._pending = self._last = b""
        self._resends = 0
        connection.settimeout(timeout_s)

    def request(self, text: str) -> bytes:
        self.send(text)
        reply = self.receive(self.timeout_s)
        if reply is None:
            raise LinkError(f"{self.name} did not answer {text[:24]!r} in {self.timeout_s:g} s")
        return reply

    def console_text(self, text: str) -> str:
        """What the stub prints for a request, which is then not logged."""
        lines: list[str] = []
        log, self._log = self._log, lines.append
        try:
            reply = self.request(text)
        finally:
            self._log = log
        # Some stubs give the text as their reply.
        if re.fullmatch(rb"([0-9a-fA-F]{2})+", reply):
            lines.append(bytes.fromhex(reply.decode()).decode(errors="replace"))
        return "\n".join(lines).strip()

    def send(self, text: str) -> None:
        # A reply that nobody asked for would be taken for the answer to this request. Before the
        # first, a stub may say that it has halted the program.
        if self.sent and (extra := self.receive(0)) is not None:
            raise LinkError(f"{self.name} sent {extra[:24]!r}, which answers no request")
        body = text.encode()
        self._last, self._resends = b"$%s#%02x" % (body, sum(body) % 256), 0
        self.sent += 1
        self._write(self._last)

    def interrupt(self) -> None:
        self._write(b"\x03")

    def receive(self, seconds: float) -> bytes | None:
        """The next reply, or None if there is none in that time. Console output is logged."""
        deadline = time.monotonic() + seconds
        while True:
            body = self._take_packet()
            if body is None:
                if not self._fill(deadline - time.monotonic()):
                    return None
            elif output := _CONSOLE_OUTPUT.fullmatch(body):
                for line in bytes.fromhex(output[1].decode()).splitlines():
                    self._log(line.decode(errors="replace"))
            else:
                return body
            if seconds and time.monotonic() > deadline + self.timeout_s:
                return None  # A stub that never stops talking has not answered either.

    def discard(self, quiet_s: float) -> None:
        """Drops all that has arrived, until the stub has been quiet for that long."""
        deadline = time.monotonic() + self.timeout_s
        while self._pending or self._fill(quiet_s):
            if self.uses_acks and b"#" in self._pending:
                self._write(b"+")
            self._pending = b""
            if time.monotonic() > deadline:
                raise LinkError(f"{self.name} does not stop sending")

    def close(self) -> None:
        self._connection.close()

    def _take_packet(self) -> bytes | None:
        self._pending = self._pending.lstrip(b"+")
        if self._pending.startswith(b"-") and self.uses_acks and self._resends < _MAX_RESENDS:
            self._pending, self._resends = self._pending[1:], self._resends + 1
            self._write(self._last)
            return self._take_packet()
        found = _PACKET.match(self._pending)
        if not found:
            if self._pending and (self._pending.rfind(b"$") != 0 or self._is_overlong()):
                junk, self._pending = self._pending[:24], b""
                raise LinkError(f"{self.name} sent {junk!r}, which is not GDB's remote protocol")
            return None
        self._pending = self._pending[found.end() :]
        if self.uses_acks:
            self._write(b"+")
        if found[2].lower() != b"%02x" % (sum(found[1]) % 256):
            raise LinkError(f"{self.name} sent a packet with a wrong checksum")
        return _expand_runs(found[1])

    def _is_overlong(self) -> bool:
        return len(self._pending) > _MAX_PENDING_BYTES

    def _fill(self, seconds: float) -> bool:
        try:
            if not select.select([self._connection], [], [], max(seconds, 0))[0]:
                return False
            data = self._connection.recv(1 << 16)
        except (OSError, ValueError) as error:
            raise LinkError(f"the link to {self.name} was lost: {error}") from error
        if not data:
            raise LinkError(f"{self.name} closed the connection")
        self._pending, self.has_heard = self._pending + data, True
        return True

    def _write(self, data: bytes) -> None:
        try:
            self._connection.sendall(data)
        except OSError as error:
            raise LinkError(f"the link to {self.name} was lost: {error}") from error


def _expand_runs(body: bytes) -> bytes:
    """`*` and a count repeat the character before them."""
    first, *rest = _RUN.split(body)
    expanded = bytearray(first)
    for count, following in zip(rest[::2], rest[1::2], strict=True):
        expanded += expanded[-1:] * (count[0] - _RUN_BIAS) + following
    return bytes(expanded)


def unescape(binary: bytes) -> bytes:
    return re.sub(rb"\}(.)", lambda found: bytes([found[1][0] ^ 0x20]), binary, flags=re.DOTALL)
