"""Pieces of a graph, each of which an engine can load as a model of its own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from nodestep_server.model.graph import Graph, Tensor

_HANDLE_MAKER = "VAR_HANDLE"


class Part(NamedTuple):
    nodes: tuple[int, ...]
    """In order."""
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]


def whole(graph: Graph) -> Part:
    return Part(tuple(range(len(graph.nodes))), tuple(graph.inputs), tuple(graph.outputs))


def prefix(graph: Graph, count: int) -> Part:
    """The first nodes. Of their tensors, only those that must outlast them are outputs."""
    nodes = graph.nodes[:count]
    used = {tensor for node in nodes for tensor in node.inputs}
    needed = {*graph.outputs, *(tensor for node in graph.nodes[count:] for tensor in node.inputs)}
    outputs = [each for each in results(graph, range(count)) if each in needed or each not in used]
    return Part(tuple(range(count)), tuple(graph.inputs), tuple(outputs))


def results(graph: Graph, nodes: Iterable[int]) -> list[Tensor]:
    """The outputs of these nodes, but for the handles of variables, which hold no value."""
    without_value = handles(graph)
    outputs = [tensor for index in nodes for tensor in graph.nodes[index].outputs]
    return [tensor for tensor in outputs if tensor not in without_value]


def handles(graph: Graph) -> set[Tensor]:
    return {each for node in graph.nodes if node.op == _HANDLE_MAKER for each in node.outputs}


def constant_nodes(graph: Graph) -> list[int]:
    """Those that work on weights alone, such as to widen them."""
    varying = {*graph.inputs, *handles(graph), *(each for each in graph.tensors if each.is_state)}
    found = []
    for index, node in enumerate(graph.nodes):
        is_fixed = varying.isdisjoint(node.inputs) and not node.runs
        # A node without inputs that the importer could not compute gives random values.
        if is_fixed and node.outputs and (any(node.inputs) or node.outputs[0].is_constant):
            if varying.isdisjoint(node.outputs):
                found.append(index)
        else:
            varying.update(node.outputs)
    return found
