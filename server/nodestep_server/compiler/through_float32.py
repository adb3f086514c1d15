"""Runs ONNX nodes of float16, and a few of 8 bits, with the float32 kernels.

Such a node gets nested nodes, which widen its inputs, compute, and narrow the results.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nodestep_server.lowering import load_lowerings
from nodestep_server.lowering.binding import SUPPORT
from nodestep_server.model.graph import Graph, Node, Tensor

_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)


def compute_in_float32(graph: Graph) -> None:
    """New tensors come last, so that no id changes."""
    load_lowerings("onnx")
    weights: dict[Tensor, Tensor] = {}
    spelled_out = [node for node in graph.all_nodes if _narrow_type(node) is not None]
    for node in spelled_out:
        body = _body(node, weights)
        first = len(graph.nodes) + len(graph.nested)
        node.runs = [range(first, first + len(body))]
        graph.nested += body
    operands = (each for node in graph.nested for each in (*node.inputs, *node.outputs) if each)
    graph.tensors = list(dict.fromkeys([*graph.tensors, *operands]))
    if any(_narrow_type(replace(node, runs=[])) == _HALF for node in spelled_out):
        graph.notes.append("float16 nodes compute in float32, and round their outputs to float16")


def _narrow_type(node: Node) -> np.dtype[np.generic] | None:
    """The type to widen, if the node has no kernel for it."""
    support, x = SUPPORT.get(("onnx", node.op)), node.input(0)
    if not (support and x) or node.runs or node.problem or node.unknown_operand:
        return None
    if all(output.is_constant for output in node.outputs):
        return None
    if node.op == "MaxPool" and x.dtype.name in ("int8", "uint8"):
        return x.dtype
    if node.op in ("Resize", "Upsample") and node.attrs["mode"] != "nearest":
        is_linear_bytes = node.attrs["mode"] == "linear" and x.dtype.name in ("int8", "uint8")
        return x.dtype if is_linear_bytes or x.dtype == _HALF else None
    if node.op in ("Cast", "CastLike"):
        types = {x.dtype, node.outputs[0].dtype}
        return _HALF if _HALF in types and types - {_HALF, _SINGLE} else None
    # QuantizeLinear divides in the type of its scale.
    computes = "float32" in support.types and node.op != "QuantizeLinear"
    return _HALF if computes and x.dtype == _HALF else None


def _body(node: Node, weights: dict[Tensor, Tensor]) -> list[Node]:
    narrow = _narrow_type(node)
    wide: dict[Tensor | None, Tensor] = {}
    before, after = [], []
    for tensor in dict.fromkeys(filter(None, (*node.inputs, *node.outputs))):
        if tensor.dtype != narrow:
            continue
        wide[tensor] = Tensor(tensor.name, tensor.shape, _SINGLE)
        if tensor in node.outputs:
            after.append(Node(node.name, "Cast", [wide[tensor]], [tensor]))
        elif tensor.data is None:
            before.append(Node(node.name, "Cast", [tensor], [wide[tensor]]))
        else:
            wide[tensor].data = tensor.data.astype(_SINGLE)
            wide[tensor] = weights.setdefault(tensor, wide[tensor])
    inputs = [wide.get(tensor, tensor) for tensor in node.inputs]
    outputs = [wide.get(tensor, tensor) for tensor in node.outputs]
    return [*before, Node(node.name, node.op, inputs, outputs, node.attrs), *after]
