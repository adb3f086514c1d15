"""Reads an ONNX model as a Graph.

Shapes are inferred and constants folded in one walk over the nodes, since each needs the other.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import onnx
from google.protobuf.message import DecodeError

from nodestep_proto.errors import ModelError
from nodestep_server import limits
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.graph import Graph, Node, Tensor
from nodestep_server.model.importers.onnx import nesting, operators
from nodestep_server.model.importers.onnx.inputs import Inputs, declared_shape
from nodestep_server.model.importers.onnx.ordering import execution_order
from nodestep_server.model.importers.onnx.quantization import attach_quantization
from nodestep_server.model.importers.onnx.resolving import CONTRIB_OPERATORS, Resolver
from nodestep_server.model.importers.onnx.spare_rows import mark_spare_rows
from nodestep_server.model.importers.onnx.tensors import (
    NodeError,
    damaged,
    dtype_of,
    text,
)
from nodestep_server.model.options import ModelOptions

_OLDEST_OPSET = 7
_STANDARD_DOMAINS = ("", "ai.onnx")


def import_onnx(bundle: Bundle, options: ModelOptions) -> Graph:
    """A node's attrs also hold `opset`, once its outputs are known to suit its inputs."""
    try:
        model = onnx.ModelProto.FromString(bundle.main)
    except DecodeError as error:
        raise ModelError("the file is truncated or not an ONNX model") from error
    if not model.HasField("graph"):
        raise ModelError("the file is truncated or not an ONNX model: it has no graph")
    limits.require_graph_size(nodes=len(model.graph.node))
    resolver = Resolver(_standard_opset(model), bundle.files)
    return _GraphReader(model.graph, resolver, options.shapes).read()


def _standard_opset(model: onnx.ModelProto) -> int:
    opsets = [each.version for each in model.opset_import if each.domain in _STANDARD_DOMAINS]
    if not opsets:
        raise damaged("it names no version of the standard operators")
    opset, newest = max(opsets), onnx.defs.onnx_opset_version()
    if opset < _OLDEST_OPSET:
        raise ModelError(
            f"it uses opset {opset}; convert it to {_OLDEST_OPSET} or later "
            "with onnx.version_converter"
        )
    if opset > newest:
        raise ModelError(
            f"it uses opset {opset}, but onnx {onnx.__version__} knows only up to {newest}: "
            "upgrade the server's onnx package"
        )
    return opset


