"""Where an engine's results are known to be wrong."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nodestep_server.model.graph import COPY, Graph, Node


class KnownFaults(NamedTuple):
    refusal: str = ""
    """Why the engine must not run this model at all."""
    distrust: str = ""
    """Why its final outputs must not be taken as right. Node by node, the referee tells."""


def none_known(graph: Graph) -> KnownFaults:
    return KnownFaults()


def of_litert(graph: Graph) -> KnownFaults:
    loops = (_lost_loop_variable(graph, node) for node in graph.all_nodes if node.op == "WHILE")
    refusal = _narrow_svdf_state(graph) or _misplaced_peepholes(graph)
    return KnownFaults(refusal, next(filter(None, loops), ""))


def _narrow_svdf_state(graph: Graph) -> str:
    """LiteRT would read and write twice the state's bytes, which spoils other nodes too."""
    for index, node in enumerate(graph.nodes):
        if node.op == "SVDF" and (state := node.input(4)) and state.known_dtype == np.int8:
            return f"its SVDF takes int16 state, and node {index} has int8"
    return ""


def _misplaced_peepholes(graph: Graph) -> str:
    """LiteRT counts them by the projection's outputs, so it leaves some out or writes too far."""
    for index, node in enumerate(graph.all_nodes):
        if node.op != "UNIDIRECTIONAL_SEQUENCE_LSTM" or node.unknown_operand:
            continue
        peephole, projection = node.input(11), node.input(16)
        is_integer = peephole and peephole.dtype == np.int16
        if is_integer and projection and len(set(projection.shape)) > 1:
            return (
                "its int8 LSTM misplaces peepholes if a projection changes the size, "
                f"as in node {index}"
            )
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
