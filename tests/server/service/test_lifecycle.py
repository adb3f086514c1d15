import math
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

import nodestep
from nodestep_proto.generated.debugger_pb2 import OpenSessionRequest
from nodestep_server.backends.base import Cancelled, TargetSettings
from nodestep_server.model.bundle import Bundle
from nodestep_server.service.calls.lifecycle import open_session
from nodestep_server.service.dispatch import Call
from nodestep_server.service.state import ServerState
from support.graphs import chain
from support.servers import children_of, eventually, is_running, run_command, running_server
from support.tools import M4

HOLD_A_SESSION = (
    "import nodestep, sys; s = nodestep.open(*sys.argv[1:]); print(flush=True); input()"
)


def start_client(*arguments):
    client = subprocess.Popen(
        [sys.executable, "-c", HOLD_A_SESSION, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    assert client.stdout.readline() == b"\n"
    return client


def test_the_private_server_ends_with_its_session():
    before = set(children_of(os.getpid()))
    with nodestep.open(chain(2)) as session:
        assert session.run([np.zeros((1, 4), np.float32)])[0].tolist() == [[2, 2, 2, 2]]
        assert set(children_of(os.getpid())) - before
    assert not set(children_of(os.getpid())) - before


def test_the_private_server_does_not_outlive_a_killed_client(digits):
    with start_client(digits) as client:
        (server,) = children_of(client.pid)
        (worker,) = children_of(server)
        client.kill()
    assert eventually(lambda: not is_running(server) and not is_running(worker))


@pytest.mark.slow
def test_a_vanished_client_is_cleaned_up_and_an_idle_one_is_not(digits):
    with (
        running_server("--session-timeout", 2) as server,
        nodestep.open(digits, server.url) as idle,
    ):
        with start_client(digits, server.url) as client:
            assert len(server.workers()) == 2
            client.kill()
        assert eventually(lambda: len(server.workers()) == 1)
        assert idle.cursor == -1


def test_a_session_whose_caller_left_while_it_loaded_is_closed(digits):
    state = ServerState("local", TargetSettings(), Bundle.read(digits), math.inf, False)
    state.target.describe()
    before = set(children_of(os.getpid()))
    # The caller leaves as soon as the session's worker has started.
    context = SimpleNamespace(is_active=lambda: not set(children_of(os.getpid())) - before)
    with closing(state):
        with pytest.raises(Cancelled):
            list(open_session(Call(state, context), OpenSessionRequest()))
        assert not set(children_of(os.getpid())) - before


@pytest.mark.needs(M4)
def test_a_killed_server_leaves_no_file_of_its_emulator(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with (
        running_server("--target", M4, env=environment) as server,
        nodestep.open(chain(2), server.url),
    ):
        server.process.kill()
    assert not list(tmp_path.iterdir())


def test_sigterm_stops_the_server_and_its_workers(digits):
    with running_server(digits) as server, nodestep.open(target=server.url) as session:
        (worker,) = server.workers()
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0
        assert not is_running(worker)
        with pytest.raises(nodestep.LinkError, match="lost the connection"):
            session.run()


def test_an_unreachable_server_is_one_message(digits):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        url = f"grpc://127.0.0.1:{placeholder.getsockname()[1]}"
    result = run_command("run", digits, "-t", url)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert f"cannot reach the server at {url}" in result.stderr


def test_a_port_that_is_taken_is_one_message(server):
    address = server.url.removeprefix("grpc://")
    result = run_command("serve", "--listen", address, module="nodestep_server")
    assert result.returncode == 2
    assert f"cannot listen on {address}" in result.stderr
