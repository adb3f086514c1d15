"""Binds batched matrix products, whose leading axes broadcast as in numpy."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.elementwise import broadcast_shape
from nodestep_server.lowering.operands import expect_elements, expect_output_shape, shared_type
from nodestep_server.lowering.walk import View
from nodestep_server.model.graph import Tensor


def matmul_fields(
    a: Tensor, b: Tensor, output: Tensor, transpose_a: bool, transpose_b: bool
) -> dict[str, Any]:
    """The fields of an ns_matmul_params."""
    for factor in (a, b):
        expect_elements(factor)
        if len(factor.shape) < 2:
            raise Unsupported(f"expected at least 2 dimensions, found {factor}")
    rows, depth = a.shape[-2:][:: -1 if transpose_a else 1]
    b_depth, columns = b.shape[-2:][:: -1 if transpose_b else 1]
    if depth != b_depth:
        raise Unsupported(f"the matrices of {a} and {b} cannot be multiplied")
    batches = broadcast_shape(
        replace(a, known_shape=a.shape[:-2]), replace(b, known_shape=b.shape[:-2])
    )
    expect_output_shape(output, (*batches, rows, columns))

    def matrices(factor: Tensor) -> dict[str, Any]:
        leading = View.of(factor.shape).with_axes(range(len(factor.shape) - 2))
        return leading.broadcast_to(batches).walk()

    return {
        "rows": rows,
        "depth": depth,
        "columns": columns,
        "transpose_a": transpose_a,
        "transpose_b": transpose_b,
        "a_batches": matrices(a),
        "b_batches": matrices(b),
    }


def bind_matmul(
    a: Tensor, b: Tensor, output: Tensor, transpose_a: bool = False, transpose_b: bool = False
) -> Binding:
    shared_type("float32", a, b, output)
    fields = matmul_fields(a, b, output, transpose_a, transpose_b)
    return Binding("reference/matmul_f32", [a, b], Params("ns_matmul_params", fields))
