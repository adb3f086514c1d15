"""Element-wise operators of two or more inputs."""

from __future__ import annotations

from typing import Any

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Unsupported, lowers
from nodestep_server.lowering.elementwise import (
    RELATIONS,
    bind_binary,
    bind_compare,
    bind_select,
    broadcast_shape,
)
from nodestep_server.lowering.fixed_point import multiplier
from nodestep_server.lowering.operands import (
    NUMBERS,
    expect_output_shape,
    expect_same_encoding,
    only_output,
    required_inputs,
    scale_and_zero_point,
    shared_type,
    symmetric_scale,
)
from nodestep_server.lowering.tflite import LITERT_NOTE
from nodestep_server.lowering.tflite.activation import (
    activation_bounds,
    expect_no_activation,
    float_range,
    quantized_output,
)
from nodestep_server.lowering.tflite.movement import moved_to
from nodestep_server.model.graph import Node, Tensor

_ARITHMETIC_TYPES = "float32 int8 int16 int32"
_WITH_INT64 = f"{_ARITHMETIC_TYPES} int64"
_FLOOR_NOTE = "Not quantized."
# The fractional bits that int8 and int16 inputs get before they are brought to one scale.
_LEFT_SHIFTS = {
    "ADD": {"int8": 20, "int16": 15},
    "SUB": {"int8": 20, "int16": 15},
    "SQUARED_DIFFERENCE": {"int8": 7, "int16": 0},
}
_COMPARISON_LEFT_SHIFT = 8
_RELATIONS = {
    "LESS": "<",
    "LESS_EQUAL": "<=",
    "EQUAL": "==",
    "NOT_EQUAL": "!=",
    "GREATER_EQUAL": ">=",
    "GREATER": ">",
}


@lowers("tflite", "SQUARED_DIFFERENCE", types=_ARITHMETIC_TYPES)
@lowers("tflite", "ADD", "SUB", "MUL", types=_WITH_INT64, note="No fused activation on int64.")
@lowers("tflite", "DIV", types=_ARITHMETIC_TYPES, note="An integer divisor of 0 fails the node.")
def lower_arithmetic(node: Node) -> Binding:
    a, b = required_inputs(node, 2)
    output = only_output(node)
    types = {"DIV": _ARITHMETIC_TYPES, "MUL": f"{_WITH_INT64} uint32"}.get(node.op, _WITH_INT64)
    dtype = shared_type(types, a, b, output)
    if dtype == "float32":
        if node.op == "SQUARED_DIFFERENCE":  # It has no activation to make an infinity finite.
            return bind_binary("squared_difference", a, b, output)
        limits = float_range(node)
        return bind_binary(node.op.lower(), a, b, output, (limits["min"], limits["max"]))
    if dtype in ("int64", "uint32"):
        if activation_bounds(node) != (-np.inf, np.inf):
            expect_no_activation(node)
        return bind_binary(node.op.lower(), a, b, output)
    is_plain = not any(each.quantization for each in (a, b, output))
    if dtype == "int32" or (dtype == "int16" and is_plain and node.op in ("ADD", "MUL")):
        for operand in (a, b):
            expect_same_encoding(operand, output)
        low, high = activation_bounds(node)
        return bind_binary(
            node.op.lower(), a, b, output, (max(low, -(2**31)), min(high, 2**31 - 1))
        )

    fields = _sum_scaling(node, a, b) if node.op in _LEFT_SHIFTS else _product_scaling(node, a, b)
    return _bind_quantized(node, a, b, fields)


@lowers("tflite", "PRELU", types="float32 int8 int16", note="Quantized slopes are int8.")
def lower_prelu(node: Node) -> Binding:
    x, slopes = required_inputs(node, 2)
    output = only_output(node)
    if shared_type("float32 int8 int16", x, output) == "float32":
        return bind_binary("prelu", x, slopes, output)
    shared_type("int8", slopes)
    fields = _product_scaling(node, x, slopes)
    fields["a"]["multiplier"] = multiplier(_scale(x) / _scale(output))
    return _bind_quantized(node, x, slopes, fields)


def _scale(tensor: Tensor) -> float:
    return symmetric_scale(tensor) if tensor.dtype == np.int16 else scale_and_zero_point(tensor)[0]


def _addend(tensor: Tensor, factor: float, max_shift: int = 0) -> dict[str, Any]:
    zero_point = scale_and_zero_point(tensor)[1]
    return {"zero_point": zero_point, "multiplier": multiplier(factor, max_shift)}


def _sum_scaling(node: Node, a: Tensor, b: Tensor) -> dict[str, Any]:
    left_shift = _LEFT_SHIFTS[node.op][a.dtype.name]
    common = 2 * max(_scale(a), _scale(b))
    step, output_scale = common / 2**left_shift, _scale(only_output(node))
    if node.op == "SQUARED_DIFFERENCE":
        to_output = multiplier(step * step / output_scale)
    else:
        # A left shift here could overflow the sum.
        to_output = multiplier(step / output_scale, max_shift=0)
    return {
        "left_shift": left_shift,
        "a": _addend(a, _scale(a) / common),
        "b": _addend(b, _scale(b) / common),
        "output_multiplier": to_output,
    }


