"""When each tensor is readable. This depends on the graph alone, never on the memory plan."""

from __future__ import annotations

from dataclasses import dataclass

from nodestep_proto.errors import ModelError
from nodestep_proto.names import node_label
from nodestep_server.model.graph import Graph, Tensor


@dataclass
class Lifetime:
    first: int
    """The producer, or -1."""
    last: int
    """The last consumer. A graph output outlasts every node."""


def find_lifetimes(graph: Graph) -> dict[Tensor, Lifetime]:
    """Covers the tensors that the graph uses, and refuses a graph that is not in order."""
    end = len(graph.nodes)
    given = set(graph.inputs)
    if len(given) != len(graph.inputs) or any(tensor.data is not None for tensor in given):
        raise ModelError("an input of the model is listed twice, or is also a constant")
    lifetimes = {tensor: Lifetime(-1, -1) for tensor in graph.inputs}
    produced: set[Tensor] = set()

    def use(tensor: Tensor, index: int) -> bool:
        is_written = tensor in produced or tensor in given
        # A weight that the importer could not read has a problem in place of its data.
        if not is_written and (tensor.data is not None or tensor.problem):
            lifetimes.setdefault(tensor, Lifetime(-1, end))
        if is_written:
            lifetimes[tensor].last = index
        return tensor in lifetimes

    for index, node in enumerate(graph.nodes):
        label = node_label(index, node.op, node.name)
        for tensor in filter(None, node.inputs):
            if not use(tensor, index):
                raise ModelError(f"{label} reads {tensor.name!r} before any node writes it", index)
        for tensor in node.outputs:
            # Only a placeholder node, which has no inputs, may stand for an input of the graph.
            placeholder = tensor in given and not node.inputs and lifetimes[tensor].last == -1
            if tensor.is_state or tensor in produced or (tensor in lifetimes and not placeholder):
                raise ModelError(
                    f"{label} writes {tensor.name!r}, which has a value already", index
                )
            produced.add(tensor)
            lifetimes[tensor] = Lifetime(index, index)
    for tensor in graph.outputs:
        if not use(tensor, end):
            raise ModelError(f"no node writes the model's output {tensor.name!r}")
    # No cursor reaches `end`, so what nested nodes compute is never readable.
    for node in graph.nested:
        for tensor in filter(None, (*node.inputs, *node.outputs)):
            lifetimes.setdefault(tensor, Lifetime(end if tensor.data is None else -1, end))
    return lifetimes
