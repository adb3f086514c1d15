"""Puts nodes in an order in which they can run. Some converters write them in another."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import onnx

from nodestep_server.model.importers.onnx.operators import captured_names
from nodestep_server.model.importers.onnx.tensors import damaged


def execution_order(nodes: Sequence[onnx.NodeProto]) -> list[int]:
    """Positions in the file. The earliest node that can run goes next, so a sound order stays."""
    writers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            writers.setdefault(name, position)
    sorter = TopologicalSorter(
        {
            position: [
                writers[name] for name in (*node.input, *captured_names(node)) if name in writers
            ]
            for position, node in enumerate(nodes)
        }
    )
    try:
        sorter.prepare()
    except CycleError as error:
        raise damaged(f"node {error.args[1][0]} depends on its own output") from error
    order: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for position in sorter.get_ready():
            heapq.heappush(ready, position)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order
