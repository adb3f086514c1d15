import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import nodestep
from support.graphs import chain
from support.servers import eventually, is_running, running_server

X = np.float32([[1, 2, 3, 4]])


def test_a_killed_worker_does_not_lose_the_state_of_a_complete_pass(shared, open_model):
    model = shared / "models" / "trained_lstm.tflite"
    undisturbed = open_model(model)
    first, second = np.random.default_rng(0).random((2, *undisturbed.inputs[0].shape), np.float32)
    undisturbed.run([first])
    undisturbed.set_input(0, second)
    with running_server() as server, nodestep.open(model, server.url) as session:
        session.run([first])
        (worker,) = server.workers()
        os.kill(worker, signal.SIGKILL)
        assert eventually(lambda: not is_running(worker))
        with pytest.raises(nodestep.TargetError, match="killed"):
            session.set_input(0, second)
        session.set_input(0, second)
        np.testing.assert_array_equal(session.debug_get_output(0), undisturbed.debug_get_output(0))


def test_an_interrupted_trace_never_ends_as_if_it_were_whole(open_model):
    session = open_model(chain(6))
    steps = session.trace([X])
    session.remote._lease.trace._steps = (
        signal.default_int_handler(signal.SIGINT, None) for _ in [0]
    )
    with pytest.raises(KeyboardInterrupt):
        session.execute_node(0)
    with pytest.raises(nodestep.UsageError, match="later nodes are missing"):
        list(steps)


def test_a_trace_that_nobody_reads_is_not_kept(open_model):
    session = open_model(chain(6))
    session.trace([X])
    trace = session.remote._lease.trace
    np.testing.assert_array_equal(session.run()[0], X + 6)
    assert not trace._ready


def test_more_bad_calls(open_model, digits, server):
    session = open_model(chain(2))
    with pytest.raises(nodestep.UsageError, match="of another model"):
        session.execute_node(open_model(digits).nodes[1])
    with pytest.raises(nodestep.UsageError, match="nothing is cast"):
        session.set_input(0, [[2**53 + 1, 0.0, 0, 0]])
    assert [node.index for node, _ in session.trace([X], np.int64(1))] == [1]
    for options in ({"shapes": [1, 2]}, {"wait": None}, {"kernels": 3}):
        with pytest.raises(nodestep.UsageError, match="does not suit"):
            nodestep.open(digits, server.url, **options)


@pytest.mark.slow
def test_a_closed_session_gives_back_its_descriptors():
    with running_server("--limit", "uploaded_bytes=4K") as server:
        nodestep.open(chain(1), server.url).close()
        descriptors = f"/proc/{server.process.pid}/fd"
        before = len(os.listdir(descriptors))
        for _ in range(12):
            nodestep.open(chain(1), server.url).close()
        assert eventually(lambda: len(os.listdir(descriptors)) <= before)


@pytest.mark.slow
def test_timing_stops_at_its_limit():
    with (
        running_server("--limit", "timing_seconds=1") as server,
        nodestep.open(chain(1), server.url) as session,
    ):
        session.set_input(0, X)
        with pytest.raises(nodestep.LimitError, match="timing was stopped"):
            session.benchmark(number=4_000_000_000, repeat=1)
        np.testing.assert_array_equal(session.run()[0], X + 1)


def test_a_forked_child_and_a_half_read_trace_end_quietly(tmp_path):
    (tmp_path / "m.tflite").write_bytes(chain(40, 1 << 18))
    script = """if True:
        import os, sys, numpy, nodestep
        session = nodestep.open("m.tflite")
        if os.fork() == 0:
            sys.exit()
        os.wait()
        steps = session.trace([numpy.zeros((1, 1 << 18), "f")])
        print(next(steps)[1][0][0, 0])
    """
    environment = {**os.environ, "GRPC_ENABLE_FORK_SUPPORT": "0"}
    command = [sys.executable, "-W", "ignore", "-c", script]
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
    )
    assert (result.stdout, result.stderr) == ("1.0\n", "")
