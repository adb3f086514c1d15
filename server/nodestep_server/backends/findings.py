"""The words for what a memory check finds, whichever runtime it has checked."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from nodestep_proto.errors import TargetError
from nodestep_proto.generated import inspection_pb2 as pb
from nodestep_server.model.graph import Graph

NEAR_BYTES = 64
"""A write this soon after the end of a buffer is described as an overrun of it."""
UNREPEATABLE = "gives different results from one run to the next, on the same inputs"

Bytes = NDArray[np.uint8]


def finding(
    graph: Graph, node: int, kind: pb.FindingKind, predicate: str, tensor: int | None = None
) -> pb.Finding:
    """`predicate` follows the node's name, as in "writes past the end of the arena"."""
    message = f"{graph.label(node)} {predicate}"
    return pb.Finding(
        node=node, kind=kind, message=message, reason=f"it {predicate}", tensor=tensor
    )


def failure(node: int, error: TargetError) -> pb.Finding:
    return pb.Finding(
        node=node,
        kind=pb.FINDING_KIND_FAILURE,
        message=f"{error}. No later node was checked",
        reason=f"it failed: {error.reason}. No later node was checked",
    )


def unwritten_output(
    graph: Graph, node: int, index: int, first: tuple[int, Bytes], second: tuple[int, Bytes]
) -> pb.Finding | None:
    """Each of the two runs is the byte that the output was filled with, and what it then held."""
    output, (fill_a, a), (fill_b, b) = graph.nodes[node].outputs[index], first, second
    elements = np.unique(np.flatnonzero(a != b) // output.dtype.itemsize)
    if not elements.size:
        return None
    reads_first = bool(((a != b) & ((a != fill_a) | (b != fill_b))).any())
    ends = [list(map(int, np.unravel_index(elements[i], output.shape))) for i in (0, -1)]
    where = f"from {ends[0]} to {ends[1]}" if elements.size > 1 else f"at {ends[0]}"
    verb = "reads before writing" if reads_first else "never writes"
    text = f"{verb} {elements.size:,} of the {output.size:,} values of its output {index}, {where}"
    found = finding(
        graph, node, pb.FINDING_KIND_UNWRITTEN_OUTPUT, text, graph.tensors.index(output)
    )
    found.reads_first = reads_first
    return found
