"""TFLite nodes that pass stored values on, although their output has another quantization.

The real values then change. That is a fault of the model, but it is what a device computes.
"""

from __future__ import annotations

import math

from nodestep_server.model.graph import COPY, Graph, Node, Tensor
from nodestep_server.model.traits import traits_of

_OTHERS_THAT_NEVER_RESCALE = (COPY, "AVERAGE_POOL_2D", "RESIZE_BILINEAR")
_NODES_NAMED = 5


def encodings_differ(a: Tensor, b: Tensor) -> bool:
    if not (a.quantization and b.quantization) or a.dtype != b.dtype or a.dtype.kind not in "iu":
        return False
    first, second = a.quantization, b.quantization
    if first.per_channel or second.per_channel:
        return False
    # Converters leave scales that differ in their last digits, far below a step of any value.
    is_near = math.isclose(first.scales[0], second.scales[0], rel_tol=1e-5)
    return not is_near or first.zero_points[0] != second.zero_points[0]


def relabels(node: Node) -> bool:
    if node.unknown_operand or not any(each.quantization for each in node.outputs):
        return False
    if node.op == "CONCATENATION" and node.outputs[0].dtype.itemsize == 1:
        return False  # LiteRT rescales uint8, and both runtimes refuse int8.
    if not (node.op in _OTHERS_THAT_NEVER_RESCALE or traits_of("tflite", node).moves_values):
        return False
    return any(encodings_differ(x, y) for x in filter(None, node.inputs) for y in node.outputs)


def note_relabelling(graph: Graph) -> None:
    found = [f"{k} ({node.op})" for k, node in enumerate(graph.all_nodes) if relabels(node)]
    if found:
        more = f" and {len(found) - _NODES_NAMED} more" if len(found) > _NODES_NAMED else ""
        graph.notes.append(
            f"quantization changes across node(s) {', '.join(found[:_NODES_NAMED])}{more}, but "
            "TFLite passes the stored values on, so their real values change; a QUANTIZE before "
            "each would keep them"
        )
