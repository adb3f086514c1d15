"""Convolutions and matrix products."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Prepared, Unsupported, lowers
from nodestep_server.lowering.fixed_point import multiplier
from nodestep_server.lowering.matmul import bind_matmul, matmul_fields
from nodestep_server.lowering.operands import (
    constant_integers,
    expect_filled,
    expect_output_shape,
    kernel_suffix,
    only_output,
    required_inputs,
    scale_and_zero_point,
    shared_type,
    symmetric_scale,
)
from nodestep_server.lowering.tflite import LITERT_NOTE
from nodestep_server.lowering.tflite.activation import float_range, quantized_output
from nodestep_server.lowering.tflite.padding import padded_axis, padded_window, transposed_window
from nodestep_server.lowering.weighted import expect_bias, weighted_inputs
from nodestep_server.model.graph import Node, Tensor

_TYPES = "float32 int8 int16"
_NOTE = "Quantized weights are int8, with a zero point of 0."
# With int16 inputs and no bias, these sum in 32 bits if their options ask for it.
_NARROW_SUMS = ("CONV_2D", "FULLY_CONNECTED")
_DENSE_NOTE = "Weights with one scale may have a zero point. An int16 layer's may be int16."


@lowers("tflite", "CONV_2D", types=_TYPES, note=_NOTE)
def lower_conv(node: Node) -> Binding:
    x, weights, output = _conv_operands(node)
    channels, height, width, group_inputs = weights.shape
    groups, remainder = divmod(x.shape[3], group_inputs)
    if remainder or channels % groups:
        raise Unsupported(f"the weights {weights} do not fit the channels of the input {x}")
    window = padded_window(node, x, output, (height, width), channels)
    return _bind(node, x, weights, node.input(2), "conv", "ns_conv", channel_axis=0, window=window)


@lowers("tflite", "DEPTHWISE_CONV_2D", types=_TYPES, note=_NOTE)
def lower_depthwise(node: Node) -> Binding:
    x, weights, output = _conv_operands(node)
    leading, height, width, channels = weights.shape
    depth_multiplier, remainder = divmod(channels, x.shape[3])
    if leading != 1 or remainder:
        raise Unsupported(f"the weights {weights} do not fit the channels of the input {x}")
    # The option is redundant, and the schema lets a converter leave it at 0.
    if node.attrs["depth_multiplier"] not in (0, depth_multiplier):
        raise Unsupported(
            f"depth_multiplier is {node.attrs['depth_multiplier']}, "
            f"but the shapes imply {depth_multiplier}"
        )
    window = padded_window(node, x, output, (height, width), channels)
    return _bind(
        node, x, weights, node.input(2), "depthwise", "ns_conv", channel_axis=3, window=window
    )


@lowers("tflite", "CONV_3D", types="float32", note=LITERT_NOTE)
def lower_conv_3d(node: Node) -> Binding:
    x, weights = required_inputs(node, 2, optional=1)
    bias, output = node.input(2), only_output(node)
    shared_type("float32", x, weights, output)
    expect_filled(x, 5, "an input")
    expect_filled(weights, 5, "weights")
    *window, depth, channels = weights.shape
    if depth != x.shape[4]:
        raise Unsupported(f"the weights {weights} do not fit the channels of the input {x}")
    expect_bias(bias, "float32", channels)
    axes = [padded_axis(node, *each) for each in zip("dhw", window, x.shape[1:4], strict=True)]
    expect_output_shape(output, (x.shape[0], *(size for _, size in axes), channels))
    fields = {"axes": [asdict(axis) for axis, _ in axes], "range": float_range(node)}
    return Binding("reference/conv_3d_f32", [x, weights, bias], Params("ns_conv_3d_params", fields))


@lowers("tflite", "FULLY_CONNECTED", types=_TYPES, note=_DENSE_NOTE)
def lower_fully_connected(node: Node) -> Binding:
    x, weights = required_inputs(node, 2, optional=1)
    output = only_output(node)
    if node.attrs["weights_format"] != "DEFAULT":
        raise Unsupported(f"weights_format is {node.attrs['weights_format']}; expected DEFAULT")
    expect_filled(weights, 2, "weights")
    units, depth = weights.shape
    keep_dimensions = node.attrs["keep_num_dims"]
    if x.size % depth or (keep_dimensions and x.shape[-1:] != (depth,)):
        raise Unsupported(f"the input {x} does not consist of rows of {depth}, as the weights do")
    rows = x.shape[:-1] if keep_dimensions else (x.size // depth,)
    expect_output_shape(output, (*rows, units))
    return _bind(node, x, weights, node.input(2), "dense", "ns_dense", channel_axis=0)


@lowers("tflite", "TRANSPOSE_CONV", types=_TYPES, note=f"{_NOTE} The shape may be computed.")
def lower_transpose_conv(node: Node) -> Binding:
    shape, weights, x = required_inputs(node, 3, optional=1)
    output = only_output(node)
    expect_filled(x, 4, "an input")
    expect_filled(weights, 4, "weights")
    expect_filled(output, 4, "an output")
    if shape.is_constant:
        expect_output_shape(output, constant_integers(shape, "the output's shape"))
    channels, height, width, depth = weights.shape
    if (channels, depth) != (output.shape[3], x.shape[3]):
        raise Unsupported(f"the weights {weights} do not fit the channels of {x} and {output}")
    window = transposed_window(node, x, output, (height, width))
    bind = partial(_bind, kernel="transpose_conv", struct_prefix="ns_conv", channel_axis=0)
    if not ((bias := node.input(3)) and bias.is_constant and bias.dtype == x.dtype == np.int16):
        return bind(node, x, weights, bias, window=window)
    # Early converters wrote an int16 bias, which TFLite Micro widens.
    wide = np.asarray(bias.data, np.int64)
    binding = bind(node, x, weights, replace(bias, known_dtype=wide.dtype), window=window)
    return replace(binding, inputs=[x, weights, Prepared(wide, bias), *binding.inputs[3:]])


@lowers(
    "tflite", "BATCH_MATMUL", types=_TYPES, note="Also int16 by constant int8, and int8 to int32."
)
def lower_batch_matmul(node: Node) -> Binding:
    a, b = required_inputs(node, 2)
    output = only_output(node)
    transposes = node.attrs["adj_x"], node.attrs["adj_y"]
    if a.dtype == b.dtype == np.int8 and output.dtype == np.int32:
        return _bind_plain_products(a, b, output, transposes)
    stored: Tensor | Prepared = b
    if a.dtype == np.int16 and b.dtype == np.int8 and b.is_constant:
        shared_type("int16", output)
        symmetric_scale(b)
        stored = Prepared(np.asarray(b.data, np.int16), b)
    elif shared_type(_TYPES, a, b, output) == "float32":
        return bind_matmul(a, b, output, *transposes)
    scale_of = symmetric_scale if a.dtype == np.int16 else lambda t: scale_and_zero_point(t)[0]
    fields = {
        "shape": matmul_fields(a, b, output, *transposes),
        "a_zero_point": scale_and_zero_point(a)[1],
        "b_zero_point": scale_and_zero_point(b)[1],
        "multiplier": multiplier(scale_of(a) * scale_of(b) / scale_of(output)),
        "output": quantized_output(node, output),
    }
    params = Params("ns_matmul_quantized_params", fields)
    return Binding("reference/matmul_quantized", [a, stored], params)


def _bind_plain_products(
    a: Tensor, b: Tensor, output: Tensor, transposes: tuple[bool, bool]
) -> Binding:
    """LiteRT sums the products of the stored values."""
    for factor in (a, b):
        if factor.quantization:
            symmetric_scale(factor)
    inputs: list[Tensor | None] = [None] * lib.NS_PRODUCT_OPERANDS
    inputs[lib.NS_PRODUCT_INPUT], inputs[lib.NS_PRODUCT_WEIGHTS] = a, b
    fields = {"shape": matmul_fields(a, b, output, *transposes), "alpha": 1}
    return Binding("reference/matmul_integer", inputs, Params("ns_matmul_integer_params", fields))


def _conv_operands(node: Node) -> tuple[Tensor, Tensor, Tensor]:
    x, weights = required_inputs(node, 2, optional=1)
    expect_filled(x, 4, "an input")
    expect_filled(weights, 4, "weights")
    return x, weights, only_output(node)


def _bind(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    kernel: str,
    struct_prefix: str,
    channel_axis: int,
    **fields: Any,
) -> Binding:
    output = only_output(node)
    if x.dtype == np.int16:
        suffix = kernel_suffix(x, output)
        shared_type("int8 int16" if kernel == "dense" else "int8", weights)
        symmetric_scale(x)
        symmetric_scale(output)
    else:
        suffix = kernel_suffix(x, weights, output)
    inputs = weighted_inputs(x, weights, bias, output, channel_axis)
    if suffix == "f32":
        params = Params(f"{struct_prefix}_float_params", {**fields, "range": float_range(node)})
        return Binding(f"reference/{kernel}_f32", inputs, params)

    # FLOAT32 is this option's default, and means that it was not set.
    bias_type = node.attrs.get("quantized_bias_type", "FLOAT32")
    if bias is not None and bias_type not in ("FLOAT32", bias.dtype.name.upper()):
        raise Unsupported(f"quantized_bias_type is {bias_type}, but the bias is {bias}")
    if bias is None and bias_type == "INT32" and x.dtype == np.int16 and node.op in _NARROW_SUMS:
        inputs[lib.NS_WEIGHTED_BIAS] = Prepared(np.zeros(weights.shape[channel_axis], np.int32))
    fields["input_zero_point"] = scale_and_zero_point(x)[1]
    fields["output"] = quantized_output(node, output)
    if (zero_point := _weights_zero_point(node, weights)) or weights.dtype == np.int16:
        fields["weights_zero_point"] = zero_point
        return Binding("reference/dense_offset", inputs, Params("ns_dense_offset_params", fields))
    params = Params(f"{struct_prefix}_quantized_params", fields)
    return Binding(f"reference/{kernel}_{suffix}", inputs, params)


def _weights_zero_point(node: Node, weights: Tensor) -> int:
    assert weights.quantization
    if not weights.quantization.zero_points.any():
        return 0
    if node.op != "FULLY_CONNECTED" or weights.quantization.per_channel or weights.dtype != np.int8:
        raise Unsupported(
            "its weights have a zero point other than 0, which TFLite ignores or refuses here; "
            "quantize them symmetrically"
        )
    return scale_and_zero_point(weights)[1]
