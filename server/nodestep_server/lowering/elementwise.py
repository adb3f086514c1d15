"""Binds element-wise operators on floats and plain integers, whatever the model's format."""

from __future__ import annotations

import math
from itertools import zip_longest

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.movement import bind_reshape
from nodestep_server.lowering.operands import (
    INTEGERS,
    NUMBERS,
    expect_output_shape,
    shared_type,
)
from nodestep_server.model.graph import Tensor

_LESS, _EQUAL, _GREATER = lib.NS_ORDER_LESS, lib.NS_ORDER_EQUAL, lib.NS_ORDER_GREATER
RELATIONS = {
    "<": _LESS,
    "<=": _LESS | _EQUAL,
    "==": _EQUAL,
    "!=": _LESS | _GREATER | lib.NS_ORDER_UNORDERED,
    ">=": _GREATER | _EQUAL,
    ">": _GREATER,
}


def broadcast_shape(*tensors: Tensor) -> list[int]:
    shape = []
    for sizes in zip_longest(*(reversed(tensor.shape) for tensor in tensors), fillvalue=1):
        distinct = set(sizes) - {1}
        if len(distinct) > 1:
            shapes = " and ".join(str(list(tensor.shape)) for tensor in tensors)
            raise Unsupported(f"the shapes {shapes} do not broadcast")
        shape.append(distinct.pop() if distinct else 1)
    return shape[::-1]


def bind_binary(
    operation: str, a: Tensor, b: Tensor, output: Tensor, bounds: tuple[float, float] | None = None
) -> Binding:
    """`operation` names an ns_binary_operation. Results are kept within `bounds`."""
    code = getattr(lib, f"NS_BINARY_{operation.upper()}")
    dtype = shared_type(NUMBERS if code < lib.NS_BINARY_POW else "float32", a, b, output)
    expect_output_shape(output, broadcast_shape(a, b))
    if dtype in INTEGERS.split():
        limits = [int(bound) for bound in bounds or (0, 0)]
        fields = {"operation": code, "clamps": bounds is not None, "range": limits}
        params = Params("ns_arithmetic_int_params", fields)
        return Binding("reference/arithmetic_int", [a, b], params)
    low, high = bounds or (-math.inf, math.inf)
    fields = {"range": {"min": low, "max": high}}
    if operation == "add":
        return Binding("reference/add_f32", [a, b], Params("ns_binary_float_params", fields))
    params = Params("ns_arithmetic_float_params", {"operation": code, **fields})
    return Binding("reference/arithmetic_f32", [a, b], params)


def bind_compare(relation: str, a: Tensor, b: Tensor, output: Tensor) -> Binding:
    shared_type(NUMBERS, a, b)
    shared_type("bool", output)
    expect_output_shape(output, broadcast_shape(a, b))
    params = Params("ns_compare_params", {"true_for": RELATIONS[relation]})
    return Binding("reference/compare", [a, b], params)


def bind_select(condition: Tensor, a: Tensor, b: Tensor, output: Tensor) -> Binding:
    shared_type("bool", condition)
    shared_type(output.dtype.name, a, b)
    expect_output_shape(output, broadcast_shape(condition, a, b))
    return Binding("reference/select", [condition, a, b])


def bind_unary(
    function: str, x: Tensor, output: Tensor, alpha: float = 0, beta: float = 0
) -> Binding:
    """`function` names an ns_unary_function."""
    shared_type("float32", x, output)
    expect_output_shape(output, x.shape)
    fields = {
        "function": getattr(lib, f"NS_UNARY_{function.upper()}"),
        "alpha": alpha,
        "beta": beta,
    }
    return Binding("reference/unary_f32", [x], Params("ns_unary_float_params", fields))


def bind_clamp(x: Tensor, output: Tensor, low: float, high: float) -> Binding:
    shared_type("float32", x, output)
    expect_output_shape(output, x.shape)
    params = Params("ns_clamp_float_params", {"range": {"min": low, "max": high}})
    return Binding("reference/clamp_f32", [x], params)


def bind_cast(x: Tensor, output: Tensor) -> Binding:
    expect_output_shape(output, x.shape)
    if x.dtype == output.dtype:
        return bind_reshape(x, output)
    if {x.dtype.name, output.dtype.name} == {"float16", "float32"}:
        return Binding("reference/cast_half", [x])
    shared_type(NUMBERS, x)
    shared_type(NUMBERS, output)
    return Binding("reference/cast", [x])
