"""Makes an ONNX file that holds a part of a model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_node, make_tensor
from onnx.numpy_helper import from_array

from nodestep_server.backends.engines.parts import Part, whole
from nodestep_server.model.graph import Graph, Node, Tensor
from nodestep_server.model.importers.onnx.ordering import execution_order

_FLOAT = onnx.TensorProto.FLOAT


def cut_onnx(file: bytes, graph: Graph, part: Part) -> bytes:
    padded = [graph.nodes[index] for index in part.nodes if graph.nodes[index].attrs.get("padded")]
    four_bit = {y: node for node in graph.nodes if "four_bit" in node.attrs for y in node.outputs}
    if part == whole(graph) and not padded and four_bit.keys().isdisjoint(part.outputs):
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
    for tensor in filter(four_bit.__contains__, part.inputs):
        _narrow_input(source, four_bit[tensor])
    for tensor in filter(four_bit.__contains__, dict.fromkeys(part.outputs)):
        invented[tensor] = _widen_output(source, four_bit[tensor])
    del source.output[:]
    for tensor in part.outputs:
        source.output.add(name=invented.get(tensor, tensor.name))
    for node in padded:
        _pad_rows(source, node.outputs[0])
    for node in (graph.nodes[index] for index in part.nodes):
        if "marks_spare_rows" in node.attrs:
            _mark_spare_rows(source, [graph.all_nodes[index] for index in node.runs[0]])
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
    position = _position_of_writer(source, rows)
    selected, spare, joined, start, end = (f"{rows.name} (padding {k})" for k in range(5))
    source.node[position].output[0] = selected
    for name, value in ((spare, np.full(rows.shape, -1)), (start, [0]), (end, rows.shape[:1])):
        source.initializer.append(from_array(np.array(value, np.int64), name))
    source.node.insert(position + 1, make_node("Concat", [selected, spare], [joined], axis=0))
    source.node.insert(position + 2, make_node("Slice", [joined, start, end], [rows.name]))


def _mark_spare_rows(source: onnx.GraphProto, body: list[Node]) -> None:
    """Adds the nested nodes that follow the operator itself. They have no attributes."""
    first, *others = body
    position = _position_of_writer(source, others[-1].outputs[0])
    source.node[position].output[0] = first.outputs[0].name
    for place, node in enumerate(others, position + 1):
        inputs = list(filter(None, node.inputs))
        source.initializer.extend(from_array(t.data, t.name) for t in inputs if t.data is not None)
        names = [each.name for each in inputs]
        source.node.insert(place, make_node(node.op, names, [node.outputs[0].name]))


def _position_of_writer(source: onnx.GraphProto, tensor: Tensor) -> int:
    return next(k for k, node in enumerate(source.node) if tensor.name in node.output)


def _narrow_input(source: onnx.GraphProto, quantizer: Node) -> None:
    """numpy has no type of 4 bits, so such a tensor is fed in 8, as we hold it."""
    (tensor,) = quantizer.outputs
    real, one, zero, narrow = (f"{tensor.name} (narrowing {k})" for k in range(4))
    for node in source.node:
        node.input[:] = [narrow if name == tensor.name else name for name in node.input]
    kind = onnx.TensorProto.INT4 if tensor.dtype == np.int8 else onnx.TensorProto.UINT4
    source.initializer.extend([make_tensor(one, _FLOAT, [], [1]), make_tensor(zero, kind, [], [0])])
    domain = quantizer.op.rpartition(".")[0]
    source.node.insert(0, make_node("Cast", [tensor.name], [real], to=_FLOAT))
    source.node.insert(1, make_node("QuantizeLinear", [real, one, zero], [narrow], domain=domain))


def _widen_output(source: onnx.GraphProto, quantizer: Node) -> str:
    """The reverse. Returns the name of the tensor of 8 bits."""
    (tensor,) = quantizer.outputs
    real, one, wide = (f"{tensor.name} (widening {k})" for k in range(3))
    source.initializer.append(make_tensor(one, _FLOAT, [], [1]))
    kind = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
    domain = quantizer.op.rpartition(".")[0]
    source.node.append(make_node("DequantizeLinear", [tensor.name, one], [real], domain=domain))
    source.node.append(make_node("Cast", [real], [wide], to=kind))
    return wide


def _keep(items: Any, is_kept: Callable[[int, Any], bool]) -> None:
    """Deletes in place, since a new list would copy every weight."""
    for position in reversed(range(len(items))):
        if not is_kept(position, items[position]):
            del items[position]
