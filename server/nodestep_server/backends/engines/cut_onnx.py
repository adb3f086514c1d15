"""Makes an ONNX file that holds a part of a model."""

from __future__ import annotations

import onnx

from nodestep_server.backends.engines.parts import Part, whole
from nodestep_server.model.graph import Graph
from nodestep_server.model.importers.onnx.ordering import execution_order


def cut_onnx(file: bytes, graph: Graph, part: Part) -> bytes:
    if part == whole(graph):
        return file
    model = onnx.ModelProto.FromString(file)
    source = model.graph
    order = execution_order(source.node)
    kept = {order[index] for index in part.nodes}
    for position in reversed(range(len(source.node))):
        if position not in kept:
            del source.node[position]
    del source.output[:]
    for tensor in part.outputs:
        source.output.add(name=tensor.name)
    return bytes(model.SerializeToString())
