"""Writes nodes that do not depend on each other as one ONNX file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import onnx
from onnx import helper, numpy_helper

from nodestep_server.model.graph import Node, Tensor
from nodestep_server.model.importers.onnx.operators import find_schema, read_attributes

_OPSET, _IR_VERSION = 19, 9


def default_options(op: str) -> dict[str, Any]:
    return read_attributes(onnx.NodeProto(), find_schema(op, _OPSET), {}) | {"opset": _OPSET}


def write_nodes(nodes: Sequence[Node]) -> bytes:
    graph = onnx.GraphProto(name="sweep")
    for index, node in enumerate(nodes):
        inputs = {f"{index}/{each.name}": each for each in node.inputs if each}
        for name, tensor in inputs.items():
            if tensor.data is None:
                graph.input.append(_described(name, tensor))
            else:
                graph.initializer.append(numpy_helper.from_array(tensor.data, name))
        graph.output.append(_described(node.name, node.outputs[0]))
        attributes = {name: value for name, value in node.attrs.items() if name != "opset"}
        graph.node.append(helper.make_node(node.op, [*inputs], [node.name], **attributes))
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=opsets)
    return bytes(model.SerializeToString())


def _described(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_value_info(name, element, tensor.shape)