class _GraphReader:
    def __init__(
        self,
        graph: onnx.GraphProto,
        resolver: Resolver,
        shapes: Mapping[str, tuple[int, ...]],
        outer: _GraphReader | None = None,
    ) -> None:
        """`outer` reads the graph of which this one is a branch."""
        self._graph, self._resolver, self._outer = graph, resolver, outer
        self.depth: int = outer.depth + 1 if outer else 0
        self._stored = {text(each.name): each for each in graph.initializer}
        if graph.sparse_initializer:
            raise ModelError("it has sparse weights, which are not supported")
        # Old files list their weights among the inputs too.
        given = [each for each in graph.input if text(each.name) not in self._stored]
        self._inputs = Inputs(given, shapes)
        self._declared = {text(each.name): each for each in (*graph.value_info, *graph.output)}
        limits.require_graph_size(rank=max(self._declared_ranks(), default=0))
        self._tensors: list[Tensor] = []
        self._named: dict[str, Tensor] = {}

    def _declared_ranks(self) -> list[int]:
        """Other ranks are known only once they are inferred."""
        weights = [len(each.dims) for each in self._stored.values()]
        return weights + [len(each.type.tensor_type.shape.dim) for each in self._declared.values()]

    def read(self) -> Graph:
        for tensor in self._inputs.tensors:
            self._define(tensor, "the list of inputs")
        nodes, outputs = self.read_nodes()
        spare_row_notes = mark_spare_rows(nodes, outputs, self._resolver)
        nested = nesting.lay_out(nodes, self._resolver.bodies)
        limits.require_graph_size(nodes=len(nodes) + len(nested))
        # The nested nodes' own tensors come last, so that the ids of the others stay as they were.
        inner = (each for node in nested for each in (*node.inputs, *node.outputs) if each)
        tensors = list(dict.fromkeys([*self._tensors, *inner]))
        attach_quantization([*nodes, *nested])
        notes = [*self._inputs.notes, *self._resolver.notes, *spare_row_notes]
        return Graph("onnx", tensors, nodes, self._inputs.tensors, outputs, notes, nested=nested)

    def read_nodes(self) -> nesting.Branch:
        protos = self._graph.node
        order = execution_order(protos)
        if order != sorted(order):
            self._inputs.notes.append(
                "the file's nodes are out of order, and are numbered as they run"
            )
        nodes = [self._read_node(index, protos[place]) for index, place in enumerate(order)]
        outputs = [self.find(text(each.name), "the list of outputs") for each in self._graph.output]
        return nodes, outputs

    def _define(self, tensor: Tensor, writer: str) -> Tensor:
        limits.require_graph_size(rank=len(tensor.known_shape or ()))
        if tensor.name in self._named:
            raise damaged(f"{writer} writes {tensor.name!r}, which already has a value")
        if tensor.name:
            self._named[tensor.name] = tensor
        self._tensors.append(tensor)
        return tensor

    def find(self, name: str, reader: str) -> Tensor:
        if name in self._named:
            return self._named[name]
        if name not in self._stored and self._outer:
            return self._outer.find(name, reader)
        if name not in self._stored:
            raise damaged(f"{reader} needs {name!r}, which no earlier node writes")
        return self._define(self._resolver.weight(self._stored[name]), reader)

    def _read_node(self, index: int, proto: onnx.NodeProto) -> Node:
        op = text(proto.op_type)
        is_standard = proto.domain in _STANDARD_DOMAINS
        if not is_standard:
            op = f"{text(proto.domain)}.{op}"
        label = f"node {index} ({op})"
        names = operators.output_names(proto)
        if overwritten := self._stored.keys() & names:
            raise damaged(f"{label} writes the weight {min(overwritten)!r}")
        inputs = [self.find(text(name), label) if name else None for name in proto.input]
        captured = [self.find(name, label) for name in operators.captured_names(proto)]
        node = Node(text(proto.name) or next(iter(names), ""), op, inputs, [])
        try:
            if op == "If":
                self._read_if(node, proto, names)
            elif is_standard:
                self._resolver.resolve(node, proto, names)
            else:
                self._resolver.resolve_custom(node, proto, names)
        except NodeError as error:
            node.problem = self._resolver.explain(node, error)
        node.inputs += captured
        node.outputs = node.outputs or [self._as_declared(name) for name in names]
        is_known = all(tensor.is_known for tensor in node.outputs)
        if op in CONTRIB_OPERATORS:
            node.problem = "" if is_known else node.problem  # A user's kernel may still run it.
        elif not is_standard and not is_known:
            node.problem = "a kernel of yours needs the file to state its outputs' shapes"
        for tensor in node.outputs:
            self._define(tensor, label)
        self._resolver.folder.note_missed(node, label)
        return node

    def _read_if(self, node: Node, proto: onnx.NodeProto, names: list[str]) -> None:
        graphs = {each.name: each.g for each in proto.attribute if each.HasField("g")}
        condition = node.input(0)
        if graphs.keys() != {"then_branch", "else_branch"} or len(node.inputs) != 1:
            raise NodeError("expected a condition, a then_branch and an else_branch")
        if not condition or not condition.is_known:
            raise NodeError("the shape or type of its condition is unknown")
        if condition.dtype != bool or condition.size != 1:
            raise NodeError(f"expected one bool as the condition, found {condition}")
        if self.depth == nesting.MAX_DEPTH:
            raise NodeError(f"branches are nested more than {nesting.MAX_DEPTH} deep")
        # A branch that is never taken need not suit these shapes.
        branches = [
            _GraphReader(graphs[name], self._resolver, {}, self).read_nodes()
            if condition.data is None or condition.data.item() == value
            else None
            for name, value in (("then_branch", True), ("else_branch", False))
        ]
        self._resolver.bodies |= nesting.join_branches(node, names, branches)

    def _as_declared(self, name: str) -> Tensor:
        """Where inference cannot tell, the file may state an output's shape, its type or both."""
        info = self._declared.get(name, onnx.ValueInfoProto())
        tensor = Tensor(name, None, None)
        if (declared := declared_shape(info)) is not None:
            sizes = [size for each in declared if (size := self._inputs.size_of(each)) is not None]
            if len(sizes) == len(declared):
                tensor.known_shape = tuple(sizes)
        with suppress(NodeError):
            tensor.known_dtype = dtype_of(info.type.tensor_type.elem_type, name)
        return tensor
