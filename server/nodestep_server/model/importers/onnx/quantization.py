"""Tells the integer tensors of a quantized graph what their values stand for."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from nodestep_server.model.graph import Node, Quantization, Tensor

# For the operators that hold their own scales: those of each input and then of the output.
_PRODUCT = (1, 4, 6)
_SCALES = {"QLinearConv": _PRODUCT, "QLinearMatMul": _PRODUCT, "com.microsoft.QGemm": (1, 4, 7)}


def attach_quantization(nodes: list[Node]) -> None:
    """A tensor that different nodes interpret differently gets none. Kernels never read it."""
    readings: dict[Tensor, list[Quantization | None]] = defaultdict(list)
    for node in nodes:
        if "four_bit" in node.attrs:
            # With a scale, it would be taken to span 8 bits, and never to clip.
            for stored_in_8 in node.outputs:
                readings[stored_in_8].append(None)
        elif node.op in ("QuantizeLinear", "DequantizeLinear") and not node.problem:
            stored = node.outputs[0] if node.op == "QuantizeLinear" else node.inputs[0]
            if stored and "opset" in node.attrs:
                readings[stored].append(
                    _quantization_of(node, stored, 1, node.attrs.get("axis", 1))
                )
        elif node.op in _SCALES and not (node.problem or node.unknown_operand):
            axis = 0 if node.op == "QLinearConv" or node.attrs.get("transB") else -1
            operands = node.input(0), node.input(3), *node.outputs
            for stored, scale in zip(operands, _SCALES[node.op], strict=False):
                if stored:
                    readings[stored].append(_quantization_of(node, stored, scale, axis))
    for tensor, (first, *others) in readings.items():
        if first and all(other and _agree(first, other) for other in others):
            tensor.quantization = first


def _quantization_of(node: Node, stored: Tensor, index: int, axis: int) -> Quantization | None:
    """Input `index` is its scale, and the next its zero point."""
    scale, zero_point = node.input(index), node.input(index + 1)
    if scale is None or scale.data is None or node.attrs.get("block_size"):
        return None
    zero_points = zero_point.data if zero_point else np.zeros(scale.shape)
    if zero_points is None or zero_points.size != scale.size:
        return None
    if scale.size == 1:
        axis = 0
    else:
        rank = len(stored.shape)
        if not scale.size or not -rank <= axis < rank or stored.shape[axis] != scale.size:
            return None
        axis %= rank
    return Quantization(
        scale.data.astype(np.float32).ravel(), zero_points.astype(np.int64).ravel(), axis
    )


def _agree(a: Quantization, b: Quantization) -> bool:
    return (
        a.axis == b.axis
        and np.array_equal(a.scales, b.scales)
        and np.array_equal(a.zero_points, b.zero_points)
    )
