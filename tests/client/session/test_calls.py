import os
import signal

import numpy as np
import pytest

import nodestep
from support.graphs import ToyGraph, chain
from support.servers import eventually, is_running, running_server

X = np.float32([[1, 2, 3, 4]])


@pytest.fixture
def session(open_model):
    graph = ToyGraph()
    x, one = graph.input("x", (1, 4)), graph.constant("one", [1])
    return open_model(
        graph.build(graph.add("last", graph.add("twin", graph.add("twin", x, one), one), one))
    )


BAD_CALLS = [
    (lambda s: s.set_input(0, X.reshape(4)), r"is float32\[1, 4\], but .* is float32\[4\]"),
    (lambda s: s.set_input(0, np.float64(X)), r"given is float64\[1, 4\]: nothing is cast"),
    (lambda s: s.set_input(0, [[0.1, 0, 0, 0]]), "nothing is cast"),
    (lambda s: s.set_input("y", X), "no input named 'y': the model has 'x'"),
    (lambda s: s.run({"x": X, "extra": X}), "no input named 'extra'"),
    (lambda s: s.run({"x": X, 0: X}), "given twice"),
    (lambda s: s.run([X, X]), "has 1 input.*2 were given"),
    (lambda s: s.execute_node("twin"), "ambiguous.*'twin#0', 'twin#1'"),
    (lambda s: s.execute_node(3), "no node 3: the model has 0 to 2"),
    (lambda s: s.execute_node(-1), "no node -1"),
    (lambda s: s.execute_node(1.0), "expected an index or a name"),
    (lambda s: s.debug_get_output(0, 1), "has 1 output, so there is no output 1"),
    (lambda s: s.get_output(1), "no output 1"),
    (lambda s: s.set_node_output(0, 0, np.int8(X)), "nothing is cast"),
    (lambda s: s.trace(nodes=["nope"]), "no node named 'nope'"),
    (lambda s: s.run_individual_node(0, number=0), "number must be a whole number"),
    (lambda s: s.benchmark(min_repeat_ms=-1), "min_repeat_ms must be"),
]


def test_bad_calls_are_explained_and_change_nothing(session):
    session.set_input(0, X)
    session.execute_node(1)
    for call, message in BAD_CALLS:
        with pytest.raises(nodestep.UsageError, match=message):
            call(session)
        assert session.cursor == 1
    np.testing.assert_array_equal(session.run()[0], X + 3)


@pytest.mark.parametrize("value", [X.astype(">f4"), np.repeat(X, 2, 1)[:, ::2], [[1, 2, 3, 4]]])
def test_any_storage_of_the_same_values_is_accepted(session, value):
    np.testing.assert_array_equal(session.run({"x": value})[0], X + 3)


def test_calls_inside_a_trace_do_not_disturb_it(open_model):
    session = open_model(chain(50))
    for node, (output,) in session.trace([X]):
        np.testing.assert_array_equal(output, X + node.index + 1)
        np.testing.assert_array_equal(session.debug_get_output(7), X + 8)
    assert node.index == 49


def test_an_abandoned_trace_leaves_the_session_usable(open_model):
    session, x = open_model(chain(40, 1 << 18)), np.zeros((1, 1 << 18), np.float32)
    for _ in session.trace([x]):
        break
    np.testing.assert_array_equal(session.run()[0], x + 40)


def test_a_closed_session_says_so(session):
    session.close()
    with pytest.raises(nodestep.UsageError, match="closed"):
        session.run([X])


def test_timing_makes_one_warm_up_and_then_the_calls_that_it_reports(session):
    session.set_input(0, X)
    timing = session.run_individual_node(0, number=70_000, repeat=3, cooldown_interval_ms=1)
    assert (timing.number, len(timing.results), session.nodes_executed) == (70_000, 3, 210_001)
    assert 0 < timing.min <= timing.median <= timing.max


def test_number_grows_until_the_first_repeat_lasts_long_enough(session):
    session.set_input(0, X)
    timing = session.run_individual_node(1, number=1, repeat=2, min_repeat_ms=5)
    assert timing.results[0] * timing.number >= 0.005


def test_a_killed_worker_is_one_error_and_the_pass_survives():
    with running_server() as server, nodestep.open(chain(3), server.url) as session:
        session.set_input(0, X)
        session.set_node_output(1, 0, X * 10)
        (worker,) = server.workers()
        os.kill(worker, signal.SIGKILL)
        assert eventually(lambda: not is_running(worker))
        with pytest.raises(nodestep.TargetError, match="worker process was killed by signal 9"):
            session.get_node_output(1)
        assert session.cursor == -1
        np.testing.assert_array_equal(session.run()[0], X * 10 + 1)


def test_a_damaged_weight_is_named():
    graph, weight = ToyGraph(), np.float32([[11, 22, 33, 44]])
    data = graph.build(graph.add("sum", graph.input("x", (1, 4)), graph.constant("bias", weight)))
    with running_server() as server, nodestep.open(data, server.url) as session:
        np.testing.assert_array_equal(session.get_graph_params()["bias"], weight, strict=True)
        (worker,) = server.workers()
        with open(f"/proc/{worker}/maps") as maps, open(f"/proc/{worker}/mem", "r+b", 0) as memory:
            mapping = next(line for line in maps if "nodestep-image" in line and "rw-p" in line)
            start = memory.seek(int(mapping.split("-")[0], 16))
            memory.seek(start + memory.read(session.image_bytes).index(weight.tobytes()))
            memory.write(b"\x01")
        with pytest.raises(nodestep.TargetError, match="damage to the weight 'bias' of node 0"):
            session.get_graph_params()


def test_a_name_like_a_position_never_gives_another_tensor(open_model):
    graph = ToyGraph()
    first, second = graph.input("in1", (1, 4)), graph.input("in2", (1, 4))
    session = open_model(graph.build(graph.add("out0", first, second)))
    with pytest.raises(nodestep.UsageError, match="in1 could be input 1, or the other tensor"):
        session.find_tensor("in1")
    found = [session.find_tensor(name).name for name in ("'in1'", "input:1", "in0", "in2")]
    assert found == ["in1", "in2", "in1", "in2"]
    assert session.find_tensor("out0") == session.outputs[0]


def test_an_input_that_is_not_set_cannot_be_read(session):
    with pytest.raises(nodestep.UsageError, match=r"input 0 \('x'\) is not set"):
        session.get_tensor("in0")
