"""The graph executor's JSON, checked."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nodestep_proto.errors import ModelError
from nodestep_proto.model_files.tvm.params import DTYPES_BY_NAME
from nodestep_proto.tensors import describe

_KEYS = ("nodes", "heads", "node_row_ptr", "attrs")
_CPU = 1
_DEVICES = {2: "CUDA", 4: "OpenCL", 7: "Vulkan", 8: "Metal", 10: "ROCm", 15: "WebGPU"}


@dataclass(frozen=True, eq=False)
class Entry:
    """One output of one node."""

    node: int
    output: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    type_name: str
    """As the file spells it."""

    def __str__(self) -> str:
        return describe(self.dtype, self.shape)


@dataclass(frozen=True, eq=False)
class GraphNode:
    index: int
    name: str
    function: str | None
    """None for a placeholder: an input or a weight."""
    inputs: list[Entry]
    outputs: list[Entry]
    attrs: dict[str, str]


@dataclass(frozen=True, eq=False)
class GraphJson:
    document: dict[str, Any]
    nodes: list[GraphNode]
    heads: list[Entry]

    @property
    def placeholders(self) -> list[GraphNode]:
        return [node for node in self.nodes if node.function is None]


def is_weight_name(name: str) -> bool:
    """The graph does not tell weights from inputs, but TVM renames every weight that it binds."""
    return re.fullmatch(r"p\d+", name) is not None


def parse_graph(text: str | bytes, require_size: Callable[..., None] | None = None) -> GraphJson:
    """`require_size` gets `nodes` and the highest `rank`, before any node is built."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"the graph is truncated, or is not JSON: {error}") from None
    if missing := [key for key in _KEYS if not isinstance(document, dict) or key not in document]:
        raise ModelError(f"this JSON is not a TVM graph: it lacks {', '.join(missing)}")
    try:
        if require_size:
            rank = max(map(len, document["attrs"]["shape"][1]), default=0)
            require_size(nodes=len(document["nodes"]), rank=rank)
        _require_cpu(document["attrs"])
        nodes: list[GraphNode] = []
        for node, outputs in zip(document["nodes"], _entries(document), strict=True):
            nodes.append(_node(node, outputs, nodes))
        heads = [_entry(head, nodes, "an output of the graph") for head in document["heads"]]
    except KeyError as error:
        raise ModelError(f"the graph is damaged: the key {error} is missing") from None
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise ModelError(f"the graph is damaged: a value has the wrong form ({error})") from None
    return GraphJson(document, nodes, heads)


def _require_cpu(attrs: dict[str, Any]) -> None:
    for device in attrs.get("device_index", ("", ()))[1]:
        if device != _CPU:
            name = _DEVICES.get(device, f"device type {device}")
            raise ModelError(f"this is a GPU or accelerator build ({name}); only CPU builds run")


def _entries(document: dict[str, Any]) -> list[list[Entry]]:
    rows, attrs = document["node_row_ptr"], document["attrs"]
    shapes, types = attrs["shape"][1], attrs["dltype"][1]
    if (
        len(rows) != len(document["nodes"]) + 1
        or rows != sorted(set(rows))
        or (rows[0], rows[-1], rows[-1]) != (0, len(shapes), len(types))
    ):
        raise ModelError("the graph is damaged: node_row_ptr does not fit its nodes and shapes")
    entries: list[list[Entry]] = [[] for _ in rows[1:]]
    for node, outputs in enumerate(entries):
        for row in range(rows[node], rows[node + 1]):
            shape, name = tuple(shapes[row]), types[row]
            if name not in DTYPES_BY_NAME:
                raise ModelError(f"node {node} has the type {name!r}, which is not supported", node)
            if not all(type(size) is int and size >= 0 for size in shape):
                raise ModelError(f"node {node} has no fixed shape: {list(shape)}", node)
            outputs.append(Entry(node, len(outputs), shape, DTYPES_BY_NAME[name], name))
    return entries


def _node(node: dict[str, Any], outputs: list[Entry], earlier: list[GraphNode]) -> GraphNode:
    index, name = len(earlier), _text(node["name"])
    attrs = {key: _text(value) for key, value in node.get("attrs", node.get("attr", {})).items()}
    inputs = [_entry(each, earlier, f"an input of node {index}") for each in node["inputs"]]
    if node["op"] == "null" and not inputs and len(outputs) == 1:
        return GraphNode(index, name, None, inputs, outputs, attrs)
    if node["op"] != "tvm_op":
        raise ModelError(
            f"node {index} is {node['op']!r}, neither a tvm_op nor a placeholder. Give the graph "
            "that TVM's compiler wrote, not the one in a debugger's dump",
            index,
        )
    return GraphNode(index, name, attrs["func_name"], inputs, outputs, attrs)


def _entry(reference: list[Any], nodes: list[GraphNode], what: str) -> Entry:
    if isinstance(reference, str):
        raise ModelError("this graph is from a debugger's dump: give the one that TVM compiled")
    node, output = reference[:2]
    if not (0 <= node < len(nodes) and 0 <= output < len(nodes[node].outputs)):
        raise ModelError(
            f"the graph is damaged: {what} is output {output} of node {node}, which does not "
            "exist at that point"
        )
    entry: Entry = nodes[node].outputs[output]
    return entry


def _text(value: object) -> str:
    return str(value).encode(errors="replace").decode()
