"""Makes an ONNX file that holds a part of a model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from nodestep_server.backends.engines.parts import Part, whole
from nodestep_server.model.graph import Graph, Tensor
from nodestep_server.model.importers.onnx.ordering import execution_order


def cut_onnx(file: bytes, graph: Graph, part: Part) -> bytes:
    padded = [graph.nodes[index] for index in part.nodes if graph.nodes[index].attrs.get("padded")]
    if part == whole(graph) and not padded:
        return file
    model = onnx.ModelProto.FromString(file)
    source = model.graph
    order = execution_order(source.node)
    kept = {order[index] for index in part.nodes}
    invented = _name_left_out_outputs(source, order, graph, part)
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
        source.output.add(name=invented.get(tensor, tensor.name))
    for node in padded:
        _pad_rows(source, node.outputs[0])
    return bytes(model.SerializeToString())


def _name_left_out_outputs(
    source: onnx.GraphProto, order: list[int], graph: Graph, part: Part
) -> dict[Tensor, str]:
    """A node may leave an output out and use a later one, as an LSTM does for its last state."""
    invented = {}
    for index in part.nodes:
        for place, tensor in enumerate(graph.nodes[index].outputs):
            if not tensor.name and tensor in part.outputs:
                invented[tensor] = f"(output {place} of node {index})"
                source.node[order[index]].output[place] = invented[tensor]
    return invented


def _pad_rows(source: onnx.GraphProto, rows: Tensor) -> None:
    """Fills up the output of a NonMaxSuppression with -1, as the importer has promised."""
    position = next(k for k, node in enumerate(source.node) if rows.name in node.output)
    selected, spare, joined, start, end = (f"{rows.name} (padding {k})" for k in range(5))
    source.node[position].output[0] = selected
    for name, value in ((spare, np.full(rows.shape, -1)), (start, [0]), (end, rows.shape[:1])):
        source.initializer.append(onnx.numpy_helper.from_array(np.array(value, np.int64), name))
    make_node = onnx.helper.make_node
    source.node.insert(position + 1, make_node("Concat", [selected, spare], [joined], axis=0))
    source.node.insert(position + 2, make_node("Slice", [joined, start, end], [rows.name]))


def _keep(items: Any, is_kept: Callable[[int, Any], bool]) -> None:
    """Deletes in place, since a new list would copy every weight."""
    for position in reversed(range(len(items))):
        if not is_kept(position, items[position]):
            del items[position]
