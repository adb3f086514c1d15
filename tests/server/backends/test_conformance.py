"""The session rules, for every backend in support/backends.py.

The core is mandatory. For each optional capability, a backend either follows its rule or refuses.
"""

import zlib
from contextlib import ExitStack
from random import Random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nodestep
from nodestep import Watchpoint
from nodestep._timing import TimingOptions
from support.backends import BACKENDS, OPTIONAL, Backend
from support.graphs import ToyGraph, random_graph
from support.onnx_models import OnnxBuilder
from support.relax_models import lookup_library
from support.running_total import running_total
from support.servers import running_server
from support.session_rules import RuleChecker
from support.tflite_builder import ModelBuilder

X = np.float32([[1, 2, 3, 4]])


def entries(backends):
    return [
        pytest.param(each, id=each.name, marks=[pytest.mark.slow] if each.slow else [])
        for each in backends
    ]


@pytest.fixture(scope="module", params=entries(BACKENDS))
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def open_on_backend(backend, server, tmp_path_factory):
    with ExitStack() as stack:
        if backend.model_format == "tvm-vm":
            server = stack.enter_context(running_server("--allow-native-code"))
        if backend.target:
            target = stack.enter_context(backend.target(tmp_path_factory.mktemp("backend")))
            server = stack.enter_context(running_server("--target", target))
        if backend.program:
            program = stack.enter_context(backend.program())
            arguments = "--target", program.url, "--elf", program.elf
            server = stack.enter_context(running_server(*arguments))

        def open_model(model):
            if backend.program:
                program.load(model)
            return nodestep.open(model, server.url, **backend.options)

        yield open_model


def walk(session, graph, random, backend):
    checker = RuleChecker(session, graph, random, backend)
    checker.set_inputs()
    for _ in range(40):
        checker.act()


@pytest.mark.slow
def test_random_calls_follow_the_rules(backend, open_on_backend):
    for seed in range(backend.walks):
        random = Random(f"{backend.name}{seed}")
        graph, _ = random_graph(random)
        with open_on_backend(graph.encode(backend.model_format)) as session:
            walk(session, graph, random, backend)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_the_server_restores_inputs_when_there_is_no_spare_memory(open_model, seed):
    random = Random(seed)
    graph, data = random_graph(random)
    with (
        running_server("--arena", open_model(data).arena_bytes) as tight,
        nodestep.open(data, tight.url) as session,
    ):
        walk(session, graph, random, Backend("tight"))


def lookup(model_format):
    """Node 1 fails on an index that is out of range."""
    if model_format == "tvm-vm":
        return lookup_library()
    if model_format == "onnx":
        builder = OnnxBuilder()
        x, index = builder.input((4,), name="x"), builder.input((1,), np.int32, "index")
        builder.node("Gather", builder.node("Add", x, x), index)
        return builder.build()
    builder = ModelBuilder()
    x, index = builder.input("x", (4,)), builder.input("index", (1,), np.int32)
    doubled, picked = builder.tensor("doubled", (4,)), builder.tensor("picked", (1,))
    builder.node("ADD", [x, x], [doubled])
    builder.node("GATHER", [doubled, index], [picked], axis=0)
    return builder.build([picked])


def test_errors_name_their_input_or_node_and_the_session_survives(backend, open_on_backend):
    with open_on_backend(lookup(backend.model_format)) as session:
        session.set_input(0, X[0])
        # A program that we attach to has given every input a value.
        calls = session.run, session.trace, lambda: session.execute_node(0)
        for call in () if backend.program else calls:
            with pytest.raises(
                nodestep.UsageError, match=r"input 1 \('index', int32\[1\]\) is not"
            ):
                call()
        assert_array_equal(session.run({1: np.int32([2])})[0], [6])

        with pytest.raises(nodestep.TargetError, match="node 1") as failure:
            session.run({1: np.int32([1 << 20])})
        assert failure.value.node == 1
        assert failure.value.reason in str(failure.value)
        assert session.cursor == -1
        with pytest.raises(nodestep.StaleTensorError):
            session.get_output()
        assert_array_equal(session.run({1: np.int32([3])})[0], [8])


@pytest.mark.parametrize(
    "backend", entries(each for each in BACKENDS if each.model_format == "tflite"), indirect=True
)
def test_a_replay_starts_from_the_state_that_its_pass_began_with(open_on_backend):
    with open_on_backend(running_total()) as session:
        session.run([X])
        assert_array_equal(session.run([X])[0], 2 * X)
        session.execute_node(0)
        assert_array_equal(session.run()[0], 2 * X)
        session.set_input(0, 100 * X)
        session.execute_node(3)  # The next pass finishes this one first.
        assert_array_equal(session.run([X])[0], 103 * X)
        session.reset_state()
        assert_array_equal(session.run()[0], X)
        if "state" in session.target.capabilities:
            saved = session.get_state()
            assert_array_equal(saved["total"], X)
            assert_array_equal(session.run([X])[0], 2 * X)
            assert_array_equal(session.get_state(at_start=True)["total"], X)
            session.set_state({"total": 7 * X})
            assert_array_equal(session.run()[0], 8 * X)
            session.set_state(saved)
            assert_array_equal(session.run([2 * X])[0], 3 * X)


