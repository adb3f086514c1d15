"""Whether two graphs correspond, node for node. Names and weights may differ."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nodestep._model import Model
from nodestep._reports.cells import node_as_json, tensor_as_json
from nodestep_proto.errors import UsageError
from nodestep_proto.tensors import describe

Description = Mapping[str, Sequence[Any]]
"""The "nodes" and "tensors" of a dump's metadata."""


def description_of(model: Model) -> Description:
    return {
        "nodes": [node_as_json(node) for node in model.nodes],
        "tensors": [tensor_as_json(tensor) for tensor in model.tensors],
    }


def require_correspondence(model: Model, other: Description, name: str) -> None:
    ours, theirs = _outline(description_of(model)), _outline(other)
    if len(ours) != len(theirs):
        raise mismatch(model, name, f"it has {len(theirs):,} nodes, not {len(ours):,}")
    for index, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        for verb in our:
            if our[verb] != their[verb]:
                raise mismatch(
                    model, name, f"its node {index} {verb} {their[verb]}, not {our[verb]}"
                )


def mismatch(model: Model, name: str, how: str) -> UsageError:
    return UsageError(f"the graph of {name} does not correspond to that of {model.name}: {how}")


def _outline(description: Description) -> list[dict[str, str]]:
    nodes, tensors = description["nodes"], description["tensors"]
    sources = {
        tensor: f"output {output} of node {index}"
        for index, node in enumerate(nodes)
        for output, tensor in enumerate(node["outputs"])
    }

    def typed(tensor: int) -> str:
        return describe(np.dtype(tensors[tensor]["dtype"]), tensors[tensor]["shape"])

    return [
        {
            "is": node["op"],
            "gives": ", ".join(map(typed, node["outputs"])) or "nothing",
            "reads": ", ".join(
                sources.get(each) or typed(each) for each in node["inputs"] if each is not None
            )
            or "nothing",
        }
        for node in nodes
    ]
