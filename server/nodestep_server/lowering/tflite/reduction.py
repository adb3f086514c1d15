"""Sums, means and extremes."""

from __future__ import annotations

from typing import Any

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, lowers
from nodestep_server.lowering.fixed_point import MIN_SHIFT, multiplier
from nodestep_server.lowering.operands import (
    NUMBERS,
    constant_integer,
    constant_integers,
    expect_elements,
    expect_output_shape,
    expect_same_encoding,
    only_output,
    required_inputs,
    scale_and_zero_point,
    shared_type,
)
from nodestep_server.lowering.reduction import (
    bind_arg_extreme,
    bind_cumsum,
    bind_reduce,
    cumsum_fields,
    groups_fields,
)
from nodestep_server.lowering.tflite import LITERT_NOTE
from nodestep_server.lowering.tflite.activation import unclamped_output
from nodestep_server.model.graph import Node, Tensor

_ALL_TYPES = "float32 int8 int16 int32 int64"
_PLAIN_TYPES = "float32 int32 int64"
_EXTREMES = {"REDUCE_MAX": "max", "REDUCE_MIN": "min", "REDUCE_ALL": "min", "REDUCE_ANY": "max"}
_RUNNING_SUM_NOTE = "As in TFLite Micro, an int8 sum starts from minus the input's zero point."


def _operands(node: Node) -> tuple[Tensor, Tensor, list[int]]:
    x, axes = required_inputs(node, 2)
    return x, only_output(node), constant_integers(axes, "the axes")


@lowers("tflite", "MEAN", "SUM", types=_ALL_TYPES)
def lower_sum(node: Node) -> Binding:
    x, output, axes = _operands(node)
    dtype = shared_type(_ALL_TYPES, x, output)
    if dtype == "float32" or (node.op == "SUM" and dtype in _PLAIN_TYPES.split()):
        return bind_reduce(node.op.lower(), x, output, axes)
    expect_elements(x)
    groups = groups_fields(x, output, axes)
    if dtype in _PLAIN_TYPES.split():
        return Binding("reference/mean_int", [x], Params("ns_groups", groups))
    to_output = multiplier(scale_and_zero_point(x)[0] / scale_and_zero_point(output)[0])
    if node.op == "MEAN":
        # The division comes after the multiplier is rounded, and rounds down.
        count = x.size // output.size
        bits = min(count.bit_length() - 1, to_output["shift"] - MIN_SHIFT)
        mantissa = (to_output["mantissa"] << bits) // count
        to_output = {"mantissa": mantissa, "shift": to_output["shift"] - bits}
    return Binding("reference/sum_quantized", [x], _quantized_params(x, output, groups, to_output))


def _quantized_params(
    x: Tensor, output: Tensor, groups: dict[str, Any], by: dict[str, int]
) -> Params:
    fields = {
        "groups": groups,
        "input_zero_point": scale_and_zero_point(x)[1],
        "multiplier": by,
        "output": unclamped_output(output),
    }
    return Params("ns_sum_quantized_params", fields)


@lowers("tflite", "REDUCE_PROD", types=_ALL_TYPES, note=LITERT_NOTE)
def lower_product(node: Node) -> Binding:
    x, output, axes = _operands(node)
    if shared_type(_ALL_TYPES, x, output) in _PLAIN_TYPES.split() or not x.quantization:
        return bind_reduce("prod", x, output, axes)
    expect_elements(x)
    groups = groups_fields(x, output, axes)
    # Each factor takes its share of the output's scale, so that no partial product overflows.
    share = scale_and_zero_point(output)[0] ** (output.size / x.size)
    by = multiplier(scale_and_zero_point(x)[0] / share, max_shift=7)
    return Binding("reference/product_quantized", [x], _quantized_params(x, output, groups, by))


@lowers("tflite", "REDUCE_MAX", "REDUCE_MIN", types=NUMBERS)
@lowers("tflite", "REDUCE_ALL", types="bool")
@lowers("tflite", "REDUCE_ANY", types="bool", note=LITERT_NOTE)
def lower_extreme(node: Node) -> Binding:
    x, output, axes = _operands(node)
    if node.op in ("REDUCE_ALL", "REDUCE_ANY"):
        shared_type("bool", x)
    expect_same_encoding(x, output)
    return bind_reduce(_EXTREMES[node.op], x, output, axes)


@lowers("tflite", "ARG_MAX", "ARG_MIN", types=NUMBERS)
def lower_arg_extreme(node: Node) -> Binding:
    x, axis = required_inputs(node, 2)
    extreme = node.op.removeprefix("ARG_").lower()
    return bind_arg_extreme(extreme, x, only_output(node), constant_integer(axis, "the axis"))


def _running_sum(x: Tensor, output: Tensor) -> dict[str, Any]:
    """The fields of an ns_running_sum_params."""
    scale, zero_point = scale_and_zero_point(x)
    one = 1 << lib.NS_RUNNING_SUM_BITS
    return {
        "start": -zero_point * one,
        "input_zero_point": zero_point,
        "multiplier": multiplier(scale / (one * scale_and_zero_point(output)[0]), max_shift=0),
        "output": unclamped_output(output),
    }


@lowers("tflite", "CUMSUM", types=f"{_PLAIN_TYPES} int8", note=_RUNNING_SUM_NOTE)
def lower_cumsum(node: Node) -> Binding:
    x, axis = required_inputs(node, 2)
    output = only_output(node)
    order = constant_integer(axis, "the axis"), node.attrs["exclusive"], node.attrs["reverse"]
    if shared_type(f"{_PLAIN_TYPES} int8", x, output) != "int8":
        return bind_cumsum(x, output, *order)
    fields = {"order": cumsum_fields(x, output, *order), "sum": _running_sum(x, output)}
    return Binding("reference/cumsum_s8", [x], Params("ns_cumsum_quantized_params", fields))


@lowers("tflite", "ADD_N", types="float32 int8 int32", note=_RUNNING_SUM_NOTE)
def lower_add_n(node: Node) -> Binding:
    terms = required_inputs(node, max(len(node.inputs), 1))
    output = only_output(node)
    shared_type("float32 int8 int32", *terms, output)
    for term in terms:
        expect_output_shape(output, term.shape)
        expect_same_encoding(term, terms[0])
    if output.dtype == np.float32:
        return Binding("reference/add_n_f32", terms)
    if output.dtype == np.int32:
        return Binding("reference/add_n_s32", terms)
    params = Params("ns_running_sum_params", _running_sum(terms[0], output))
    return Binding("reference/add_n_s8", terms, params)
