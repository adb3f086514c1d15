"""Convolution and matrix products of 8-bit integers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.elementwise import broadcast_shape
from nodestep_server.lowering.matmul import matmul_fields
from nodestep_server.lowering.onnx.matrices import as_matrices
from nodestep_server.lowering.onnx.registry import FLOAT, lowers_onnx
from nodestep_server.lowering.onnx.windowed import conv_params
from nodestep_server.lowering.operands import required_inputs, shared_type
from nodestep_server.model.graph import Node, Tensor

_BYTES = "int8 uint8"
_NOTE = "one float32 scale and zero point, or for weights one for each output channel"

# Which input of the node each operand of params/integer_products.h is.
_WITHOUT_SCALES = (0, None, 2, 1, None, 3, None, None, None)
_PLACES: dict[str, Sequence[int | None]] = {
    "ConvInteger": _WITHOUT_SCALES,
    "MatMulInteger": _WITHOUT_SCALES,
    "QLinearConv": range(9),
    "QLinearMatMul": range(9),
    "com.microsoft.QGemm": (0, 1, 2, 3, 4, 5, 7, 8, 6),
}


@lowers_onnx("DynamicQuantizeLinear", types=FLOAT)
def lower_dynamic_quantize(node: Node) -> Binding:
    return Binding("reference/dynamic_quantize_linear", required_inputs(node, 1))


@lowers_onnx("ConvInteger", "QLinearConv", types=_BYTES, note=f"one or two spatial axes; {_NOTE}")
def lower_conv(node: Node) -> Binding:
    x, weights, operands = _operands(node)
    params, channels = conv_params(node, x, weights), node.outputs[0].shape[1]
    _expect_encodings(operands, node.outputs[0], channels)
    if (bias := operands[-1]) and bias.shape != (channels,):
        raise Unsupported(f"expected a bias of int32[{channels}], found {bias}")
    return Binding("reference/conv_nchw_integer", operands, params)


@lowers_onnx("MatMulInteger", "QLinearMatMul", "com.microsoft.QGemm", types=_BYTES, note=_NOTE)
def lower_matmul(node: Node) -> Binding:
    a, b, operands = _operands(node)
    output = node.outputs[0]
    transposes = bool(node.attrs.get("transA")), bool(node.attrs.get("transB"))
    left, right, product = as_matrices(a, b, output)
    shape = matmul_fields(left, right, product, *transposes)
    _expect_encodings(operands, output, shape["columns"])
    if (bias := operands[-1]) and tuple(broadcast_shape(bias, output)) != output.shape:
        raise Unsupported(f"the addend {bias} does not broadcast to the product {output}")
    fields = {"shape": shape, "alpha": node.attrs.get("alpha", 1)}
    return Binding("reference/matmul_integer", operands, Params("ns_matmul_integer_params", fields))


def _operands(node: Node) -> tuple[Tensor, Tensor, list[Tensor | None]]:
    """The two factors, and all of the kernel's inputs."""
    operands = [None if place is None else node.input(place) for place in _PLACES[node.op]]
    x, weights, bias = operands[0], operands[3], operands[-1]
    if not (x and weights):
        raise Unsupported("one of its factors is left out")
    shared_type(_BYTES, weights)
    if bias:
        shared_type("int32", bias)
    return x, weights, operands


def _expect_encodings(operands: list[Tensor | None], output: Tensor, channels: int) -> None:
    x, weights = operands[0], operands[3]
    for values, first, count in ((x, 1, 1), (weights, 4, channels), (output, 6, 1)):
        assert values is not None
        scale, zero_point = operands[first : first + 2]
        for tensor, dtype in ((scale, np.dtype(np.float32)), (zero_point, values.dtype)):
            is_row = tensor and tensor.shape[-1:] == (count,) and tensor.size == count
            if tensor and (tensor.dtype != dtype or not (tensor.size == 1 or is_row)):
                expected = f"1 or {count}" if count > 1 else "1"
                raise Unsupported(
                    f"expected {tensor.name!r} to hold {expected} of {dtype}, found {tensor}"
                )
