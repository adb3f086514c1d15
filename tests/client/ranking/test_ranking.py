import json

import numpy as np
import onnx
import pytest
import tflite
from onnx import helper

from support.onnx_models import OnnxBuilder
from support.servers import run_command
from support.tflite_builder import ModelBuilder


@pytest.fixture
def rank(server):
    def run(quantized, real, *options):
        result = run_command(
            "compare", quantized, "--against", real, "-t", server.url, "--json", *options
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


def resnets(shared):
    return [shared / "models" / f"pretrainedResnet{suffix}.tflite" for suffix in ("_quant", "")]


@pytest.mark.slow
def test_all_of_the_resnet_is_paired(rank, shared, tmp_path):
    result = rank(*resnets(shared), "--samples", 2, "--html", tmp_path / "page.html")
    pairs = sorted((layer["index"], layer["float_node"]) for layer in result["ranking"])
    assert (pairs, result["unpaired"]) == ([(node, node) for node in range(16)], [])
    assert "largest cost" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(("node", "factor"), [(1, 40), (4, 1 / 12), (7, 40), (10, 1 / 30)])
@pytest.mark.slow
def test_a_spoiled_range_ranks_first(rank, shared, tmp_path, node, factor):
    quantized, real = resnets(shared)
    data = bytearray(quantized.read_bytes())
    graph = tflite.Model.GetRootAs(data).Subgraphs(0)
    spoiled = graph.Operators(node).Outputs(0)
    graph.Tensors(spoiled).Quantization().ScaleAsNumpy()[:] *= factor
    # A converter would give the layers that read it biases on the new scale.
    model = tflite.Model.GetRootAs(data)
    for reader in map(graph.Operators, range(graph.OperatorsLength())):
        if reader.Inputs(0) == spoiled and reader.InputsLength() == 3:
            bias = graph.Tensors(reader.Inputs(2))
            bias.Quantization().ScaleAsNumpy()[:] *= factor
            values = model.Buffers(bias.Buffer()).DataAsNumpy().view(np.int32)
            values[:] = np.rint(values / factor)
    (tmp_path / "spoiled.tflite").write_bytes(data)

    first = rank(tmp_path / "spoiled.tflite", real, "--samples", 2)["ranking"][0]
    assert first["index"] == node
    assert first["clipped"] > 0.01 if factor < 1 else first["range_used"] < 0.1


def test_against_onnx_with_another_layout_and_an_unfused_relu(rank, tmp_path):
    weights = np.random.default_rng(0).integers(-127, 128, (5, 3, 3, 2), np.int8)
    model = ModelBuilder()
    x = model.input("x", (1, 6, 7, 2), np.int8, scale=1 / 128)
    y = model.tensor("y", (1, 4, 5, 5), np.int8, scale=1 / 40, zero_point=-128)
    options = {
        "padding": "VALID",
        "fused_activation_function": "RELU",
        "stride_h": 1,
        "stride_w": 1,
    }
    options |= {"dilation_h_factor": 1, "dilation_w_factor": 1}
    model.node("CONV_2D", [x, model.constant("w", weights, scale=1 / 128)], [y], **options)
    z = model.tensor("z", (1, 4, 5, 5), np.int8, scale=1 / 20, zero_point=-128)
    model.node("ADD", [y, y], [z])
    (tmp_path / "int8.tflite").write_bytes(model.build([z]))
    graph = helper.make_graph(
        [helper.make_node("Conv", ["in", "k"], ["c"]), helper.make_node("Relu", ["c"], ["r"])],
        "float",
        [helper.make_tensor_value_info("in", onnx.TensorProto.FLOAT, [1, 2, 6, 7])],
        [helper.make_tensor_value_info("r", onnx.TensorProto.FLOAT, [1, 5, 4, 5])],
        [onnx.numpy_helper.from_array(np.float32(weights.transpose(0, 3, 1, 2) / 128), "k")],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), tmp_path / "f.onnx"
    )

    result = rank(tmp_path / "int8.tflite", tmp_path / "f.onnx")
    (layer,) = result["ranking"]
    assert (layer["float_node"], layer["paired_by"], result["unpaired"]) == (1, "structure", [1])
    # The weights are exact, so only the output's rounding is left.
    assert layer["own"]["max"] <= 0.51 / 40


def test_a_flattened_image_keeps_its_order_between_the_formats(rank, tmp_path):
    weights = np.random.default_rng(0).integers(-127, 128, (24, 24), np.int8)
    model = ModelBuilder()
    x = model.input("x", (1, 2, 3, 4), np.int8, scale=1 / 128)
    flat = model.tensor("flat", (1, 24), np.int8, scale=1 / 128)
    dense = model.tensor("relu2:0", (1, 24), np.int8, scale=1 / 20, zero_point=-128)
    model.node("RESHAPE", [x, model.constant("s", np.int32([1, 24]))], [flat])
    operands = [flat, model.constant("w", weights, scale=1 / 128)]
    model.node("FULLY_CONNECTED", operands, [dense], fused_activation_function="RELU")
    (tmp_path / "int8.tflite").write_bytes(model.build([dense]))

    real = OnnxBuilder()
    channels_first = weights.reshape(24, 2, 3, 4).transpose(0, 3, 1, 2).reshape(24, 24)
    flattened = real.node("Flatten", real.input([1, 4, 2, 3]))
    real.node("Relu", real.node("Gemm", flattened, np.float32(channels_first / 128), transB=1))
    (tmp_path / "f.onnx").write_bytes(real.build())

    result = rank(tmp_path / "int8.tflite", tmp_path / "f.onnx")
    layers = {layer["index"]: layer for layer in result["ranking"]}
    assert layers[0]["own"]["max"] == 0
    assert layers[1]["own"]["max"] <= 0.51 / 20
    # The name leads to the Relu, which takes the Gemm before it along.
    assert (layers[1]["paired_by"], result["unpaired_float"]) == ("name", [])


@pytest.mark.slow
def test_models_that_do_not_belong_together_are_refused(server, shared, digits):
    quantized, real = resnets(shared)
    for arguments, message in [
        ((real, "--against", quantized), "give the quantized model first"),
        ((digits, "--against", real), "is not the float form of"),
        ((quantized, "--against", real, "--exact"), "--exact does not apply"),
    ]:
        result = run_command("compare", *arguments, "-t", server.url)
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr
