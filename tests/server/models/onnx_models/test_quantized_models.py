"""What ONNX Runtime's quantizers and its float16 converter write, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import nodestep
from nodestep_server.lowering import load_lowerings
from nodestep_server.lowering.binding import SUPPORT
from support.onnx_layer_draws import contrib_nodes, stored
from support.onnx_models import OnnxBuilder, onnxruntime_tensors
from support.tools import M4

load_lowerings("onnx")
MICROSOFT = "com.microsoft"
LISTED = {op.split(".")[-1] for _, op in SUPPORT if op.startswith(MICROSOFT)}


def opened_and_expected(open_model, data, inputs):
    expected = onnxruntime_tensors(data, inputs)
    for node, outputs in open_model(data).trace(inputs):
        for info, found in zip(node.outputs, outputs, strict=True):
            assert (found.dtype, found.shape) == (
                expected[info.name].dtype,
                expected[info.name].shape,
            )
            yield node.op, found, expected[info.name]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_every_listed_operator_of_microsoft(open_model, dtype):
    model, inputs, tested = OnnxBuilder(opset=20), {}, set()
    for op, x, others, attributes in contrib_nodes(model, dtype):
        inputs[name := model.input(x.shape, x.dtype)] = np.asarray(x)
        model.node(op, name, *others, domain=MICROSOFT, **attributes)
        tested.add(op)
    assert tested == LISTED
    for op, found, expected in opened_and_expected(open_model, model.build(), inputs):
        if found.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, 1e-4, 1e-4, err_msg=op)
        else:  # Only a value at a tie may round the other way.
            steps = np.abs(found.astype(int) - expected)
            assert steps.max() <= 1 and steps.mean() < 0.05, op


def four_bits(model, kind, shape, values):
    name = f"w{len(model.weights)}"
    model.weights.append(helper.make_tensor(name, kind, shape, values))
    return name


@pytest.mark.parametrize(("kind", "least"), [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)])
def test_weights_of_four_bits(open_model, kind, least):
    model, x = OnnxBuilder(opset=21), np.float32([[1, -2, 3, 0.5, 7]])
    weights = four_bits(model, kind, [5, 3], range(least + 1, least + 16))
    zero_points = four_bits(model, kind, [3, 3], range(least, least + 9))
    real = model.node(
        "DequantizeLinear", weights, model.random(3, 3), zero_points, axis=0, block_size=2
    )
    model.node("MatMul", model.input(x.shape), real)
    for _, found, expected in opened_and_expected(open_model, model.build(), {"input0": x}):
        np.testing.assert_allclose(found, expected, 1e-5)


@pytest.mark.parametrize(("opset", "domain"), [(21, ""), (17, MICROSOFT)])
def test_activations_of_four_bits(open_model, opset, domain):
    model, x = OnnxBuilder(opset), np.linspace(-12, 12, 49, dtype=np.float32)
    model.input(x.shape)
    for kind, source in (
        (TensorProto.INT4, "input0"),
        (TensorProto.UINT4, "input0"),
        (TensorProto.INT4, x),
    ):
        encoding = np.float32(1), four_bits(model, kind, [], [3])
        steps = model.node("QuantizeLinear", source, *encoding, domain=domain)
        model.node("DequantizeLinear", steps, *encoding, domain=domain)
    ours, theirs = (open_model(model.build(), engine=each) for each in ("nodestep", "onnxruntime"))
    signed, unsigned = np.clip(np.rint(x) + 3, -8, 7), np.clip(np.rint(x) + 3, 0, 15)
    for session in (ours, theirs):
        traced = [outputs[0] for _, outputs in session.trace([x])]
        np.testing.assert_array_equal(traced[::2], [signed, unsigned, signed])
        np.testing.assert_array_equal(session.run([x]), np.subtract(traced[::2], 3.0))
    # To time a node alone, the engine is fed the tensor of 4 bits.
    assert theirs.run_individual_node(1, number=1, repeat=1)
    assert not nodestep.compare(ours, theirs, [x]).wrong


@pytest.mark.parametrize("target", ["local", M4])
def test_four_bits_are_not_taken_for_eight(open_model, target):
    model = OnnxBuilder(opset=21)
    steps = model.node(
        "QuantizeLinear", model.input([2]), np.float32(1), output_dtype=TensorProto.INT4
    )
    with nodestep.open(model.build(), M4) if target == M4 else open_model(model.build()) as session:
        assert session.run([np.float32([-99, 99])])[0].tolist() == [-8, 7]
    model.node("Identity", steps)
    with pytest.raises(nodestep.ModelError, match="quantize it to 8 or 16 bits"):
        open_model(model.build())


def test_every_float16_is_widened_and_every_tie_is_narrowed_as_by_numpy(open_model):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = np.unique(halves[np.isfinite(halves)]).astype(np.float32)
    ties = np.append((finite[1:] + finite[:-1]) / 2, np.float32([65520, -1e30, 1e-40, np.nan]))
    singles = np.concatenate(
        [finite, ties, *(np.nextafter(ties, np.float32(k)) for k in (-1e9, 1e9))]
    )
    model = OnnxBuilder()
    model.node("Cast", model.input(halves.shape, np.float16), to=TensorProto.FLOAT)
    model.node("Cast", model.input(singles.shape), to=TensorProto.FLOAT16)
    widened, narrowed = open_model(model.build()).run([halves, singles])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(widened, halves.astype(np.float32), strict=True)
        np.testing.assert_array_equal(narrowed, singles.astype(np.float16), strict=True)


def test_float16_nodes_round_a_float32_result(open_model):
    model, x = OnnxBuilder(), np.float16([[1, 2048, 1, -0.5]])
    product = model.node("MatMul", model.input(x.shape, x.dtype), np.ones((4, 1), np.float16))
    model.node("Cast", product, to=onnx.TensorProto.INT32)
    # A sum in float16 would lose each of the ones.
    assert open_model(model.build()).run([x])[0].tolist() == [[2050]]


def test_linear_resize_of_bytes(open_model):
    model = OnnxBuilder()
    x = stored(model, (1, 2, 4, 5), np.uint8)
    model.node(
        "Resize", model.input(x.shape, x.dtype), None, np.float32([1, 1, 2, 2]), mode="linear"
    )
    ((_, found, expected),) = opened_and_expected(open_model, model.build(), {"input0": x})
    np.testing.assert_array_equal(found, expected)
