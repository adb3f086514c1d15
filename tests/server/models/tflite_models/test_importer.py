"""What the importer reads from a file, and what it says about a bad one."""

import contextlib

import numpy as np
import pytest
import tflite

from nodestep import ModelError
from nodestep_server.compiler import compile_model
from nodestep_server.lowering import load_lowerings
from nodestep_server.lowering.binding import LOWERINGS, Unsupported
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.importers.tflite import import_tflite
from nodestep_server.model.options import ModelOptions
from support.servers import ROOT
from support.tflite_builder import ModelBuilder

DIGITS = (ROOT / "examples" / "digits" / "digits.tflite").read_bytes()


def imported_node(op, **options):
    model = ModelBuilder()
    y = model.tensor("y", (1,))
    model.node(op, [model.input("x", (1,)), None], [y], **options)
    return import_tflite(model.build([y])).nodes[0]


def test_options_are_plain_values():
    node = imported_node("CONV_2D", padding="VALID", stride_w=2, fused_activation_function="RELU6")
    assert (node.name, node.op, node.inputs[1], node.problem) == ("y", "CONV_2D", None, "")
    assert node.attrs == {
        "padding": "VALID",
        "stride_w": 2,
        "stride_h": 0,
        "fused_activation_function": "RELU6",
        "dilation_w_factor": 1,
        "dilation_h_factor": 1,
        "quantized_bias_type": "FLOAT32",
    }
    assert imported_node("SQUEEZE", squeeze_dims=[0, 2]).attrs == {"squeeze_dims": [0, 2]}
    assert imported_node("VAR_HANDLE", shared_name="v").attrs["shared_name"] == "v"


def test_absent_options_have_the_schemas_defaults():
    assert imported_node("SUB").attrs == {
        "fused_activation_function": "NONE",
        "pot_scale_int16": True,
    }
    assert imported_node("MEAN").attrs == {"keep_dims": False}


def test_every_builtin_operator_imports_under_its_name():
    ops = [name for name in vars(tflite.BuiltinOperator) if name.isupper()]
    assert len(ops) > 200
    ops = [op for op in ops if op not in ("CALL_ONCE", "IF", "WHILE")]  # These need subgraphs.
    assert [imported_node(op).op for op in ops] == ops


def test_custom_operator():
    node = imported_node("MyFilter", custom_options=b"\0\1")
    assert (node.op, node.attrs) == ("MyFilter", {"custom_options": b"\0\1"})


def test_another_operators_options_are_a_problem():
    assert "MulOptions, not AddOptions" in imported_node("ADD", options_table="MulOptions").problem


@pytest.mark.parametrize(("dtype", "initial"), [(np.int8, -7), (np.int16, 0)])
def test_variables_become_state(dtype, initial):
    model = ModelBuilder()
    model.tensor("state", (2,), dtype, scale=1.0, zero_point=-7, is_variable=True)
    (state,) = import_tflite(model.build([])).tensors
    assert state.is_state
    np.testing.assert_array_equal(state.data, np.full(2, initial, dtype), strict=True)


def test_a_dynamic_batch_has_the_files_own_size():
    model = ModelBuilder()
    x = model.input("x", (1, 4), shape_signature=(-1, 4))
    graph = import_tflite(model.build([x]))
    assert (graph.inputs[0].shape, graph.notes) == ((1, 4), [])


def test_all_public_models_import(shared):
    paths = sorted((shared / "models").glob("*.tflite"))
    assert paths
    for path in paths:
        assert {node.problem for node in import_tflite(path.read_bytes()).nodes} == {""}, path


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"shape": (-1, 4)}, r"'odd'.* dynamic or negative shape \[-1, 4\]"),
        ({"shape_signature": (1, -1)}, r"'odd' has the dynamic shape \[1, -1\]"),
        ({"shape": (1,) * 9}, "9 dimensions"),
        ({"shape": (1 << 20, 1 << 20)}, "the limit is 2,147,483,647"),
        ({"external_buffer": 1}, "'odd'.* external buffer"),
        ({"data": bytes(15)}, "16 bytes, but its buffer has 15"),
        ({"data": bytes(16)}, "already has a value"),
        ({"scale": [1, 2, 3], "axis": 1}, "3 scales for axis 1"),
        ({"scale": [1, 2, 3, 4], "axis": 2}, "4 scales for axis 2"),
        ({"scale": [1, 2, 3, 4], "zero_point": [0, 0], "axis": 1}, "4 scales and 2 zero points"),
        ({"dtype": "STRING"}, "unsupported type STRING"),
    ],
)
def test_bad_tensor(fields, cause):
    model = ModelBuilder()
    x = model.input("odd", **{"shape": (1, 4), **fields})
    y = model.tensor("y", (1, 4))
    model.node("RELU", [x], [y])
    with pytest.raises(ModelError, match=cause):
        compile_model(Bundle({"m.tflite": model.build([y])}), ModelOptions(), Machine())


@pytest.mark.parametrize(
    ("inputs", "outputs", "cause"),
    [
        ([0, 2], [1], r"node 0 \(ADD\) refers to tensor 2, but there are 2"),
        ([0, -2], [1], "refers to tensor -2"),
        ([0, 0], [-1], "refers to tensor -1"),
        ([0, 1], [1], "no earlier node writes"),
        ([0, 0], [0], "already has a value"),
        ([0, 0], [], "the list of outputs needs tensor 1"),
    ],
)
def test_bad_wiring(inputs, outputs, cause):
    model = ModelBuilder()
    model.input("x", (1,))
    y = model.tensor("y", (1,))
    model.node("ADD", inputs, outputs)
    with pytest.raises(ModelError, match=cause):
        import_tflite(model.build([y]))


@pytest.mark.parametrize("data", [b"", b"TFL3", b"\x93NUMPY\x01\x00 and so on"])
def test_other_files(data):
    with pytest.raises(ModelError, match="not a TFLite model"):
        import_tflite(data)


def test_truncation_anywhere_is_refused():
    for size in range(8, len(DIGITS), 13):
        with pytest.raises(ModelError, match="truncated"):
            import_tflite(DIGITS[:size])


@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_damage_raises_nothing_but_the_errors_meant_for_it():
    rng = np.random.default_rng(0)
    load_lowerings("tflite")
    refused = 0
    for _ in range(600):
        damaged = np.frombuffer(DIGITS, np.uint8).copy()
        damaged[rng.integers(len(damaged), size=3)] = rng.integers(256, size=3)
        try:
            graph = import_tflite(damaged.tobytes())
        except ModelError:
            refused += 1
            continue
        for node in graph.nodes:
            if ("tflite", node.op) in LOWERINGS and not (node.problem or node.unknown_operand):
                with contextlib.suppress(Unsupported):
                    LOWERINGS["tflite", node.op](node)
    assert 100 < refused < 500
