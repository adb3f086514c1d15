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
from nodestep_server.model.importers.onnx import operators
from nodestep_server.model.importers.onnx.folding import Folder
from nodestep_server.model.importers.onnx.inference import OpenShapeError, infer_outputs, isolate
from nodestep_server.model.importers.onnx.inputs import Inputs, declared_shape
from nodestep_server.model.importers.onnx.ordering import execution_order
from nodestep_server.model.importers.onnx.quantization import attach_quantization
from nodestep_server.model.importers.onnx.tensors import (
    NodeError,
    constant,
    damaged,
    dtype_of,
    read_value,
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
    return _GraphReader(model.graph, _standard_opset(model), bundle.files, options).read()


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
        self, graph: onnx.GraphProto, opset: int, files: Mapping[str, bytes], options: ModelOptions
    ) -> None:
        self._graph, self._opset, self._files = graph, opset, files
        self._stored = {text(each.name): each for each in graph.initializer}
        if graph.sparse_initializer:
            raise ModelError("it has sparse weights, which are not supported")
        # Old files list their weights among the inputs too.
        given = [each for each in graph.input if text(each.name) not in self._stored]
        self._inputs = Inputs(given, options.shapes)
        self._declared = {text(each.name): each for each in (*graph.value_info, *graph.output)}
        limits.require_graph_size(rank=max(self._declared_ranks(), default=0))
        self._folder = Folder()
        self._tensors: list[Tensor] = []
        self._named: dict[str, Tensor] = {}

    def _declared_ranks(self) -> list[int]:
        """Other ranks are known only once they are inferred."""
        weights = [len(each.dims) for each in self._stored.values()]
        return weights + [len(each.type.tensor_type.shape.dim) for each in self._declared.values()]

    def read(self) -> Graph:
        for tensor in self._inputs.tensors:
            self._define(tensor, "the list of inputs")
        protos, notes = self._graph.node, self._inputs.notes
        order = execution_order(protos)
        if order != sorted(order):
            notes.append("the file's nodes are out of order, and are numbered as they run")
        nodes = [self._read_node(index, protos[place]) for index, place in enumerate(order)]
        outputs = [
            self._find(text(each.name), "the list of outputs") for each in self._graph.output
        ]
        attach_quantization(nodes)
        return Graph("onnx", self._tensors, nodes, self._inputs.tensors, outputs, notes)

    def _define(self, tensor: Tensor, writer: str) -> Tensor:
        limits.require_graph_size(rank=len(tensor.known_shape or ()))
        if tensor.name in self._named:
            raise damaged(f"{writer} writes {tensor.name!r}, which already has a value")
        if tensor.name:
            self._named[tensor.name] = tensor
        self._tensors.append(tensor)
        return tensor

    def _find(self, name: str, reader: str) -> Tensor:
        if name in self._named:
            return self._named[name]
        if name not in self._stored:
            raise damaged(f"{reader} needs {name!r}, which no earlier node writes")
        try:
            tensor = constant(name, read_value(self._stored[name], self._files))
        except NodeError as error:
            tensor = Tensor(
                name,
                tuple(self._stored[name].dims),
                None,
                problem=str(error),
                is_unread_weight=True,
            )
        return self._define(tensor, reader)

    def _read_node(self, index: int, proto: onnx.NodeProto) -> Node:
        op = text(proto.op_type)
        is_standard = proto.domain in _STANDARD_DOMAINS
        if not is_standard:
            op = f"{text(proto.domain)}.{op}"
        label = f"node {index} ({op})"
        names = operators.output_names(proto)
        if overwritten := self._stored.keys() & names:
            raise damaged(f"{label} writes the weight {min(overwritten)!r}")
        inputs = [self._find(text(name), label) if name else None for name in proto.input]
        node = Node(text(proto.name) or next(iter(names), ""), op, inputs, [])
        try:
            if is_standard:
                self._resolve(node, proto, names)
            else:
                node.attrs = operators.read_attributes(proto, None, self._files)
        except NodeError as error:
            node.problem = self._explain(node, error)
        node.inputs += [self._find(name, label) for name in operators.captured_names(proto)]
        node.outputs = node.outputs or [self._as_declared(name) for name in names]
        if not is_standard and not all(tensor.is_known for tensor in node.outputs):
            node.problem = "a kernel of yours needs the file to state its outputs' shapes"
        for tensor in node.outputs:
            self._define(tensor, label)
        self._folder.note_missed(node, label)
        return node

    def _explain(self, node: Node, error: NodeError) -> str:
        # An operator that also takes data has it first, and only the rest decide the shape.
        shaping = node.inputs if node.op in ("ConstantOfShape", "Range") else node.inputs[1:]
        if isinstance(error, OpenShapeError) and (cause := self._folder.missed_among(shaping)):
            return (
                f"the shape of its output depends on {cause}, which has constant inputs but is not "
                "computed at import: fold the model's constants when you export it"
            )
        return str(error)

    def _resolve(self, node: Node, proto: onnx.NodeProto, names: list[str]) -> None:
        schema = operators.find_schema(node.op, self._opset)
        node.attrs = operators.read_attributes(proto, schema, self._files)
        node.attrs.pop("opset", None)
        for tensor in filter(None, node.inputs):
            if tensor.problem:
                raise NodeError(tensor.problem)
        if not names:
            raise NodeError("it has no output")
        if node.unknown_operand:
            return
        if node.op == "Constant" and len(names) == 1:
            node.outputs = [constant(names[0], operators.constant_value(node))]
        else:
            lone = isolate(node, proto, len(names), self._opset)
            node.outputs = infer_outputs(lone, names)
            self._folder.fold(node, lone)
        node.attrs["opset"] = self._opset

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
