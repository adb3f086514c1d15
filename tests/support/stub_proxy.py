"""Stands between nodestep and a real GDB stub. It records requests, and can be slow or faulty.

with running_micro_firmware(board, elf) as board, StubProxy(board.url) as proxy:
    proxy.spoil(12, "error")
"""

import re
import select
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

_PIECE = re.compile(rb"\$([^#]*)#..|[^$]", re.DOTALL)


def framed(body):
    return b"$%s#%02x" % (body, sum(body) % 256)


def _with_a_bit_flipped(body):
    packet = bytearray(framed(body))
    packet[1 + len(body) // 2 if body else -1] ^= 1
    return bytes(packet)


_SPOILED_REPLIES = {
    "lost": lambda body: b"",
    "noise": lambda body: b"\xfe\x00boot: \x7f" + framed(body),
    "flipped": _with_a_bit_flipped,
    "short": lambda body: framed(body[:-2] or b"?"),  # An empty reply would be a valid refusal.
    "twice": lambda body: 2 * framed(body),
}
FAULTS = ["drop", "stall", "error", *_SPOILED_REPLIES]


class StubProxy:
    def __init__(self, stub_url, *, latency_s=0, breakpoints=None, answer=None):
        """`breakpoints` is how many the chip has. `answer(request)` may give the bodies of packets
        to send in the stub's place."""
        self.latency_s, self.breakpoints, self.answer = latency_s, breakpoints, answer
        self.requests = []
        """Of the latest connection."""
        self.placed = set()
        """The breakpoints that it has left."""
        self.running_s = 0
        """How long the stub has taken to answer requests to continue."""
        self._spoiled = None, None
        self._stub = urlsplit(stub_url).hostname, urlsplit(stub_url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._busy = threading.Lock()
        self.url = f"gdb://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def spoil(self, position, fault):
        """From the next connection on, that request meets one of FAULTS."""
        self._spoiled = position, fault

    def writes(self):
        """The requests that change memory or registers."""
        return [each for each in self.requests if each.startswith(("M", "X", "G", "P", "vFlash"))]

    def wait_until_free(self):
        with self._busy:
            pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while host := self._listener.accept()[0]:
                with self._busy, suppress(OSError), host:
                    self.requests, self.placed, self._fault = [], set(), None
                    with socket.create_connection(self._stub) as stub:
                        self._carry(host, stub)

    def _carry(self, host, stub):
        pending = {host: b"", stub: b""}
        for each in pending:
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            source = select.select(list(pending), [], [])[0][0]
            if not (data := source.recv(1 << 16)):
                return
            pending[source] += data
            while piece := _PIECE.match(pending[source]):
                pending[source] = pending[source][piece.end() :]
                if self._fault == "stall":
                    continue
                if piece[1] is None:
                    (stub if source is host else host).sendall(piece[0])
                elif source is host:
                    self._request(piece[1], host, stub)
                else:
                    if self.requests[-1:] == ["c"]:
                        self.running_s += time.perf_counter() - self._sent_at
                    host.sendall(_SPOILED_REPLIES.get(self._fault, framed)(piece[1]))
                    self._fault = None

    def _request(self, body, host, stub):
        position, fault = self._spoiled
        self._fault = fault if position == len(self.requests) else None
        self.requests.append(request := body.decode())
        time.sleep(self.latency_s)
        self._sent_at = time.perf_counter()
        if self._fault == "drop":
            raise ConnectionAbortedError
        is_full = request.startswith("Z") and len(self.placed) == self.breakpoints
        if self._fault == "error" or is_full:
            self._fault = None
            host.sendall(framed(b"E01"))
        elif self.answer and (bodies := self.answer(request)):
            host.sendall(b"".join(map(framed, bodies)))
        elif self._fault != "stall":
            if request.startswith("Z"):
                self.placed.add(request[1:])
            elif request.startswith("z"):
                self.placed.discard(request[1:])
            stub.sendall(framed(body))
