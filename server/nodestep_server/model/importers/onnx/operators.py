"""Reads a node's operator and attributes, with what ONNX's schemas say of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper

from nodestep_server.model.graph import Array, Node
from nodestep_server.model.importers.onnx.tensors import (
    NodeError,
    read_value,
    text,
)

# An operator that has changed since then may mean something that its lowering does not know.
_NEWEST_KNOWN_OPSET = 29


def find_schema(op: str, opset: int) -> onnx.defs.OpSchema:
    if not onnx.defs.has(op, opset):
        raise NodeError(f"opset {opset} has no such operator")
    schema = onnx.defs.get_schema(op, opset)
    if schema.since_version > _NEWEST_KNOWN_OPSET:
        raise NodeError(f"it changed in opset {schema.since_version}, which is not supported")
    return schema


def read_attributes(
    proto: onnx.NodeProto, schema: onnx.defs.OpSchema | None, files: Mapping[str, bytes]
) -> dict[str, Any]:
    """Numbers, texts, arrays and lists of the first two, with the schema's defaults."""
    defaults = schema.attributes.items() if schema else ()
    attributes = {name: each.default_value for name, each in defaults if each.default_value.type}
    attributes |= {text(each.name): each for each in proto.attribute}
    kinds = onnx.AttributeProto
    values: dict[str, Any] = {}
    for name, each in attributes.items():
        if each.ref_attr_name:
            raise NodeError(f"its attribute {name} refers to a function's, outside any function")
        if each.type in (kinds.FLOAT, kinds.FLOATS, kinds.INT, kinds.INTS):
            values[name] = helper.get_attribute_value(each)
        elif each.type == kinds.STRING:
            values[name] = text(each.s)
        elif each.type == kinds.STRINGS and name == "activations":
            values[name] = " ".join(map(text, each.strings))
        elif each.type == kinds.TENSOR:
            values[name] = read_value(each.t, files)
    return values


def constant_value(node: Node) -> Array:
    """Of a Constant node."""
    if isinstance(value := node.attrs.get("value"), np.ndarray):
        return value
    for kind, dtype in (("float", np.float32), ("int", np.int64)):
        for name in (f"value_{kind}", f"value_{kind}s"):
            if name in node.attrs:
                return np.array(node.attrs[name], dtype)
    raise NodeError("its value is sparse, text or missing; only dense numbers are supported")


def output_names(proto: onnx.NodeProto) -> list[str]:
    names = [text(name) for name in proto.output]
    while names and not names[-1]:
        names.pop()
    return names


def captured_names(proto: onnx.NodeProto) -> list[str]:
    """The tensors that the node's subgraphs read from outside, such as those of If and Loop."""
    captured = []
    for attribute in proto.attribute:
        for graph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            own = {text(each.name) for each in graph.input}
            own |= {text(each.name) for each in graph.initializer}
            own |= {text(each.values.name) for each in graph.sparse_initializer}
            own |= {text(name) for node in graph.node for name in node.output}
            read = [text(each.name) for each in graph.output]
            for node in graph.node:
                read += [*map(text, node.input), *captured_names(node)]
            captured += [name for name in read if name and name not in own]
    return list(dict.fromkeys(captured))
