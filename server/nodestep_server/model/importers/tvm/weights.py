"""Decides which placeholders are weights, and refuses parameters that belong to another graph."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from nodestep_proto.errors import ModelError
from nodestep_proto.model_files.tvm.graph_json import GraphJson, is_weight_name
from nodestep_proto.tensors import describe
from nodestep_server.model.graph import Array

_MAX_LISTED = 6


def match_weights(
    graph: GraphJson, params: Mapping[str, Array]
) -> tuple[dict[str, Array], list[str]]:
    """The weights by name, and notes for the user."""
    weights = {}
    for node in graph.placeholders:
        if (value := params.get(node.name)) is None:
            continue
        (entry,) = node.outputs
        if (value.dtype, value.shape) != (entry.dtype, entry.shape):
            raise ModelError(
                f"the parameters do not match the graph: {node.name!r} is "
                f"{describe(value.dtype, value.shape)} in them, and {entry} in the graph",
                node.index,
            )
        # Payloads lie unaligned in TVM's files.
        weights[node.name] = np.require(value, requirements="A")
    unused = [name for name in params if name not in weights]
    if missing := [
        node.name
        for node in graph.placeholders
        if is_weight_name(node.name) and node.name not in weights
    ]:
        raise ModelError(
            f"the parameters {_listed(missing)} are missing: give those that relay.build returned "
            "with this graph as --params (params=)"
        )
    if unused and not weights:
        raise ModelError(f"the parameters do not match the graph, which has no {_listed(unused)}")
    return weights, [f"the graph does not use the parameters {_listed(unused)}"] if unused else []


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(map(repr, names[:_MAX_LISTED])) + more
