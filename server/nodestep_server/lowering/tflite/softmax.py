"""Operators that normalize each row along the last axis."""

from __future__ import annotations

import math

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Prepared, Unsupported, lowers
from nodestep_server.lowering.fixed_point import multiplier
from nodestep_server.lowering.operands import (
    expect_encoding,
    expect_output_shape,
    kernel_suffix,
    mapped_operands,
    only_output,
    required_inputs,
    scale_and_zero_point,
)
from nodestep_server.lowering.tflite.activation import expect_no_activation
from nodestep_server.lowering.tflite.tables import curve, exp_f32
from nodestep_server.model.graph import Node, Tensor

# The int8 kernels hold differences from a row's maximum in Q5.26, down to -31.
_ONE = 1 << 26
_LARGEST_DIFFERENCE = 31 * _ONE
# The int16 kernel's exponential covers differences down to minus this.
_EXP_SPAN = 10


def _expect_rows(x: Tensor) -> None:
    if not x.shape:
        raise Unsupported("its input is a scalar; expected at least one dimension")


@lowers("tflite", "SOFTMAX", types="float32 int8 int16", note="Also int8 to int16.")
def lower_softmax(node: Node) -> Binding:
    (x,) = required_inputs(node, 1)
    output = only_output(node)
    _expect_rows(x)
    expect_output_shape(output, x.shape)
    beta = node.attrs["beta"]
    if not math.isfinite(beta):
        raise Unsupported(f"beta is {beta}")
    if x.dtype == np.int8 and output.dtype == np.int16:
        expect_encoding(output, 65536, -32768)
        return Binding("reference/softmax_s8_s16", [x], _s8_params(x, beta))
    suffix = kernel_suffix(x, output)
    if suffix == "f32":
        params = Params("ns_softmax_float_params", {"beta": beta})
        return Binding("reference/softmax_f32", [x], params)
    if suffix == "s8":
        expect_encoding(output, 256, -128)
        return Binding("reference/softmax_s8", [x], _s8_params(x, beta))

    expect_encoding(output, 32768, 0)
    to_curve, exponentials = _s16_exponentials(scale_and_zero_point(x)[0] * beta)
    reciprocals = curve(lambda x: np.float32(1) / (np.float32(1) + x), (1 / 65535, -32768))
    params = Params("ns_softmax_s16_params", {"input_multiplier": to_curve})
    return Binding("reference/softmax_s16", [x, exponentials, reciprocals], params)


def _s16_exponentials(step: float) -> tuple[dict[str, int], Prepared]:
    """The multiplier of a difference, and the curve that it leads to."""
    factor = step / (_EXP_SPAN / 65535)
    if factor < 2**15 - 1:
        return multiplier(factor), curve(exp_f32, (_EXP_SPAN / 65535, 32767))
    # A larger factor would overflow the widest difference, and a mask makes steps that coarse. So
    # each difference gets a flat segment of its own.
    differences = np.arange(lib.NS_CURVE_POINTS)[::-1] // 2
    return multiplier(256), Prepared(np.rint(32767 * np.exp(-step * differences)).astype(np.int16))


def _s8_params(x: Tensor, beta: float) -> Params:
    step = beta * scale_and_zero_point(x)[0]
    if step * _ONE <= 1:
        raise Unsupported(f"beta times the input's scale is {step:g}; it must exceed 2^-26")
    input_multiplier = multiplier(min(step * _ONE, 2**31 - 1), max_shift=31)
    fields = {
        "input_multiplier": input_multiplier,
        "min_difference": -(_LARGEST_DIFFERENCE >> input_multiplier["shift"]),
    }
    return Params("ns_softmax_quantized_params", fields)


@lowers("tflite", "LOG_SOFTMAX", types="float32 int8")
def lower_log_softmax(node: Node) -> Binding:
    x, output = mapped_operands(node, "float32 int8")
    _expect_rows(x)
    if x.dtype == np.float32:
        return Binding("reference/log_softmax_f32", [x])
    expect_encoding(output, 16, 127)
    return Binding("reference/log_softmax_s8", [x], _s8_params(x, beta=1))


@lowers("tflite", "L2_NORMALIZATION", types="float32 int8")
def lower_l2_normalization(node: Node) -> Binding:
    x, output = mapped_operands(node, "float32 int8")
    _expect_rows(x)
    expect_no_activation(node)
    if x.dtype == np.float32:
        return Binding("reference/l2_normalize_f32", [x])
    expect_encoding(output, 128, 0)
    params = Params("ns_l2_normalize_params", {"input_zero_point": scale_and_zero_point(x)[1]})
    return Binding("reference/l2_normalize_s8", [x], params)
