"""Pieces of a graph, each of which an engine can load as a model of its own."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from nodestep_server.model.graph import Graph, Tensor


class Part(NamedTuple):
    nodes: tuple[int, ...]
    """In order."""
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


def whole(graph: Graph) -> Part:
    return Part(tuple(range(len(graph.nodes))), tuple(graph.inputs), tuple(graph.outputs))


def find_handles(graph: Graph) -> dict[Tensor, Tensor]:
    """The tensors that only name a variable, each with the output of its VAR_HANDLE."""
    handles: dict[Tensor, Tensor] = {}
    for node in graph.nodes:
        if node.op == "VAR_HANDLE":
            handles |= {tensor: tensor for tensor in node.outputs}
        elif node.op == "WHILE":
            pairs = zip(node.inputs, node.outputs, strict=False)
            handles |= {result: handles[given] for given, result in pairs if given in handles}
    return handles


def find_weight_nodes(graph: Graph) -> set[int]:
    """Those that work on weights alone, such as to widen them."""
    varying = {*graph.inputs, *(tensor for tensor in graph.tensors if tensor.is_state)}
    found = set()
    for index, node in enumerate(graph.nodes):
        # Other nodes without inputs give handles or random values.
        has_source = any(node.inputs) or node.op == "Constant"
        if has_source and node.outputs and varying.isdisjoint([*node.inputs, *node.outputs]):
            found.add(index)
        else:
            varying.update(node.outputs)
    return found


class Cutter:
    """Chooses the nodes, inputs and outputs of a graph's parts."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.handles, self.weight_nodes = find_handles(graph), find_weight_nodes(graph)
        self.producers = {
            tensor: index for index, node in enumerate(graph.nodes) for tensor in node.outputs
        }

    def results(self, nodes: Iterable[int]) -> list[Tensor]:
        """Those outputs of these nodes that hold a value."""
        outputs = [tensor for index in nodes for tensor in self._graph.nodes[index].outputs]
        return [tensor for tensor in outputs if tensor not in self.handles]

    def part(self, nodes: Collection[int]) -> Part:
        """These nodes, and those that make their weights and handles.

        Its outputs are the tensors that leave it, so the engine may fuse all the rest.
        """
        graph = self._graph
        chosen = {index for index in nodes if index not in self.weight_nodes}
        inside = {tensor for index in chosen for tensor in graph.nodes[index].inputs}
        others = (node for index, node in enumerate(graph.nodes) if index not in chosen)
        outside = {*graph.outputs, *(tensor for node in others for tensor in node.inputs)}
        results = self.results(sorted(chosen))
        outputs = [tensor for tensor in results if tensor in outside or tensor not in inside]

        waiting = list(chosen)
        if not inside.isdisjoint(self.handles):
            waiting += [index for index, node in enumerate(graph.nodes) if node.op == "CALL_ONCE"]
        fed: dict[Tensor, None] = {}
        while waiting:
            chosen.add(index := waiting.pop())
            for tensor in filter(None, graph.nodes[index].inputs):
                producer = self.producers.get(tensor)
                if producer is None:
                    if tensor in graph.inputs:
                        fed[tensor] = None
                elif producer not in self.weight_nodes and tensor not in self.handles:
                    fed[tensor] = None
                elif producer not in chosen:
                    waiting.append(producer)
        inputs = [tensor for tensor in fed if self.producers.get(tensor) not in chosen]
        return Part(tuple(sorted(chosen)), tuple(inputs), tuple(outputs))

    def leading_to(self, tensors: Iterable[Tensor], stops: Collection[Tensor]) -> list[int]:
        """The nodes that compute these tensors from `stops`, weights and the graph's inputs."""
        found: set[int] = set()
        waiting = list(tensors)
        while waiting:
            index = self.producers.get(waiting.pop())
            if index is not None and index not in found and index not in self.weight_nodes:
                found.add(index)
                inputs = filter(None, self._graph.nodes[index].inputs)
                waiting += [tensor for tensor in inputs if tensor not in stops]
        return sorted(found)
