"""Shapes, folding, external data and refusals."""

import random
import subprocess
import sys

import numpy as np
import onnx
import pytest

import nodestep
from nodestep_server.compiler import compile_model
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.importers import import_model
from nodestep_server.model.options import ModelOptions
from support.onnx_models import OnnxBuilder, check_every_tensor, ints
from support.onnx_networks import NETWORKS, bert, resnet_v2

DAMAGES_PER_NETWORK = 60


def two_sequences():
    model = OnnxBuilder()
    model.node("Add", *(model.input(["batch", "length", 2], name=name) for name in "ab"))
    return model.build()


def test_an_unset_batch_is_one_and_says_so():
    graph = import_model(Bundle({"m.onnx": resnet_v2().build()}), ModelOptions())
    assert graph.inputs[0].shape == (1, 3, 16, 16)
    assert "batch size is set to 1" in graph.notes[0]


def test_a_shape_reaches_folded_arithmetic_and_the_inputs_that_share_its_names(open_model):
    data = bert().build()
    session = open_model(data, shapes={"input0": (3, 6)})
    assert [info.shape for info in session.inputs] == [(3, 6), (3, 6)]
    check_every_tensor(session, data)


@pytest.mark.parametrize(
    ("shapes", "error", "message"),
    [
        ({}, nodestep.ModelError, r"\[batch, length, 2\].*--shape a=1,N,2"),
        ({"c": (1, 2, 2)}, nodestep.UsageError, "the inputs are 'a', 'b'"),
        ({"a": (1, 2)}, nodestep.UsageError, r"cannot take the shape \[1, 2\]"),
        ({"a": (1, 2, 3)}, nodestep.UsageError, r"cannot take the shape \[1, 2, 3\]"),
        ({"a": (1, 0, 2)}, nodestep.UsageError, "out of range"),
        ({"a": (1, 3, 2), "b": (1, 4, 2)}, nodestep.ModelError, r"Add: .*float32\[1, 4, 2\]"),
    ],
)
def test_shapes_that_do_not_suit(open_model, shapes, error, message):
    with pytest.raises(error, match=message):
        open_model(two_sequences(), shapes=shapes)


def test_a_folded_node_keeps_its_index_and_obeys_the_cursor(open_model):
    model = OnnxBuilder()
    x = model.input([2, 3])
    shape = model.node("Slice", model.node("Shape", x), ints(-1), ints(-3), ints(0), ints(-1))
    model.node("Relu", model.node("Reshape", x, shape))
    session = open_model(model.build())
    assert [node.op for node in session.nodes] == ["Shape", "Slice", "Reshape", "Relu"]
    assert [bool(node.kernel) for node in session.nodes] == [False, False, False, True]
    session.set_input(0, np.ones((2, 3), np.float32))
    with pytest.raises(nodestep.StaleTensorError):
        session.get_node_output(1, 0)
    assert session.debug_get_output(1, 0).tolist() == [3, 2]
    with pytest.raises(nodestep.UsageError):
        session.set_node_output(1, 0, ints(6, 1))


