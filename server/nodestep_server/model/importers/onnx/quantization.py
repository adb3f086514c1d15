"""Tells the integer tensors of a QDQ graph what their values stand for."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from nodestep_server.model.graph import Node, Quantization, Tensor


def attach_quantization(nodes: list[Node]) -> None:
    """A tensor that different nodes interpret differently gets none. Kernels never read it."""
    readings: dict[Tensor, list[Quantization | None]] = defaultdict(list)
    for node in nodes:
        if node.op in ("QuantizeLinear", "DequantizeLinear") and not node.problem:
            stored = node.outputs[0] if node.op == "QuantizeLinear" else node.inputs[0]
            if stored and "opset" in node.attrs:
                readings[stored].append(_quantization_of(node, stored))
    for tensor, (first, *others) in readings.items():
        if first and all(other and _agree(first, other) for other in others):
            tensor.quantization = first


def _quantization_of(node: Node, stored: Tensor) -> Quantization | None:
    scale, zero_point = node.input(1), node.input(2)
    if scale is None or scale.data is None or node.attrs.get("block_size"):
        return None
    zero_points = zero_point.data if zero_point else np.zeros(scale.shape)
    if zero_points is None or zero_points.size != scale.size:
        return None
    axis = 0
    if scale.size != 1:
        axis, rank = node.attrs.get("axis", 1), len(stored.shape)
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
