"""An RFC 2217 serial server in front of a board. pyserial speaks the protocol."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

from serial.rfc2217 import PortManager


class Port:
    """The server's serial port. `on_lines` hears DTR and RTS whenever the client sets one."""

    baudrate, bytesize, parity, stopbits = 9600, 8, "N", 1
    cts = dsr = ri = cd = dtr = rts = False

    def __init__(self, on_lines):
        self._on_lines = on_lines

    def __setattr__(self, name, value):
        super().__setattr__(name, value)
        if name in ("dtr", "rts"):
            self._on_lines(self.dtr, self.rts)

    def reset_input_buffer(self):
        pass

    reset_output_buffer = reset_input_buffer


@contextmanager
def serial_server(board_url, on_lines=lambda dtr, rts: None):
    port, board = Port(on_lines), urlsplit(board_url)

    def serve():
        with suppress(OSError):
            while True:
                with (
                    listener.accept()[0] as host,
                    socket.create_connection((board.hostname, board.port)) as line,
                    suppress(ConnectionError),
                ):
                    _carry(port, host, line)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"rfc2217://127.0.0.1:{listener.getsockname()[1]}", port
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def _carry(port, host, line):
    for each in (host, line):
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    manager = PortManager(port, SimpleNamespace(write=host.sendall))
    while True:
        source = select.select([host, line], [], [])[0][0]
        if not (data := source.recv(1 << 16)):
            return
        if source is host:
            line.sendall(b"".join(manager.filter(data)))
        else:
            host.sendall(b"".join(manager.escape(data)))
