"""A model's named entry points."""

from __future__ import annotations

from typing import Any

from nodestep_proto.errors import ModelError, UsageError
from nodestep_server.model.graph import Graph
from nodestep_server.model.importers.tflite import schema
from nodestep_server.model.importers.tflite.subgraph import read_subgraph

_KEY_SLOT = 2
_NAME_SLOT = 0


def read_entry(model: Any, signature: str, file: bytes) -> Graph:
    """The signature's subgraph, with its names for the inputs and outputs; else the first one."""
    definitions = [model.SignatureDefs(index) for index in range(model.SignatureDefsLength())]
    by_key = {schema.text(definition, _KEY_SLOT): definition for definition in definitions}
    listed = ", ".join(map(repr, by_key))
    if not signature:
        graph = _read_with_fixed_inputs(model, 0, file)
        if len(by_key) > 1:
            graph.notes.append(
                f"the model has the signatures {listed}; its first subgraph runs unless "
                "--signature names one"
            )
        return graph
    if signature not in by_key:
        choices = f"choose from {listed}" if by_key else "it has none"
        raise UsageError(f"the model has no signature {signature!r}: {choices}")

    definition = by_key[signature]
    graph = _read_with_fixed_inputs(model, definition.SubgraphIndex(), file)
    outputs = [definition.Outputs(index) for index in range(definition.OutputsLength())]
    inputs = [definition.Inputs(index) for index in range(definition.InputsLength())]
    # Inputs come last, so that one which is also an output keeps the name that sets it.
    for entry in (*outputs, *inputs):
        user = f"signature {signature!r}"
        tensor = schema.element(graph.tensors, entry.TensorIndex(), user, "tensor")
        tensor.name = schema.text(entry, _NAME_SLOT)
    return graph


def _read_with_fixed_inputs(model: Any, index: int, file: bytes) -> Graph:
    """Only the batch may be dynamic. It has the file's own size, as in every TFLite runtime."""
    graph, subgraph = read_subgraph(model, index, file), model.Subgraphs(index)
    for position, tensor in enumerate(graph.inputs):
        table = subgraph.Tensors(subgraph.Inputs(position))
        sizes = schema.vector(table.ShapeSignatureAsNumpy()).tolist()
        if any(size < 0 for size in sizes[1:]):
            raise ModelError(
                f"input {tensor.name!r} has the dynamic shape {sizes}; "
                "convert the model again with fixed shapes"
            )
    return graph
