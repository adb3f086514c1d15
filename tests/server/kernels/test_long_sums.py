"""A float sum is as exact over a million terms as over a few. The oracle is float64."""

import numpy as np
import pytest

import nodestep
from support.onnx_models import OnnxBuilder, ints
from support.tflite_builder import ModelBuilder
from support.tools import M4

GREY = np.float32(114 / 255)
SIDE = 500
COUNT = SIDE * SIDE


def onnx_node(op, shape, *constants, **attributes):
    model = OnnxBuilder(opset=18)
    model.node(op, model.input(shape), *constants, **attributes)
    return model.build()


def tflite_node(op, shape, result, *axes, **options):
    model = ModelBuilder()
    x, y = model.input("x", shape), model.tensor("y", result)
    model.node(op, [x, *(model.constant("axes", np.int32(each)) for each in axes)], [y], **options)
    return model.build([y])


def softmax(x):
    return np.exp(x) / np.exp(x).sum()


def standardized(x):
    return (x - x.mean()) / np.sqrt(x.var() + 1e-5)


ROW, PLANE, IMAGE = [1, COUNT], [1, 1, SIDE, SIDE], [1, SIDE, SIDE, 1]
WINDOW = {"filter_height": SIDE, "filter_width": SIDE, "stride_h": 1, "stride_w": 1}
WINDOW["padding"] = "VALID"
ONE, ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)
CASES = {
    "ReduceSum": (onnx_node("ReduceSum", ROW), np.sum),
    "ReduceMean": (onnx_node("ReduceMean", PLANE, ints(2, 3)), np.mean),
    "ReduceL1": (onnx_node("ReduceL1", ROW), np.sum),
    "ReduceL2": (onnx_node("ReduceL2", ROW), np.linalg.norm),
    "CumSum": (onnx_node("CumSum", ROW, np.int64(1)), np.cumsum),
    "GlobalAveragePool": (onnx_node("GlobalAveragePool", [1, 1, 1, COUNT]), np.mean),
    "Softmax": (onnx_node("Softmax", [COUNT, 1], axis=0), softmax),
    "InstanceNormalization": (onnx_node("InstanceNormalization", PLANE, ONE, ZERO), standardized),
    "MEAN": (tflite_node("MEAN", IMAGE, [1, 1], [1, 2]), np.mean),
    "SOFTMAX": (tflite_node("SOFTMAX", ROW, ROW, beta=1.0), softmax),
    "LOG_SOFTMAX": (tflite_node("LOG_SOFTMAX", ROW, ROW), lambda x: np.log(softmax(x))),
    "L2_NORMALIZATION": (
        tflite_node("L2_NORMALIZATION", ROW, ROW),
        lambda x: x / np.linalg.norm(x),
    ),
    "AVERAGE_POOL_2D": (tflite_node("AVERAGE_POOL_2D", IMAGE, [1] * 4, **WINDOW), np.mean),
    "L2_POOL_2D": (
        tflite_node("L2_POOL_2D", IMAGE, [1] * 4, **WINDOW),
        lambda x: np.sqrt(np.mean(x * x)),
    ),
}


@pytest.mark.parametrize("kernels", ["reference", "tuned"])
@pytest.mark.parametrize("op", CASES)
def test_a_long_sum_does_not_drift(open_model, op, kernels):
    model, oracle = CASES[op]
    session = open_model(model, kernels=kernels)
    x = np.full(COUNT, GREY)
    x[: COUNT // 3] = 0.9
    (found,) = session.run([x.reshape(session.inputs[0].shape)])
    np.testing.assert_allclose(found.ravel(), oracle(x.astype(np.float64)), rtol=2e-6)


@pytest.mark.parametrize("op", ["ReduceSum", "AVERAGE_POOL_2D"])
@pytest.mark.parametrize("special", [np.inf, np.nan])
def test_a_long_sum_keeps_what_is_not_finite(open_model, op, special):
    session = open_model(CASES[op][0])
    x = np.full(session.inputs[0].shape, GREY)
    x.flat[100] = special
    found = session.run([x])[0].item()
    # TFLite clamps a pool's result to the finite range.
    assert np.isnan(found) if np.isnan(special) else found >= np.finfo(np.float32).max


@pytest.mark.parametrize("target", ["local", M4])
@pytest.mark.slow
def test_the_mean_of_a_million_equal_values(target):
    model = OnnxBuilder()
    model.node("ReduceMean", model.node("Expand", model.input([1]), ints(1_000_000)))
    with nodestep.open(model.build(), target) as session:
        for value in (GREY, np.float32(0.1), np.float32(1 / 3), np.float32(200.7)):
            assert session.run([np.array([value])])[0].item() == pytest.approx(value, rel=1e-6)