def _product_scaling(node: Node, a: Tensor, b: Tensor) -> dict[str, Any]:
    output_scale = _scale(only_output(node))
    if node.op == "DIV":
        # TFLite Micro works this one out in float32.
        with np.errstate(all="ignore"):
            real = float(np.float32(_scale(a)) / np.float32(_scale(b) * output_scale))
    else:
        real = _scale(a) * _scale(b) / output_scale
    return {"a": _addend(a, 0), "b": _addend(b, 0), "output_multiplier": multiplier(real)}


def _bind_quantized(node: Node, a: Tensor, b: Tensor, scaling: dict[str, Any]) -> Binding:
    output = only_output(node)
    expect_output_shape(output, broadcast_shape(a, b))
    scaling["output"] = quantized_output(node, output)
    if node.op == "ADD" and a.dtype == np.int8:
        return Binding("reference/add_s8", [a, b], Params("ns_add_quantized_params", scaling))
    fields = {"operation": getattr(lib, f"NS_BINARY_{node.op}"), "scaling": scaling}
    params = Params("ns_arithmetic_quantized_params", fields)
    return Binding("reference/arithmetic_quantized", [a, b], params)


@lowers("tflite", "FLOOR_DIV", types=_ARITHMETIC_TYPES, note=_FLOOR_NOTE)
@lowers("tflite", "FLOOR_MOD", types=_WITH_INT64, note=_FLOOR_NOTE)
def lower_floor_division(node: Node) -> Binding:
    a, b = required_inputs(node, 2)
    shared_type(_WITH_INT64, a, b)
    if a.dtype.kind == "i" and a.dtype.itemsize <= 2 and (a.quantization or b.quantization):
        raise Unsupported("its inputs are quantized; expected floats or plain integers")
    return bind_binary(node.op.lower(), a, b, only_output(node))


@lowers("tflite", "POW", types="float32 int32", note=LITERT_NOTE)
def lower_power(node: Node) -> Binding:
    a, b = required_inputs(node, 2)
    output = only_output(node)
    if shared_type("float32 int32", a, b, output) == "float32":
        return bind_binary("pow", a, b, output)
    expect_output_shape(output, broadcast_shape(a, b))
    return Binding("reference/power_s32", [a, b])


@lowers("tflite", "MAXIMUM", "MINIMUM", types=NUMBERS)
def lower_extreme(node: Node) -> Binding:
    a, b = required_inputs(node, 2)
    return bind_binary(node.op.lower(), a, b, moved_to(node, a, b))


@lowers("tflite", "LOGICAL_AND", "LOGICAL_OR", types="bool")
def lower_logical(node: Node) -> Binding:
    a, b = required_inputs(node, 2)
    shared_type("bool", a, b)
    return bind_binary(
        "minimum" if node.op == "LOGICAL_AND" else "maximum", a, b, only_output(node)
    )


@lowers("tflite", *_RELATIONS, types=NUMBERS)
def lower_comparison(node: Node) -> Binding:
    a, b = required_inputs(node, 2)
    plain = bind_compare(_RELATIONS[node.op], a, b, only_output(node))
    if a.dtype != np.int8 or not (a.quantization or b.quantization):
        expect_same_encoding(a, b)
        return plain
    max_shift = 23 - _COMPARISON_LEFT_SHIFT  # What a difference of int8 values leaves.
    fields = {
        "true_for": RELATIONS[_RELATIONS[node.op]],
        "left_shift": _COMPARISON_LEFT_SHIFT,
        "a": _addend(a, _scale(a), max_shift),
        "b": _addend(b, _scale(b), max_shift),
    }
    params = Params("ns_compare_quantized_params", fields)
    return Binding("reference/compare_quantized", [a, b], params)


@lowers("tflite", "SELECT_V2")
@lowers("tflite", "SELECT", note=LITERT_NOTE)
def lower_select(node: Node) -> Binding:
    condition, a, b = required_inputs(node, 3)
    output = moved_to(node, a, b)
    if node.op == "SELECT" and condition.size != 1 and condition.shape != output.shape:
        return _bind_select_rows(condition, a, b, output)
    return bind_select(condition, a, b, output)


def _bind_select_rows(condition: Tensor, a: Tensor, b: Tensor, output: Tensor) -> Binding:
    shared_type("bool", condition)
    if not condition.size or condition.shape != output.shape[:1]:
        raise Unsupported(f"expected one condition, or one per row or element, found {condition}")
    for operand in (a, b):
        expect_output_shape(output, operand.shape)
    return Binding("reference/select_rows", [condition, a, b])


@lowers("tflite", "BROADCAST_ARGS", types="int32 int64")
def lower_broadcast_args(node: Node) -> Binding:
    a, b = required_inputs(node, 2)
    output = only_output(node)
    shared_type("int32 int64", a, b, output)
    if len(a.shape) != 1 or len(b.shape) != 1:
        raise Unsupported(f"expected two lists of sizes, found {a} and {b}")
    expect_output_shape(output, [max(a.size, b.size)])
    return Binding("reference/broadcast_shapes", [a, b])