RULES = {}


def rule(check):
    RULES[check.__name__] = check


@rule
def replace(session):
    session.set_node_output(1, 0, 10 * X)
    session.execute_node(0)
    assert_array_equal(session.run()[0], 10 * X + 1)
    assert_array_equal(session.run([X])[0], X + 3)


@rule
def state(session):
    session.set_state({})
    assert session.get_state() == {}


@rule
def time_node(session):
    timing = session.run_individual_node(1, number=2, repeat=3)
    assert len(timing.results) == 3
    assert timing.min > 0
    assert_array_equal(session.get_node_output(1), X + 2)


@rule
def time_pass(session):
    timing = session.benchmark(number=2, repeat=3)
    assert len(timing.results) == 3
    assert timing.min > 0
    assert_array_equal(session.get_output(), X + 3)


@rule
def count_nodes(session):
    replays = session.remote.count_nodes("", TimingOptions(1, 2, 0))
    assert [len(counts) for counts in replays] == [3, 3]
    assert_array_equal(session.get_output(), X + 3)


@rule
def check_memory(session):
    assert not session.check_memory().findings
    assert_array_equal(session.get_output(), X + 3)


@rule
def damaged_weights(session):
    assert session.remote.damaged_weights() == []


@rule
def export_node(session):
    assert "build.sh" in session.remote.export_node(1)


class TestOnOneSession:
    """Node n gives x + n + 1."""

    @pytest.fixture(scope="class")
    @classmethod
    def shared_session(cls, backend, open_on_backend):
        graph = ToyGraph()
        x, one = graph.input("x", (1, 4)), graph.constant("one", [1])
        graph.build(graph.add("c", graph.add("b", graph.add("a", x, one), one), one))
        with open_on_backend(graph.encode(backend.model_format)) as session:
            yield session

    @pytest.fixture
    def session(self, shared_session):
        shared_session.set_input(0, X)
        return shared_session

    def test_it_declares_its_capabilities(self, backend, session):
        assert set(RULES) == OPTIONAL
        assert OPTIONAL.intersection(session.target.capabilities) == backend.capabilities

    @pytest.mark.parametrize("capability", sorted(OPTIONAL))
    def test_a_capability_works_or_is_refused(self, backend, session, capability):
        if capability in backend.capabilities:
            RULES[capability](session)
            return
        with pytest.raises(nodestep.UsageError, match=f"lacks the capability '{capability}'"):
            RULES[capability](session)
        assert session.cursor == -1

    def test_a_new_pass_makes_every_output_stale(self, session):
        session.run()
        session.set_input(0, 2 * X)
        for read in (session.get_node_output, session.get_node_statistics):
            with pytest.raises(nodestep.StaleTensorError, match="node 2") as error:
                read(2)
            assert error.value.node == 2
            assert error.value.reason.endswith("the cursor is at -1")

    def test_a_borrowed_session_is_given_back(self, session):
        session.execute_node(1)
        session.remote.lend(lambda: session.run([5 * X]))
        assert session.cursor == 1
        assert_array_equal(session.get_node_output(1), X + 2)

    def test_the_weights_are_the_models(self, session):
        assert [value.tolist() for value in session.get_graph_params().values()] == [[1]]

    def test_digests_stop_the_pass_at_the_first_difference(self, session):
        right = [zlib.crc32((X + node + 1).tobytes()) for node in range(3)]
        assert session.remote.execute_expecting(0, 2, right) is None
        assert session.remote.execute_expecting(0, 2, [right[0], 0, right[2]]) == 1
        assert_array_equal(session.get_node_output(1), X + 2)

    def test_statistics(self, session):
        session.set_input(0, np.float32([[-1, 3, 3, -1]]))
        session.execute_node(0)
        found = session.get_node_statistics(0)
        assert (found.count, found.nans, found.infinities, found.zeros) == (4, 0, 0, 2)
        assert (found.minimum, found.maximum, found.mean, found.standard_deviation) == (0, 4, 2, 2)

    def test_a_watchpoint_stops_the_pass_on_its_node(self, session):
        assert session.watch() is None
        assert session.cursor == 2
        hit = session.watch(Watchpoint(maximum=5.5))
        assert (hit.node, session.cursor) == (1, 1)
        assert "values from 3 to 6, outside -inf to 5.5" in hit.message
        assert session.watch(Watchpoint(maximum=5.5), resume=True).node == 2
