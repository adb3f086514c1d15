"""Activations that clamp, fused or as nodes, become the range of a kernel's results."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from nodestep_server.lowering.binding import Unsupported
from nodestep_server.lowering.operands import scale_and_zero_point
from nodestep_server.model.graph import Node, Tensor

_FLOAT_MAX = float(np.finfo(np.float32).max)
_BOUNDS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}


def activation_bounds(node: Node) -> tuple[float, float]:
    activation = node.attrs.get(
        "fused_activation_function", node.op if node.op in _BOUNDS else "NONE"
    )
    if activation not in _BOUNDS:
        raise Unsupported(f"the fused activation {activation} is not one of {', '.join(_BOUNDS)}")
    return _BOUNDS[activation]


def float_range(node: Node) -> dict[str, float]:
    """The fields of an ns_float_range. As in TFLite, infinities become the largest floats."""
    low, high = activation_bounds(node)
    return {"min": max(low, -_FLOAT_MAX), "max": min(high, _FLOAT_MAX)}


def expect_no_activation(node: Node) -> None:
    if (activation := node.attrs["fused_activation_function"]) != "NONE":
        raise Unsupported(f"the fused activation is {activation}; expected NONE")


def quantized_range(node: Node, output: Tensor) -> dict[str, int]:
    """The fields of an ns_int_range."""
    scale, zero_point = scale_and_zero_point(output)
    limits = np.iinfo(output.dtype)

    def quantize(real: float) -> int:
        steps = min(max(real / scale, limits.min - zero_point), limits.max - zero_point)
        # TFLite divides in float32, and rounds ties away from zero.
        steps = float(np.float32(steps))
        return zero_point + math.trunc(steps + math.copysign(0.5, steps))

    low, high = activation_bounds(node)
    return {"min": quantize(low), "max": quantize(high)}


def quantized_output(node: Node, output: Tensor) -> dict[str, Any]:
    """The fields of an ns_quantized_output."""
    return {"zero_point": scale_and_zero_point(output)[1], "range": quantized_range(node, output)}


def unclamped_output(output: Tensor) -> dict[str, Any]:
    """The fields of an ns_quantized_output that only its type limits."""
    limits = np.iinfo(output.dtype)
    full_range = {"min": limits.min, "max": limits.max}
    return {"zero_point": scale_and_zero_point(output)[1], "range": full_range}