@pytest.mark.parametrize("opset", [13, 18])
def test_any_integer_arithmetic_on_shapes_is_folded(open_model, opset):
    model = OnnxBuilder(opset)
    x = model.input([2, 3])
    shape = model.node("Shape", x)
    for op, *operands in [
        ("Clip", np.int64(3)),
        ("Sign",),
        ("CumSum", np.int64(0)),
        ("Pad", ints(1, -1)),
        ("MatMul", ints([1, 2], [0, 1])),
        ("ScatterND", ints([-1]), ints(5)),
        *[(op,) for op in ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceL1", "ArgMax", "ArgMin")],
    ]:
        sizes = model.node("Add", model.node(op, shape, *operands), ints(1))
        model.node("Expand", model.input([1]), sizes)
    data = model.build()
    check_every_tensor(open_model(data), data)


def test_a_size_that_is_clipped_as_a_float_is_folded(open_model):
    """As in the "same" padding of an EfficientNet that torch has traced."""
    model = OnnxBuilder()
    shape = model.node("Cast", model.node("Shape", model.input([2, 5])), to=onnx.TensorProto.FLOAT)
    for bounds in ([np.float32(3)], [None, np.float32(3)]):
        sizes = model.node("Cast", model.node("Clip", shape, *bounds), to=onnx.TensorProto.INT64)
        model.node("Expand", model.input([1]), sizes)
    data = model.build()
    check_every_tensor(open_model(data), data)


@pytest.mark.parametrize("opset", [7, 12, 13, 18])
def test_folded_reductions_keep_their_axes_in_every_opset(open_model, opset):
    model = OnnxBuilder(opset)
    model.node("Relu", model.input([1]))
    x = np.int32([[1, -2, 3], [9, 5, -7]])
    for name in ("Sum", "Max", "Min", "Prod", "Mean", "L1", "L2", "SumSquare"):
        if opset < (13 if name == "Sum" else 18):
            model.node(f"Reduce{name}", x, axes=[1], keepdims=0)
        else:
            model.node(f"Reduce{name}", x, ints(1), keepdims=0)
        model.node(f"Reduce{name}", x)
    data = model.build()
    session = open_model(data)
    assert not any(node.kernel for node in session.nodes[1:])
    check_every_tensor(session, data)


@pytest.mark.parametrize("op", ["Exp", "Tan"])
def test_a_shape_that_was_not_folded_names_the_node_to_blame(open_model, op):
    model = OnnxBuilder()
    x = model.input([1, 1])
    sizes = model.node(op, model.node("Cast", model.node("Shape", x), to=onnx.TensorProto.FLOAT))
    model.node("Expand", x, model.node("Cast", sizes, to=onnx.TensorProto.INT64))
    with pytest.raises(nodestep.ModelError, match=rf"Expand: .* depends on node 2 \({op}\), which"):
        open_model(model.build())


def test_weights_keep_their_names_and_layout(open_model):
    proto = resnet_v2().proto()
    weights = open_model(proto.SerializeToString()).get_graph_params()
    for stored in proto.graph.initializer:
        np.testing.assert_array_equal(weights[stored.name], onnx.numpy_helper.to_array(stored))


def test_everything_missing_is_listed_at_once_and_nothing_else(open_model):
    model = OnnxBuilder()
    x = model.input([2, 3])
    fused = model.node("FusedThing", x, domain="com.example")
    model.node("Hardmax", model.node("Relu", fused))
    model.node("Relu", model.node("Cast", model.node("NonZero", x), to=onnx.TensorProto.FLOAT))
    model.node("Reshape", x, model.input([2], np.int64))
    model.node("Relu", model.input([2], np.float64))
    with pytest.raises(nodestep.ModelError) as refusal:
        open_model(model.build())
    assert str(refusal.value).splitlines() == [
        "5 of the model's 8 nodes cannot run:",
        "  com.example.FusedThing: this operator is not supported"
        " (a kernel of yours needs the file to state its outputs' shapes)",
        "    node 0 'fusedthing0'",
        "  Hardmax: this operator is not supported",
        "    node 2 'hardmax2'",
        "  NonZero: this operator is not supported (the shape of its output depends on values "
        "that are known only in a run)",
        "    node 3 'nonzero3'",
        "  Reshape: the shape of its output depends on values that are known only in a run",
        "    node 6 'reshape6'",
        "  Relu: expected float32, found float64",
        "    node 7 'relu7'",
        "Supply a kernel with --kernels, or debug with --partial or --engine onnxruntime.",
    ]


@pytest.mark.slow
def test_a_users_kernel_supplies_a_custom_operator(tmp_path):
    model = OnnxBuilder()
    doubled = model.node("Double", model.input(["N", 2]), domain="com.example")
    model.node("Neg", doubled)
    proto = model.proto()
    stated = onnx.helper.make_tensor_value_info(doubled, onnx.TensorProto.FLOAT, ["N", 2])
    proto.graph.value_info.append(stated)
    (tmp_path / "double.c").write_text("""
#include "nodestep/user_kernel.h"
static ns_status twice(const ns_call *call) {
    const ns_tensor x = ns_input(call, 0), y = ns_output(call, 0);
    for (uint32_t i = 0; i < y.count; i++) ((float *)y.data)[i] = 2 * ((float *)x.data)[i];
    return NS_OK;
}
NS_USER_KERNEL(twice, .op = "com.example.Double");
""")
    options = {"kernels": tmp_path / "double.c", "shapes": {"input0": (2, 2)}}
    with nodestep.open(proto.SerializeToString(), **options) as session:
        assert session.run([np.float32([[1, 2], [3, 4]])])[0].tolist() == [[-2, -4], [-6, -8]]


@pytest.mark.parametrize(("opset", "message"), [(6, "7 or later"), (999, "upgrade")])
def test_opsets_out_of_range(open_model, opset, message):
    model = OnnxBuilder(opset)
    model.node("Relu", model.input([1]))
    with pytest.raises(nodestep.ModelError, match=message):
        open_model(model.build())


def test_a_small_file_cannot_ask_for_vast_constants(open_model):
    model = OnnxBuilder()
    model.node("Tile", model.random(1, 1), ints(2**20, 2**20))
    with pytest.raises(nodestep.LimitError, match="folded constants"):
        open_model(model.build())


@pytest.mark.parametrize("network", NETWORKS)
def test_damage_gives_one_of_our_errors_or_a_model(network):
    """Weights are cut to zeros, so that the damage can be aimed at the structure around them."""
    proto = network().proto()
    for stored in proto.graph.initializer:
        if stored.data_type == onnx.TensorProto.FLOAT and len(stored.raw_data) > 16:
            stored.raw_data = bytes(len(stored.raw_data))
    data, rng = proto.SerializeToString(), random.Random(0)
    places = [index for index, byte in enumerate(data) if byte]
    refused = 0
    for _ in range(DAMAGES_PER_NETWORK):
        damaged = bytearray(data)
        place = rng.choice(places)
        damaged[place] = rng.choice([0, 1, 255, data[place] ^ 1 << rng.randrange(8)])
        try:
            compile_model(Bundle({"m.onnx": bytes(damaged)}), ModelOptions(), Machine())
        except nodestep.Error:
            refused += 1
    assert refused


@pytest.fixture
def split_model(tmp_path):
    """A model whose weights, and the value of a Constant node, are in a file beside it."""
    model = OnnxBuilder()
    product = model.node("MatMul", model.input([2, 3]), model.random(3, 4))
    value = onnx.numpy_helper.from_array(model.random(4))
    model.node("Add", product, model.node("Constant", value=value))
    path = tmp_path / "modèle 1" / "m.onnx"
    path.parent.mkdir()
    where = {"location": "m.data", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model.proto(), path, save_as_external_data=True, **where)
    return path, model.build()


def relocate(path, location):
    proto = onnx.load(path, load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location
    path.write_bytes(proto.SerializeToString())


def test_external_data_is_uploaded_with_the_model(open_model, split_model):
    path, whole = split_model
    check_every_tensor(open_model(path), whole)
    assert list(Bundle.read(path).files) == ["m.onnx", "m.data"]


def test_external_data_in_a_hubs_cache(open_model, split_model, tmp_path):
    path, whole = split_model
    for name in ("m.onnx", "m.data"):
        (path.parent / name).rename(tmp_path / f"blob-{name}")
        (path.parent / name).symlink_to(tmp_path / f"blob-{name}")
    check_every_tensor(open_model(path), whole)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_outside_the_models_folder_is_not_read(open_model, split_model, way):
    path, _ = split_model
    outside = path.parents[1] / "other"
    outside.write_bytes(bytes(100))
    (path.parent / "link").symlink_to(outside)
    relocate(path, {"relative": "../other", "absolute": str(outside), "link": "link"}[way])
    with pytest.raises(nodestep.ModelError, match="outside the model's folder"):
        open_model(path)
    # Nor does the server, given the model alone, look for the file.
    with pytest.raises(nodestep.ModelError, match="did not come with the model"):
        open_model(path.read_bytes())


@pytest.mark.parametrize("holder", ["list", "graph"])
def test_no_tensor_in_a_private_attribute_reaches_onnx(open_model, holder):
    tensor = onnx.TensorProto(name="t", data_type=onnx.TensorProto.FLOAT, dims=[1])
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="no such file")
    held = {"list": [tensor], "graph": onnx.helper.make_graph([], "g", [], [], [tensor])}[holder]
    model = OnnxBuilder()
    model.node("Add", model.input([2]), model.node("Neg", np.float32([1, 2]), __private=held))
    assert open_model(model.build()).run([np.float32([5, 5])])[0].tolist() == [4, 3]


def test_external_data_that_is_short_or_missing(open_model, split_model):
    path, _ = split_model
    (path.parent / "m.data").write_bytes(bytes(10))
    with pytest.raises(nodestep.ModelError, match="truncated or belongs to another model"):
        open_model(path)
    (path.parent / "m.data").unlink()
    with pytest.raises(nodestep.ModelError, match="no such file"):
        open_model(path)


def test_the_command_line_takes_a_shape(server, tmp_path):
    path = tmp_path / "SEQUENCES.ONNX"
    path.write_bytes(two_sequences())
    command = [sys.executable, "-m", "nodestep", "run", str(path), "-t", server.url]
    done = subprocess.run([*command, "--shape", "a=2,5,2"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "float32[2, 5, 2]" in done.stdout
