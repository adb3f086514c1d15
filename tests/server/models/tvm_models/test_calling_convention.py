"""Operators written for the purpose, in every form that TVM exports."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nodestep
from support import tvm_builder as build
from support.tools import M4
from support.tvm_builder import WEIGHT, GraphBuilder, X

pytestmark = pytest.mark.slow


def exported(form, graph, tensors):
    """The model and the options that open it."""
    params = build.params_file(tensors)
    embedded = build.blob(build.factory(graph, tensors))
    if form == "three files":
        return graph, {"lib": build.compiled(), "params": params}
    return {
        "library": lambda: build.compiled(embedded),
        "library from C": lambda: build.compiled(embedded, like_llvm=False),
        "tar of objects": lambda: build.archive(
            {"lib0.o": build.compiled(embedded, shared=False)}, "gz"
        ),
        "tvmc": lambda: build.tvmc_package(graph, params, build.compiled()),
        "tvmc of objects": lambda: build.tvmc_package(
            graph, params, build.archive({"lib0.o": build.compiled(shared=False)}, "gz")
        ),
        "C sources": lambda: build.model_library(graph, tensors),
        "C sources, version 5": lambda: build.model_library(graph, tensors, version=5),
        "objects": lambda: build.model_library(graph, tensors, objects=True),
    }[form](), {}


@pytest.fixture
def open_as(open_tvm):
    def open_form(form, graph, tensors=None, **options):
        model, files = exported(form, graph, tensors or {})
        return open_tvm(model, **files, **options)

    return open_form


def one_call(function, size):
    graph = GraphBuilder()
    choice = graph.placeholder("choice", [1], "int32")
    return graph.json(graph.call(function, [choice], [size], dtype="int32"))


def described_call():
    """A graph, its weights, its inputs, and what `describe` must find."""
    graph = GraphBuilder()
    inputs = [
        graph.placeholder("mask", [3], "uint1"),
        graph.placeholder("p0", [1, 5], "int8"),
        graph.placeholder("scalar", [], "float16"),
        graph.placeholder("p1", [2, 1, 3], "uint64"),
    ]
    whole = [5, 1, 4]
    whole += [7, 1, 0, 1, 1, 1, 3]
    whole += [7, 1, 0, 0, 8, 2, 1, 5]
    whole += [7, 1, 0, 2, 16, 0]
    whole += [7, 1, 0, 1, 64, 3, 2, 1, 3]
    flat = [3, 1, 4, 7, 1, 0, 2, 16, 1, 1, 7, 1, 0, 1, 64, 1, 6]
    heads = (
        graph.call("describe", inputs, [len(whole)], dtype="int32"),
        graph.call("describe", inputs[2:], [len(flat)], dtype="int32", flatten=True),
    )
    weights = {"p0": np.ones((1, 5), np.int8), "p1": np.ones((2, 1, 3), np.uint64)}
    return graph.json(*heads), weights, [np.ones(3, bool), np.float16(1)], [whole, flat]


@pytest.mark.parametrize(
    "form",
    ["library", "three files", "tar of objects", "tvmc", "tvmc of objects", "C sources, version 5"],
)
def test_every_form_gives_every_tensor(open_as, form):
    session = open_as(form, build.small_graph(), {"p0": WEIGHT})
    assert [tensor.name for tensor in session.inputs] == ["x"]
    expected = build.small_graph_values()
    for (_, outputs), values in zip(session.trace([X]), expected, strict=True):
        for output, value in zip(outputs, values, strict=True):
            assert_array_equal(output, value, strict=True)
    assert_array_equal(session.get_output(1), expected[3][0])
    assert_array_equal(session.get_graph_params()["p0"], WEIGHT)
    assert session.run_individual_node("reshape_nop").max == 0
    with pytest.raises(nodestep.StaleTensorError):
        session.get_node_output(2)


@pytest.mark.parametrize("form", ["three files", "C sources"])
def test_arguments_are_described_and_aligned(open_as, form):
    graph, weights, inputs, expected = described_call()
    assert [each.tolist() for each in open_as(form, graph, weights).run(inputs)] == expected


@pytest.mark.needs(M4)
def test_a_32_bit_board_follows_the_convention_and_runs_loops_inline():
    graph = GraphBuilder()
    choice, weight = graph.placeholder("choice", [1], "int32"), graph.placeholder("p0", [2, 4])
    heads = [
        graph.call("describe", [weight], [11], dtype="int32"),
        graph.call("neighbours", [choice], [2], dtype="int32"),
        graph.call("misbehave", [choice], [1], dtype="int32"),
    ]
    model = build.model_library(graph.json(*heads), {"p0": WEIGHT})
    with nodestep.open(model, "qemu:mps2-an386") as session:
        with pytest.raises(nodestep.TargetError, match=r"node 4 .*100% wrong"):
            session.run([[1]])
        outputs = [each.tolist() for each in session.run([[0]])]
    assert outputs == [[2, 1, 4, 7, 1, 0, 2, 32, 2, 2, 4], [100, 0], [42]]


def test_reshaping_a_weight_and_copying(open_as):
    graph = GraphBuilder()
    x, weight = graph.placeholder("x", [8]), graph.placeholder("p0", [2, 4])
    operands = [graph.call("__copy", [x], [8]), graph.call("__nop", [weight], [8])]
    model = graph.json(graph.call("multiply", operands, [8]), x, weight)
    outputs = open_as("three files", model, {"p0": WEIGHT}).run([X.ravel()])
    for output, value in zip(outputs, [(X * WEIGHT).ravel(), X.ravel(), WEIGHT], strict=True):
        assert_array_equal(output, value)


@pytest.mark.parametrize(
    ("form", "threads", "expected"),
    [
        ("three files", 1, [100, 0, 0, 0]),
        ("library from C", 2, [101, 100, 0, 0]),
        ("C sources", 3, [101, 102, 100, 0]),
        ("objects", 4, [101, 102, 103, 100]),
    ],
)
def test_tasks_run_together_each_with_its_own_workspace(open_as, form, threads, expected):
    session = open_as(form, one_call("neighbours", 4), threads=threads)
    assert session.run([[0]])[0].tolist() == expected
    session.run_individual_node(1, number=20, repeat=1)
    assert session.get_output().tolist() == expected


def test_a_shortage_of_workspace_says_how_much_would_do(open_as):
    graph = one_call("neighbours", 4)
    with pytest.raises(nodestep.TargetError, match=r"node 1 .*at least 3072 bytes of workspace"):
        open_as("three files", graph, workspace_bytes=2048, threads=2).run([[0]])
    session = open_as("three files", graph, workspace_bytes=3072, threads=2)
    assert session.run([[0]])[0].tolist() == [101, 100, 0, 0]
    assert session.arena_bytes < 2 * 3072 + 1024


def test_every_way_to_fail_names_the_node_and_spares_the_session(open_as):
    graph = one_call("misbehave", 1)
    session = open_as("three files", graph, workspace_bytes=3072, threads=2, node_timeout=2)
    for choice, cause in enumerate(
        [
            "Assert fail: 100% wrong",
            "without a message",
            "the last task gave up",
            "tvm.contrib.sort.topk",
            "signal",
            "did not finish",
        ],
        start=1,
    ):
        with pytest.raises(nodestep.TargetError, match=f"(?s)node 1 .misbehave.*{cause}") as raised:
            session.run([[choice]])
        assert raised.value.node == 1
        assert session.run([[0]])[0].tolist() == [42]
