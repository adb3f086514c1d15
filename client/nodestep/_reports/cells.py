"""How every report spells nodes and tensors."""

from __future__ import annotations

import json
from typing import Any

from nodestep._model import Model, Node, TensorInfo
from nodestep._reports import abbreviations
from nodestep._reports.table import Column
from nodestep_proto.names import node_label

NODE_COLUMNS = (
    Column("#", right=True),
    Column("node", min_width=8, keep_end=True, abbreviate=abbreviations.node_names),
    Column("operator", min_width=11, abbreviate=abbreviations.operators),
    Column("kernel", min_width=10, abbreviate=abbreviations.kernels),
)
FLOW_COLUMNS = (
    Column("shape", min_width=11),
    Column("inputs", min_width=6),
    Column("outputs", min_width=7),
)


def identity(node: Node) -> list[str]:
    kernel = "CANNOT RUN" if node.problem else node.kernel or "-"
    return [str(node.index), node.name, node.op, kernel]


def is_placeholder(node: Node) -> bool:
    """TVM has a node for each input and weight, and ONNX has nodes that make constants."""
    operands = (*node.inputs, *node.outputs)
    return not (node.kernel or node.problem) and (
        not node.inputs or all(each.kind == "weight" for each in operands if each)
    )


def working_nodes(model: Model) -> tuple[list[Node], str]:
    """The nodes that belong in a table of times, and a line about any others."""
    nodes = [node for node in model.nodes if not is_placeholder(node)]
    left_out = len(model.nodes) - len(nodes)
    if not left_out:
        return nodes, ""
    return nodes, f"\nNodes that are only inputs or constants, not listed: {left_out:,}."


def label(node: Node) -> str:
    """As `str(node)`, but with its first name."""
    return node_label(node.index, node.op, first_name(node))


def first_name(node: Node) -> str:
    """Of the names of fused layers only the first, which is the one that tables show."""
    first, more, _ = node.name.partition(";")
    return f"{first};..." if more else first


def flow(model: Model, node: Node) -> list[str]:
    """The node's output shapes, where its inputs come from (weights aside), and its outputs."""
    inputs = [each for each in node.inputs if each and each.kind != "weight"]
    outputs = [
        f"out{model.outputs.index(tensor)}" if tensor in model.outputs else type_name(tensor)
        for tensor in node.outputs
    ]
    return [
        ",".join(shape(tensor) for tensor in node.outputs),
        ",".join(source(model, tensor) for tensor in inputs),
        ",".join(outputs),
    ]


def type_name(tensor: TensorInfo) -> str:
    return "?" if tensor.known_dtype is None else tensor.dtype.name


def shape(tensor: TensorInfo) -> str:
    if tensor.known_shape is None:
        return "?"
    return "x".join(map(str, tensor.shape)) or "scalar"


def source(model: Model, tensor: TensorInfo) -> str:
    """ "in0" is the graph's first input, "3" the output of node 3, and "3:1" its second."""
    if tensor.kind == "input":
        return f"in{model.inputs.index(tensor)}"
    if tensor.producer is None:
        return tensor.kind
    outputs = model.nodes[tensor.producer].outputs
    return str(tensor.producer) + (f":{outputs.index(tensor)}" if len(outputs) > 1 else "")


def quantization(tensor: TensorInfo) -> str:
    given = tensor.quantization
    if given is None:
        return ""
    if len(given.scales) > 1:
        return f"{len(given.scales)} scales, axis {given.axis}"
    return f"scale {given.scales[0]:.6g}, zero {given.zero_points[0]}"


def attribute(value: object) -> str:
    is_word = isinstance(value, str) and value.isidentifier()
    return str(value) if is_word else json.dumps(value, separators=(",", ":"))


def attributes(node: Node) -> str:
    return " ".join(f"{name}={attribute(value)}" for name, value in node.attributes.items())


def node_as_json(node: Node) -> dict[str, Any]:
    """Its inputs and outputs are the indices of tensors."""
    return {
        "index": node.index,
        "name": node.name,
        "op": node.op,
        "kernel": node.kernel,
        "inputs": [tensor.index if tensor else None for tensor in node.inputs],
        "outputs": [tensor.index for tensor in node.outputs],
        "shapes": [_shape_as_json(tensor) for tensor in node.outputs],
    }


def _shape_as_json(tensor: TensorInfo) -> list[int] | None:
    return None if tensor.known_shape is None else list(tensor.shape)


def tensor_as_json(tensor: TensorInfo) -> dict[str, Any]:
    given = tensor.quantization
    return {
        "index": tensor.index,
        "name": tensor.name,
        "dtype": None if tensor.known_dtype is None else tensor.dtype.name,
        "shape": _shape_as_json(tensor),
        "quantization": given
        and {"scales": given.scales, "zero_points": given.zero_points, "axis": given.axis},
    }
