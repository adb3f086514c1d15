"""Registers a lowering behind the steps that every ONNX operator shares."""

from __future__ import annotations

from collections.abc import Callable

from nodestep_server.lowering.binding import ANY_TYPE, Binding, Lowering, Params, lowers
from nodestep_server.lowering.operands import shared_type
from nodestep_server.model.graph import Node

FLOAT = "float32"


def lowers_onnx(*ops: str, types: str = ANY_TYPE, note: str = "") -> Callable[[Lowering], Lowering]:
    """As `lowers`. It also refuses a first input that is not of `types`."""

    def register(lowering: Lowering) -> Lowering:
        def lower(node: Node) -> Binding:
            if all(output.is_constant for output in node.outputs):
                return Binding(None)
            if len(node.runs) == 1:
                return _bind_nested(node)
            if types != ANY_TYPE and (first := node.input(0)):
                shared_type(types, first)
            return lowering(node)

        lowers("onnx", *ops, types=types, note=note)(lower)
        return lowering

    return register


def _bind_nested(node: Node) -> Binding:
    """Constants are left out, since the nested nodes may hold them in another form."""
    (body,) = node.runs
    computed = [tensor for tensor in node.inputs if tensor and not tensor.is_constant]
    params = Params("ns_node_range", {"first": body.start, "count": len(body)})
    return Binding("reference/nested", computed, params)
