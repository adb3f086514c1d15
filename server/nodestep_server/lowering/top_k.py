"""Binds the choice of the greatest or least elements, whatever the model's format."""

from __future__ import annotations

from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.operands import (
    INTEGERS,
    NUMBERS,
    axis_of,
    expect_elements,
    expect_output_shape,
    shared_type,
)
from nodestep_server.lowering.walk import along_axis
from nodestep_server.model.graph import Tensor


def bind_top_k(
    x: Tensor, values: Tensor, indices: Tensor, k: int, axis: int = -1, largest: bool = True
) -> Binding:
    shared_type(NUMBERS, x, values)
    shared_type(INTEGERS, indices)
    expect_elements(x)
    axis = axis_of(x, axis)
    if not 0 <= k <= x.shape[axis]:
        raise Unsupported(f"it asks for {k} elements along axis {axis} of {x}")
    for output in (values, indices):
        expect_output_shape(output, (*x.shape[:axis], k, *x.shape[axis + 1 :]))
    params = Params("ns_top_k_params", {"along": along_axis(x.shape, axis), "largest": largest})
    return Binding("reference/top_k", [x], params, scratch_bytes=4 * x.shape[axis])
