"""A model's named entry points."""

from __future__ import annotations

from typing import Any

from nodestep_proto.errors import UsageError
from nodestep_server.model.graph import Graph
from nodestep_server.model.importers.tflite import schema
from nodestep_server.model.importers.tflite.subgraph import DynamicShapes, read_subgraph

_KEY_SLOT = 2
_NAME_SLOT = 0


def read_entry(model: Any, signature: str, file: bytes) -> tuple[Graph, DynamicShapes]:
    """The signature's subgraph, with its names for the inputs and outputs; else the first one."""
    definitions = [model.SignatureDefs(index) for index in range(model.SignatureDefsLength())]
    by_key = {schema.text(definition, _KEY_SLOT): definition for definition in definitions}
    listed = ", ".join(map(repr, by_key))
    if not signature:
        graph, dynamic_shapes = read_subgraph(model, 0, file)
        if len(by_key) > 1:
            graph.notes.append(
                f"the model has the signatures {listed}; its first subgraph runs unless "
                "--signature names one"
            )
        return graph, dynamic_shapes
    if signature not in by_key:
        choices = f"choose from {listed}" if by_key else "it has none"
        raise UsageError(f"the model has no signature {signature!r}: {choices}")

    definition = by_key[signature]
    graph, dynamic_shapes = read_subgraph(model, definition.SubgraphIndex(), file)
    outputs = [definition.Outputs(index) for index in range(definition.OutputsLength())]
    inputs = [definition.Inputs(index) for index in range(definition.InputsLength())]
    # Inputs come last, so that one which is also an output keeps the name that sets it.
    for entry in (*outputs, *inputs):
        user = f"signature {signature!r}"
        tensor = schema.element(graph.tensors, entry.TensorIndex(), user, "tensor")
        tensor.name = schema.text(entry, _NAME_SLOT)
    return graph, dynamic_shapes
