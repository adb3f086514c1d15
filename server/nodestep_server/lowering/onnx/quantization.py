"""QuantizeLinear and DequantizeLinear. The nodes between them compute in float, as written."""

from __future__ import annotations

import math

import numpy as np

from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.onnx.registry import FLOAT, lowers_onnx
from nodestep_server.lowering.operands import axis_of, required_inputs
from nodestep_server.model.graph import Node, Tensor

_STORED_TYPES = "int8 uint8 int16 uint16"
_ONNX_FLOAT32 = 1


@lowers_onnx("QuantizeLinear", types=FLOAT, note="to 4, 8 or 16 bits, per tensor or per axis")
def lower_quantize(node: Node) -> Binding:
    if node.attrs.get("precision", 0) not in (0, _ONNX_FLOAT32):
        raise Unsupported("its precision is not float32")
    kernel = "quantize_linear_4_bits" if "four_bit" in node.attrs else "quantize_linear"
    return _bind(node, kernel, node.outputs[0])


@lowers_onnx("DequantizeLinear", types=_STORED_TYPES, note="to float32, per tensor or per axis")
def lower_dequantize(node: Node) -> Binding:
    if node.outputs[0].dtype != np.float32:
        raise Unsupported(f"expected a float32 output, found {node.outputs[0]}")
    return _bind(node, "dequantize_linear", required_inputs(node, 2, optional=1)[0])


def _bind(node: Node, kernel: str, stored: Tensor) -> Binding:
    x, scale = required_inputs(node, 2, optional=1)
    zero_point = node.input(2)
    if node.attrs.get("block_size"):
        raise Unsupported("blocked quantization is not supported")
    if stored.dtype.name not in _STORED_TYPES.split() or scale.dtype != np.float32:
        raise Unsupported(f"expected 8 or 16 bits and a float32 scale, found {stored} and {scale}")
    if zero_point and (zero_point.dtype, zero_point.size) != (stored.dtype, scale.size):
        raise Unsupported(f"the zero point {zero_point} does not suit the scale {scale}")
    run = x.size
    if scale.size != 1:
        axis = axis_of(x, node.attrs.get("axis", 1))
        if not scale.size or scale.shape != (x.shape[axis],):
            raise Unsupported(f"the scale {scale} does not suit axis {axis} of {x}")
        run = math.prod(x.shape[axis + 1 :])
    params = Params("ns_linear_quantization_params", {"run": max(run, 1)})
    return Binding(f"reference/{kernel}", [x, scale, zero_point], params)
