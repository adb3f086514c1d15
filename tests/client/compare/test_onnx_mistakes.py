"""Each usual mistake in an ONNX node is named. ONNX Runtime computes the faulty values."""

import numpy as np
import pytest

from support.onnx_models import OnnxBuilder, onnxruntime_tensors

random = OnnxBuilder().random
X, WEIGHTS, BIAS = random(1, 5, 8, 7), random(6, 5, 3, 3), random(6)
WINDOW = {"strides": [2, 1], "dilations": [1, 2], "pads": [0, 2, 1, 2]}
ROWS, MATRIX = random(3, 9), random(9, 6)
POOL = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [0, 1, 1, 1]}


def zeroed(array, place):
    array = array.copy()
    array[place] = 0
    return array


class Layer:
    """Called with changes to its operands or attributes, it gives that node's output."""

    def __init__(self, op, operands, **attributes):
        self.op, self.operands, self.attributes = op, operands, attributes

    def model(self, **changes):
        model, given = OnnxBuilder(), self.operands | self.attributes | changes
        x, *others = (given.pop(name) for name in self.operands)
        model.node(self.op, model.input(x.shape, x.dtype), *others, **given)
        return model.build()

    def __call__(self, **changes):
        x = changes.get("x", self.operands["x"])
        (y,) = onnxruntime_tensors(self.model(**changes), {"input0": x}).values()
        return y


def padded(x, mode):
    return np.pad(x, [(0, 0), (0, 0), (0, 1), (2, 2)], mode)


def convolution():
    conv = Layer("Conv", {"x": X, "w": WEIGHTS, "b": BIAS}, **WINDOW)
    return conv, [
        ("padding_value", conv(x=padded(X, "edge"), pads=[0] * 4)),
        ("padding_side", conv(pads=[1, 2, 0, 2])),
        ("stride", conv(strides=[1, 1])[:, :, :4]),
        ("dilation", conv(dilations=[1, 1])[..., :7]),
        ("dropped_terms", conv(w=zeroed(WEIGHTS, np.s_[:, 4, 2, 2]))),
        ("dropped_terms", conv(w=zeroed(WEIGHTS, np.s_[:, 4:]))),
        ("dropped_channels", zeroed(conv(), np.s_[:, 4:])),
        ("dropped_pixels", zeroed(conv(), np.s_[..., 3, 6])),
        ("bias", conv(b=None)),
        ("transposed_layout", conv(x=X.reshape(1, 8, 7, 5).transpose(0, 3, 1, 2))),
        ("transposed_layout", conv(w=WEIGHTS.swapaxes(2, 3))),
        ("transposed_layout", conv().transpose(0, 2, 3, 1).reshape(1, 6, 4, 7)),
        (None, conv()),
        (None, conv(b=None, pads=[1, 2, 0, 2])),
        (None, conv(w=zeroed(WEIGHTS, np.s_[:, 0]))),
    ]


def transposed_product():
    gemm = Layer("Gemm", {"x": ROWS, "w": MATRIX.T, "b": BIAS}, transB=1)
    return gemm, [
        ("dropped_terms", gemm(w=zeroed(MATRIX, 8).T)),
        ("dropped_channels", zeroed(gemm(), np.s_[:, 4:])),
        ("bias", gemm(b=2 * BIAS)),
        ("transposed_layout", gemm(w=MATRIX.T.reshape(9, 6), transB=0)),
        (None, gemm(alpha=2.0)),
    ]


def batched_product():
    matmul = Layer("MatMul", {"x": random(2, 3, 9), "w": MATRIX})
    return matmul, [
        ("dropped_terms", matmul(w=zeroed(MATRIX, 8))),
        ("dropped_channels", zeroed(matmul(), np.s_[..., 4:])),
        ("transposed_layout", matmul(w=MATRIX.reshape(6, 9).T)),
    ]


def product_of_stacks():
    matmul = Layer("MatMul", {"x": random(2, 3, 9), "w": (stack := random(2, 9, 6))})
    return matmul, [("dropped_terms", matmul(w=zeroed(stack, np.s_[:, 8])))]


def max_pool():
    pool = Layer("MaxPool", {"x": X - 2}, **POOL)
    with_zeros = np.pad(X - 2, [(0, 0), (0, 0), (0, 1), (1, 1)])
    return pool, [
        ("padding_value", pool(x=with_zeros, pads=[0] * 4)),
        ("padding_side", pool(pads=[1, 1, 0, 1])),
    ]


def average_pool():
    pool = Layer("AveragePool", {"x": X}, **POOL)
    return pool, [
        ("padding_value", pool(count_include_pad=1)),
        ("padding_side", pool(pads=[1, 1, 0, 1])),
        ("stride", pool(strides=[1, 1])[..., :4, :4]),
    ]


@pytest.mark.parametrize(
    "faults_of",
    [convolution, transposed_product, batched_product, product_of_stacks, max_pool, average_pool],
)
def test_only_the_mistake_that_was_made_fits(open_model, faults_of):
    layer, faults = faults_of()
    remote, x = open_model(layer.model()).remote, layer.operands["x"]
    named = [remote.explain_node(0, [([x], found)]) for _, found in faults]
    assert [[each.kind for each in causes] for causes in named] == [
        [kind] if kind else [] for kind, _ in faults
    ]
