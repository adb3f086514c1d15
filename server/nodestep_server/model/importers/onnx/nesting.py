"""Collects the nodes that other nodes run: the branches of If, and spelled-out operators."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from nodestep_server.model.graph import Node, Tensor
from nodestep_server.model.importers.onnx.tensors import NodeError

MAX_DEPTH = 6
"""Of branches. The runtime allows 8 levels, and a node in a branch may need two more."""

Bodies = dict[Node, list[list[Node]]]
Branch = tuple[list[Node], list[Tensor]]
"""Its nodes and its results."""


def lay_out(nodes: list[Node], bodies: Bodies) -> list[Node]:
    """Returns the nested nodes, and tells each node where its own are."""
    nested: list[Node] = []
    waiting = deque(nodes)
    while waiting:
        node = waiting.popleft()
        for body in bodies.get(node, ()):
            first = len(nodes) + len(nested)
            node.runs.append(range(first, first + len(body)))
            nested += body
            waiting += body
    return nested


def join_branches(node: Node, names: list[str], branches: Sequence[Branch | None]) -> Bodies:
    """Gives an If its outputs. A branch is None if a constant condition rules it out."""
    possible = [branch for branch in branches if branch]
    for nodes, results in possible:
        if failed := next((each for each in nodes if each.problem), None):
            raise NodeError(f"it runs {failed.op}: {failed.problem}")
        if len(results) != len(names) or not all(each.is_known for each in results):
            raise NodeError(f"expected {len(names)} results of known shapes from each branch")
    first, last = ([str(each) for each in possible[k][1]] for k in (0, -1))
    if first != last:
        raise NodeError(
            f"its branches give {', '.join(first)} and {', '.join(last)}; memory is planned "
            "ahead, so they must give the same shapes"
        )
    node.outputs = [
        replace(result, name=name, data=result.data if len(possible) == 1 else None)
        for name, result in zip(names, possible[0][1], strict=True)
    ]
    bodies = []
    for nodes, results in (branch or ([], []) for branch in branches):
        pairs = zip(results, node.outputs, strict=False)
        copies = [Node(y.name, "Identity", [x], [y]) for x, y in pairs if not y.is_constant]
        bodies.append([*nodes, *copies])
    return {node: bodies}
