"""Serial ports that vanish and return, and those of a serial server."""

import socket

import numpy as np
import pytest

import nodestep
from support.agents import greeted_agent
from support.boards import running_board
from support.graphs import chain
from support.serial_server import serial_server
from support.servers import eventually

X = np.float32([[1, 2, 3, 4]])


def plug(board, name):
    """As udev names a port in /dev/serial/by-id/."""
    name.unlink(missing_ok=True)
    name.symlink_to(board.url.removeprefix("serial://"))


def test_a_dead_port_is_closed_at_once(firmware):
    with (
        running_board("posix", firmware("posix", "--arena", "512K"), pty=True) as board,
        greeted_agent(board.url) as agent,
    ):
        port = agent.channel.wire.stream.port
        assert port.is_open
        board.process.kill()
        assert eventually(lambda: not port.is_open)


def test_a_board_that_comes_back_is_picked_up(firmware, tmp_path):
    elf, name = firmware("posix", "--arena", "512K"), tmp_path / "usb-board"
    with (
        running_board("posix", elf, pty=True) as first,
        running_board("posix", elf, pty=True) as second,
    ):
        plug(first, name)
        with nodestep.open(chain(4), f"serial://{name}?timeout=2") as session:
            session.set_input(0, X)
            session.set_node_output(1, 0, X * 10)
            name.unlink()
            first.process.kill()
            first.process.wait()
            with pytest.raises(nodestep.LinkError, match=r"no such device.*/dev/serial/by-id/"):
                session.get_node_output(1)
            plug(second, name)
            assert np.array_equal(session.run()[0], X * 10 + 2)


def test_a_serial_server_carries_every_byte_and_the_ports_settings(board):
    # 0xFF is Telnet's escape.
    x = np.frombuffer(bytes(range(256)) * 8 + b"\xff\xff\x7f\x3f" * 512, np.float32)[None]
    x = np.where(np.isfinite(x), x, 0)
    with (
        serial_server(board.url) as (url, port),
        nodestep.open(chain(1, x.size), f"{url}?baud=921600&dtr=off") as session,
    ):
        assert np.array_equal(session.run([x])[0], x + 1)
        assert (port.baudrate, port.dtr, port.rts) == (921_600, False, True)


def test_a_serial_server_that_is_not_there_is_explained():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"rfc2217://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(nodestep.LinkError, match="cannot open the serial server's port"):
            nodestep.open(chain(1), url)
