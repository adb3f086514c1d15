"""Binds reductions of floats and plain integers, whatever the model's format."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.operands import (
    INTEGERS,
    NUMBERS,
    axis_of,
    expect_elements,
    expect_output_shape,
    shared_type,
)
from nodestep_server.lowering.walk import View, along_axis
from nodestep_server.model.graph import Tensor


def groups_fields(x: Tensor, output: Tensor, axes: Iterable[int]) -> dict[str, Any]:
    """The fields of an ns_groups. The output may keep the reduced axes or not."""
    reduced = sorted({axis_of(x, axis) for axis in axes})
    view = View.of(x.shape)
    kept = view.with_axes(axis for axis in range(len(x.shape)) if axis not in reduced)
    if output.size != math.prod(kept.shape):
        raise Unsupported(f"reducing axes {reduced} of {x} does not give {output}")
    return {"kept": kept.walk(), "reduced": view.with_axes(reduced).walk()}


def bind_reduce(operation: str, x: Tensor, output: Tensor, axes: Iterable[int]) -> Binding:
    """`operation` names an ns_reduce_operation."""
    code = getattr(lib, f"NS_REDUCE_{operation.upper()}")
    types = NUMBERS if code < lib.NS_REDUCE_MEAN else "float32"
    is_float = shared_type(types, x, output) == "float32"
    if not is_float:
        expect_elements(x)
    fields = {"operation": code, "groups": groups_fields(x, output, axes)}
    kernel = "reference/reduce_f32" if is_float else "reference/reduce_int"
    return Binding(kernel, [x], Params("ns_reduce_params", fields))


def bind_arg_extreme(
    extreme: str, x: Tensor, output: Tensor, axis: int, last: bool = False
) -> Binding:
    """`extreme` is "max" or "min". With `last`, the last of equal elements wins."""
    shared_type(NUMBERS, x)
    shared_type(INTEGERS, output)
    expect_elements(x)
    groups_fields(x, output, [axis])
    along = along_axis(x.shape, axis_of(x, axis))
    fields = {"along": along, "smallest": extreme == "min", "last": last}
    return Binding("reference/arg_extreme", [x], Params("ns_arg_extreme_params", fields))


def cumsum_fields(
    x: Tensor, output: Tensor, axis: int, exclusive: bool, reverse: bool
) -> dict[str, Any]:
    """The fields of an ns_cumsum_params."""
    expect_elements(x)
    expect_output_shape(output, x.shape)
    along = along_axis(x.shape, axis_of(x, axis))
    return {"along": along, "exclusive": exclusive, "reverse": reverse}


def bind_cumsum(x: Tensor, output: Tensor, axis: int, exclusive: bool, reverse: bool) -> Binding:
    kind = "f32" if shared_type("float32 int32 int64", x, output) == "float32" else "int"
    fields = cumsum_fields(x, output, axis, exclusive, reverse)
    return Binding(f"reference/cumsum_{kind}", [x], Params("ns_cumsum_params", fields))
