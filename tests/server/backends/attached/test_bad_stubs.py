"""A stub that misbehaves at any packet gives a clear error or the right tensors, and never others.

Each packet of a session meets one kind of fault. NODESTEP_EVERY_FAULT=1 gives it every kind.
"""

import os
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest

import nodestep
from support.micro_firmware import DIGITS, SEVEN, build_micro_firmware, running_micro_firmware
from support.servers import running_server
from support.stub_proxy import FAULTS, StubProxy, framed
from support.tflite_micro_oracle import Oracle
from support.tools import M4

pytestmark = pytest.mark.needs(M4)

MODEL = (DIGITS / "digits.tflite").read_bytes()
THREE = np.load(DIGITS / "three.npy")
BREAKS = ("drop", "stall", "lost")


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    return build_micro_firmware("mps2-an386", tmp_path_factory.mktemp("m4") / "fw.elf", strip=True)


@pytest.fixture(scope="module")
def expected():
    oracle = Oracle(MODEL)
    return [outputs[0] for sample in (SEVEN, THREE) for outputs in oracle.trace([sample])]


@contextmanager
def proxied(elf):
    with running_micro_firmware("mps2-an386", elf) as board, StubProxy(board.url) as proxy:
        board.next_result()
        yield board, proxy


def tensors(server):
    """Those of the firmware's own inference, and the first of a pass on another input."""
    with nodestep.open(MODEL, server.url, wait=60) as session:
        for _, outputs in session.trace():
            yield outputs[0]
        session.set_input(0, THREE)
        yield session.debug_get_output(0)


def errors_of_a_session(server, expected):
    try:
        for position, tensor in enumerate(tensors(server)):
            np.testing.assert_array_equal(tensor, expected[position])
    except nodestep.Error as error:
        assert "internal" not in str(error)
        return [error]
    return []


def positions(requests, fault):
    """Of a long run of reads, such as a scan of RAM, only the ends are tried."""
    around = {n: requests[max(n - 2, 0) : n + 3] for n in range(len(requests))}
    tried = [n for n, near in around.items() if len({(r[0], r[-3:]) for r in near}) > 1]
    every = os.environ.get("NODESTEP_EVERY_FAULT")
    return tried if every else tried[FAULTS.index(fault) :: len(FAULTS)]


@pytest.fixture(scope="module")
def rig(elf, expected):
    """The board, its proxy, a server for it, and the requests of a healthy session."""
    with (
        proxied(elf) as (board, proxy),
        running_server("--target", proxy.url, "--elf", elf) as server,
    ):
        assert errors_of_a_session(server, expected) == []
        proxy.wait_until_free()
        yield board, proxy, server, proxy.requests


@pytest.mark.parametrize("fault", [each for each in FAULTS if each not in BREAKS])
def test_after_a_bad_reply_the_program_goes_on_with_its_own_results(rig, expected, fault):
    *_, requests = rig
    assert errors_of_spoiled_sessions(rig, expected, fault, positions(requests, fault))


def test_a_breakpoint_in_doubt_does_not_let_our_input_through(rig, expected):
    *_, requests = rig
    input_written = next(n for n, each in enumerate(requests) if each[0] == "M" and ",40:" in each)
    lifted = next(n for n in range(input_written, len(requests)) if requests[n][0] == "z")
    moving_it = [lifted, lifted + 1]
    assert [requests[n][0] for n in moving_it] == ["z", "Z"]
    for fault in ("twice", "noise"):
        assert errors_of_spoiled_sessions(rig, expected, fault, moving_it)


def test_a_garbled_reply_to_the_detach_does_not_halt_the_program_again(rig, expected):
    *_, requests = rig
    assert errors_of_spoiled_sessions(rig, expected, "noise", [requests.index("D")]) == []


def errors_of_spoiled_sessions(rig, expected, fault, positions):
    board, proxy, server, _ = rig
    errors = []
    for position in positions:
        proxy.spoil(position, fault)
        errors += errors_of_a_session(server, expected)
        proxy.wait_until_free()
        where = f"{fault} at {proxy.requests[position : position + 1]}, packet {position}"
        assert not proxy.placed, where
        board.next_result()
        assert {y.tobytes() for _, y in board.results()} == {expected[8].tobytes()}, where
    return errors


def reset(board):
    with socket.create_connection(("127.0.0.1", urlsplit(board.url).port), 60) as link:
        for request in (b"qRcmd," + b"system_reset".hex().encode(), b"D"):
            link.sendall(framed(request))
            heard = b""
            while framed(b"OK") not in heard:
                heard += link.recv(4096) or pytest.fail("the emulator has ended")


def test_a_link_that_breaks_or_goes_silent(elf, rig, expected):
    with (
        proxied(elf) as (board, proxy),
        running_server("--target", f"{proxy.url}?timeout=0.2", "--elf", elf) as server,
    ):
        for fault in BREAKS:
            errors = []
            for position in positions(rig[-1], fault):
                proxy.spoil(position, fault)
                errors += errors_of_a_session(server, expected)
                proxy.wait_until_free()
                if proxy.writes():  # They may not have been undone, and the user is told so.
                    reset(board)
            assert any(isinstance(each, nodestep.LinkError) for each in errors), fault
