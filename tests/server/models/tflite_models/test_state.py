"""Models with state or control flow, pass after pass, with debugging in between."""

import subprocess
import sys

import numpy as np
import pytest

from nodestep import ModelError, TargetError
from support import tflite_stateful_cases as cases
from support.tflite_cases import RandomModel, random_values
from support.tflite_micro_oracle import Oracle
from support.tflite_stateful_cases import Code

PASSES = 6


def inputs_for(session, rng):
    return [
        np.array(rng.integers(-1, 5), np.int32)
        if info.name == "count"
        else random_values(rng, info.shape, info.dtype)
        for info in session.inputs
    ]


def disturb(session, rng):
    """None of this may move the state on, or change what the pass computes."""
    for node in rng.permutation(len(session.nodes))[:8].tolist():
        session.execute_node(node)
        session.run_individual_node(int(rng.integers(len(session.nodes))), number=2, repeat=2)
    session.benchmark(number=2, repeat=1)
    session.execute_node(0)


def check_passes(session, data):
    """Returns whether the outputs depended on the state."""
    rng, oracle = np.random.default_rng(0), Oracle(data)
    first = inputs_for(session, rng)
    for number in range(PASSES):
        inputs = inputs_for(session, rng) if number else first
        expected = oracle.trace(inputs)
        for index, value in enumerate(inputs):
            session.set_input(index, value)
        disturb(session, rng)
        oracle.expect(session.trace(), expected)
        disturb(session, rng)
        if number % 2:
            oracle.expect(session.trace(), expected)
    later = session.run(first)
    session.reset_state()
    Oracle(data).check(session, first)
    return any((a != b).any() for a, b in zip(later, session.run(), strict=True))


@pytest.mark.parametrize(
    ("layer", "dtype"),
    [
        *((cases.lstm, dtype) for dtype in ("float32", "int8", "int16")),
        *((cases.svdf, dtype) for dtype in ("float32", "int8")),
    ],
)
@pytest.mark.slow
def test_recurrent_layers(open_model, layer, dtype):
    model = RandomModel(0, dtype)
    for _ in range(25):
        layer(model)
    data = model.build()
    assert check_passes(open_model(data), data)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16", "int32"])
@pytest.mark.parametrize("build", [cases.variables, cases.branch, cases.loop])
@pytest.mark.slow
def test_variables_and_control_flow(open_model, build, dtype):
    data = build(dtype)
    assert check_passes(open_model(data), data)


@pytest.mark.parametrize("name", ["trained_lstm", "trained_lstm_int8", "keyword_scrambled_8bit"])
@pytest.mark.slow
def test_public_stateful_models(open_model, shared, name):
    data = (shared / "models" / f"{name}.tflite").read_bytes()
    check_passes(open_model(data), data)


def test_control_flow_is_one_node(open_model):
    session = open_model(cases.loop("float32"))
    assert [node.op for node in session.nodes[:3]] == ["CALL_ONCE", "WHILE", "ADD"]
    session.run([np.int32(4), np.ones((2, 3), "f4"), np.ones((2, 3), "f4")])
    assert session.nodes_executed == len(session.nodes)


def with_branch(inner, results):
    main = Code("int32")
    condition, x, y = main.input("condition", (), np.bool_), main.argument(), main.result()
    index = main.subgraph(inner, results)
    main.node("IF", [condition, x], [y], then_subgraph_index=index, else_subgraph_index=index)
    return main


def test_a_failure_inside_a_branch_names_the_branching_node(open_model):
    inner = Code("int32")
    x = inner.argument()
    inner.tensors[x].shape_signature = (2, -1)  # As converters leave it, with the batch second.
    main = with_branch(inner, [inner.apply("DIV", x, x)])
    session = open_model(main.build(main.nodes[0].outputs))
    with pytest.raises(TargetError, match=r"node 0 .*IF.*division by zero"):
        session.run([np.True_, np.zeros((2, 3), np.int32)])
    (y,) = session.run([np.False_, np.full((2, 3), 7, np.int32)])
    np.testing.assert_array_equal(y, np.ones((2, 3)))


@pytest.mark.parametrize(
    ("op", "shape", "cause"),
    [
        ("LSH_PROJECTION", (2, 3), r"LSH_PROJECTION(?s:.*)subgraph 1"),
        ("BROADCAST_TO", (2, 2, 3), r"is int32\[2, 2, 3\], but .* is int32\[2, 3\]"),
    ],
)
def test_a_subgraph_that_cannot_run_is_refused(open_model, op, shape, cause):
    inner = Code("int32")
    y = inner.apply(op, inner.argument(), inner.constant("shape", np.int32(shape)), shape=shape)
    main = with_branch(inner, [y])
    with pytest.raises(ModelError, match=cause):
        open_model(main.build(main.nodes[0].outputs))


def test_recursion_is_refused(open_model):
    main = Code("int32")
    main.node("CALL_ONCE", [], [], init_subgraph_index=0)
    with pytest.raises(ModelError, match="recursive"):
        open_model(main.build([]))


@pytest.mark.slow
def test_the_commands_show_and_compare_a_model_with_control_flow(server, tmp_path):
    path = tmp_path / "loop.tflite"
    path.write_bytes(cases.loop("int8"))
    Oracle.require()
    for command in (["info"], ["compare", "--against", "tflite-micro", "--samples", "3"]):
        arguments = [sys.executable, "-m", "nodestep", *command, path, "-t", server.url]
        result = subprocess.run(arguments, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        assert "WHILE" in result.stdout
