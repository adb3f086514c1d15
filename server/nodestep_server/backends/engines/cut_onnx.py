"""Makes an ONNX file that holds a part of a model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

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
    _keep(source.node, lambda position, _: position in kept)

    operands = [tensor for index in part.nodes for tensor in graph.nodes[index].inputs if tensor]
    used = {tensor.name for tensor in (*operands, *part.inputs)}
    fed = {tensor.name: tensor for tensor in part.inputs if tensor not in graph.inputs}
    _keep(source.initializer, lambda _, each: each.name in used)
    _keep(source.input, lambda _, each: each.name in used)
    _keep(source.value_info, lambda _, each: each.name not in fed)
    for name, tensor in fed.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
        source.input.append(onnx.helper.make_tensor_value_info(name, kind, tensor.shape))
    del source.output[:]
    for tensor in part.outputs:
        source.output.add(name=tensor.name)
    return bytes(model.SerializeToString())


def _keep(items: Any, is_kept: Callable[[int, Any], bool]) -> None:
    """Deletes in place, since a new list would copy every weight."""
    for position in reversed(range(len(items))):
        if not is_kept(position, items[position]):
            del items[position]
