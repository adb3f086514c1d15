import numpy as np
import onnx
import pytest
import tflite

from nodestep_server.model import traits
from nodestep_server.model.graph import Node, Tensor


def tensor(shape, dtype="float32"):
    return Tensor("", shape, np.dtype(dtype))


@pytest.mark.parametrize(
    ("op", "inputs", "output", "expected"),
    [
        ("BATCH_MATMUL", [(2, 5, 3), (2, 5, 7)], (2, 3, 7), 2 * 3 * 7 * 5),
        ("TRANSPOSE_CONV", [(4,), (6, 3, 3, 2), (1, 4, 4, 2)], (1, 8, 8, 6), 16 * 2 * 9 * 6),
        ("SVDF", [(2, 5), (8, 5), (8, 3), (4,), (2, 24)], (2, 4), 2 * 8 * (5 + 3)),
        ("Conv", [(1, 4, 8, 8), (6, 2, 3, 3)], (1, 6, 6, 6), 6 * 36 * 2 * 9),
        ("Gemm", [(5, 3), (7, 5)], (3, 7), 3 * 7 * 5),
        ("MatMul", [(2, 3, 5), (5,)], (2, 3), 2 * 3 * 5),
        ("Relu", [(4,)], (4,), None),
    ],
)
def test_multiply_accumulates(op, inputs, output, expected):
    node = Node("", op, list(map(tensor, inputs)), [tensor(output)])
    found = traits.traits_of("tflite" if op.isupper() else "onnx", node)
    assert traits.multiply_accumulates(found, node) == expected


def test_every_declared_operator_exists_in_its_format():
    for model_format, op in traits._TRAITS:
        if model_format == "tflite":
            assert hasattr(tflite.BuiltinOperator, op), op
        elif not op.startswith("com.microsoft."):
            assert onnx.defs.has(op), op


@pytest.mark.parametrize(("output", "moves"), [("int8", True), ("float32", False)])
def test_a_lookup_only_moves_values_unless_it_dequantizes(output, moves):
    inputs = [tensor((2,), "int32"), tensor((5, 3), "int8")]
    node = Node("", "EMBEDDING_LOOKUP", inputs, [tensor((2, 3), output)])
    assert traits.traits_of("tflite", node).moves_values == moves


def test_an_undeclared_operator_has_only_its_name():
    node = Node("", "MY_LSTM", [tensor((2,))], [tensor((2,))])
    assert traits.traits_of("tflite", node) == traits.Traits(family="mylstm")
