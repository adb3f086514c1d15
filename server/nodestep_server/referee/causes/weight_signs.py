"""The input that drives a weighted sum to its greatest: the signs of its own weights."""

from __future__ import annotations

import numpy as np

from nodestep_server.model.graph import Array, Graph, Node
from nodestep_server.referee.causes.changes import Experiment
from nodestep_server.referee.formulas import Call
from nodestep_server.referee.recompute import UNCOVERED


def positive_weights(graph: Graph, node: Node) -> Array | None:
    """A tile with the rank of the node's first input. None if the node has no such sum."""
    x = node.input(0)
    if x is None or x.data is not None or node.problem or node.unknown_operand or not node.outputs:
        return None
    # Only the input's shape is needed.
    stored = [
        np.broadcast_to(0, x.shape),
        *(each.data if each else None for each in node.inputs[1:]),
    ]
    try:
        return _tile(Experiment(graph.format, Call(node, stored)), x.shape)
    except UNCOVERED:
        return None


def _tile(node: Experiment, shape: tuple[int, ...]) -> Array:
    filters = node.filters()
    if node.call.node.op not in ("CONV_2D", "DEPTHWISE_CONV_2D", "Conv"):
        row = _heaviest(filters)
        rows = row.reshape(*[1] * (len(shape) - 1), -1) if shape[-1] == row.size else None
        return np.asarray((np.resize(row, shape) if rows is None else rows) > 0)

    if node.call.node.op == "Conv":
        filters = np.moveaxis(filters, 1, -1)
    elif node.call.node.op == "DEPTHWISE_CONV_2D":
        filters = filters.transpose(0, 2, 3, 1)
    groups = np.split(filters, shape[node.channel_axis] // filters.shape[-1])
    tile = np.concatenate([_heaviest(group) for group in groups], -1) > 0
    for at, axis in enumerate(node.axes()):
        # Lined up with the first window that has no padding before it.
        start = -axis.before % axis.stride
        tile = np.roll(np.repeat(tile, axis.dilation, at), start, at)
    return np.moveaxis(tile[None], -1, node.channel_axis)


def _heaviest(filters: Array) -> Array:
    sizes = np.abs(filters.reshape(len(filters), -1).astype(np.float32)).sum(axis=1)
    return np.asarray(filters[sizes.argmax()])
