"""AVERAGE_POOL_2D, MAX_POOL_2D and L2_POOL_2D."""

from __future__ import annotations

from nodestep_server.lowering.binding import Binding, Params, Unsupported, lowers
from nodestep_server.lowering.operands import (
    expect_filled,
    kernel_suffix,
    only_output,
    required_inputs,
    scale_and_zero_point,
    shared_type,
)
from nodestep_server.lowering.tflite.activation import float_range, quantized_range
from nodestep_server.lowering.tflite.padding import padded_window
from nodestep_server.model.graph import Node

_KERNELS = {"AVERAGE_POOL_2D": "avg_pool", "MAX_POOL_2D": "max_pool", "L2_POOL_2D": "l2_pool"}
_MAX_AVERAGED_S8 = 1 << 23  # NS_MAX_AVERAGED_S8


@lowers("tflite", "AVERAGE_POOL_2D", "MAX_POOL_2D", types="float32 int8 int16")
@lowers("tflite", "L2_POOL_2D", types="float32")
def lower_pool(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    output = only_output(node)
    suffix = kernel_suffix(x, output)
    if node.op == "L2_POOL_2D":
        shared_type("float32", x)
    kernel = f"reference/{_KERNELS[node.op]}_{suffix}"
    expect_filled(x, 4, "an input")
    height, width = node.attrs["filter_height"], node.attrs["filter_width"]
    window = padded_window(node, x, output, (height, width), x.shape[3])
    if suffix == "f32":
        params = Params("ns_pool_float_params", {"window": window, "range": float_range(node)})
        return Binding(kernel, [x], params)

    scale_and_zero_point(x)
    if node.op == "AVERAGE_POOL_2D" and height * width > _MAX_AVERAGED_S8:
        raise Unsupported(f"it averages {height * width:,} values, more than {_MAX_AVERAGED_S8:,}")
    fields = {"window": window, "range": quantized_range(node, output)}
    return Binding(kernel, [x], Params("ns_pool_quantized_params", fields))
