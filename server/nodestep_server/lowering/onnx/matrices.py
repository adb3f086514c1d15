"""Gemm and MatMul."""

from __future__ import annotations

from dataclasses import replace

from nodestep_server.lowering.binding import Binding, Params, Unsupported
from nodestep_server.lowering.elementwise import broadcast_shape
from nodestep_server.lowering.matmul import bind_matmul
from nodestep_server.lowering.onnx.registry import FLOAT, lowers_onnx
from nodestep_server.lowering.operands import expect_filled, required_inputs
from nodestep_server.model.graph import Node, Tensor


@lowers_onnx("Gemm", types=FLOAT, note="factors of two axes")
def lower_gemm(node: Node) -> Binding:
    a, b = required_inputs(node, 2, optional=1)
    addend, output = node.input(2), node.outputs[0]
    transpose_a, transpose_b = bool(node.attrs["transA"]), bool(node.attrs["transB"])
    expect_filled(a, 2, "a first factor")
    expect_filled(b, 2, "a second factor")
    if a.shape[not transpose_a] != b.shape[transpose_b]:
        raise Unsupported(f"the matrices {a} and {b} cannot be multiplied")
    if addend and tuple(broadcast_shape(addend, output)) != output.shape:
        raise Unsupported(f"the addend {addend} does not broadcast to the product {output}")
    fields = {
        "alpha": node.attrs["alpha"],
        "beta": node.attrs["beta"],
        "transpose_a": transpose_a,
        "transpose_b": transpose_b,
    }
    return Binding("reference/gemm_f32", [a, b, addend], Params("ns_gemm_params", fields))


@lowers_onnx("MatMul", types=FLOAT)
def lower_matmul(node: Node) -> Binding:
    a, b = required_inputs(node, 2)
    return replace(bind_matmul(*as_matrices(a, b, node.outputs[0])), inputs=[a, b])


def as_matrices(a: Tensor, b: Tensor, output: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A vector is a matrix of one column on the right, and of one row on the left."""
    shape = output.shape
    if len(b.shape) == 1:
        b, shape = replace(b, known_shape=(*b.shape, 1)), (*shape, 1)
    if len(a.shape) == 1:
        a, shape = replace(a, known_shape=(1, *a.shape)), (*shape[:-1], 1, shape[-1])
    return a, b, replace(output, known_shape=shape)
