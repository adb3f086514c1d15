"""Where an engine's results are known to be wrong, or to differ from others' by design."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nodestep_server.model.graph import COPY, Graph, Node

_HYBRID = "LiteRT quantizes this node's float input as it runs, which is other arithmetic"
_DIVISION = "LiteRT divides int8 values by other arithmetic than TFLite Micro"


class KnownFaults(NamedTuple):
    excuses: Mapping[int, str] = {}
    """By node: why its result cannot be held against another runtime's."""
    refusal: str = ""
    """Why the engine must not run this model at all."""
    distrust: str = ""
    """Why none of its results for this model should be taken as right."""


def none_known(graph: Graph) -> KnownFaults:
    return KnownFaults()


def of_litert(graph: Graph) -> KnownFaults:
    excuses = {index: why for index, node in enumerate(graph.nodes) if (why := _excuse(node))}
    loops = (_lost_loop_variable(graph, node) for node in graph.all_nodes if node.op == "WHILE")
    return KnownFaults(excuses, _narrow_svdf_state(graph), next(filter(None, loops), ""))


def _excuse(node: Node) -> str:
    kinds = [tensor.known_dtype for tensor in node.inputs if tensor]
    if not any(kind == np.int8 for kind in kinds[1:]):
        return ""
    if kinds[0] == np.float32:
        return _HYBRID
    return _DIVISION if node.op == "DIV" else ""


def _narrow_svdf_state(graph: Graph) -> str:
    """LiteRT would read and write twice the state's bytes, which spoils other nodes too."""
    for index, node in enumerate(graph.nodes):
        if node.op == "SVDF" and (state := node.input(4)) and state.known_dtype == np.int8:
            return f"its SVDF takes int16 state, and node {index} has int8"
    return ""


def _lost_loop_variable(graph: Graph, loop: Node) -> str:
    """LiteRT updates loop variables in place and in order, so a later one can miss an old value."""
    if not loop.runs:
        return ""
    nodes = graph.all_nodes
    body = [nodes[index] for index in loop.runs[-1]]
    # The body begins with copies from the loop's variables, and ends with a copy to each.
    results = [copy.inputs[0] for copy in body[-len(loop.outputs) :]]
    for copy in body:
        if copy.op == COPY and (variable := copy.inputs[0]) in loop.outputs:
            index, old_value = loop.outputs.index(variable), copy.outputs[0]
            if results[index] is not old_value and old_value in results[index + 1 :]:
                return (
                    f"it loses loop variable {index} of a WHILE, which the body hands on as a "
                    "later one"
                )
    return ""
