"""Works out one node's attributes and outputs, from inputs that are already known."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper

from nodestep_proto.support.text import counted
from nodestep_server.model.graph import Node, Tensor
from nodestep_server.model.importers.onnx import contrib, operators
from nodestep_server.model.importers.onnx.folding import Folder
from nodestep_server.model.importers.onnx.inference import OpenShapeError, infer_outputs, isolate
from nodestep_server.model.importers.onnx.nesting import Bodies
from nodestep_server.model.importers.onnx.tensors import (
    FOUR_BIT_TYPES,
    NodeError,
    constant,
    read_weight,
    text,
)

CONTRIB_OPERATORS = contrib.EXPANSIONS.keys() | contrib.OUTPUTS.keys()


class Resolver:
    """One serves a model's graph and all its branches."""

    def __init__(self, opset: int, files: Mapping[str, bytes]) -> None:
        self._opset, self._files = opset, files
        self._four_bit: set[Tensor] = set()
        self.folder = Folder()
        self.bodies: Bodies = {}

    @property
    def notes(self) -> list[str]:
        count = len(self._four_bit)
        return [f"{counted(count, 'tensor')} of 4 bits widened to 8 at load"] if count else []

    def weight(self, stored: onnx.TensorProto) -> Tensor:
        name = text(stored.name)
        try:
            tensor = constant(name, read_weight(stored, self._files))
        except NodeError as error:
            return Tensor(name, tuple(stored.dims), None, problem=str(error), is_unread_weight=True)
        if stored.data_type in FOUR_BIT_TYPES:
            self._four_bit.add(tensor)
        return tensor

    def resolve(self, node: Node, proto: onnx.NodeProto, names: list[str], opset: int = 0) -> None:
        """For a standard operator, by default of the model's opset."""
        opset = opset or self._opset
        schema = operators.find_schema(node.op, opset)
        node.attrs = operators.read_attributes(proto, schema, self._files)
        for ours in ("opset", "four_bit", "marks_spare_rows", "padded"):
            node.attrs.pop(ours, None)
        for tensor in filter(None, node.inputs):
            if tensor.problem:
                raise NodeError(tensor.problem)
            if tensor in self._four_bit and node.op not in ("DequantizeLinear", "QuantizeLinear"):
                raise NodeError(
                    f"{tensor.name!r} has 4 bits, so it must be dequantized before any other use: "
                    "quantize it to 8 or 16 bits"
                )
        if not names:
            raise NodeError("it has no output")
        if node.unknown_operand:
            return
        if node.op == "Constant" and len(names) == 1:
            node.outputs = [constant(names[0], operators.constant_value(node))]
        else:
            lone = isolate(node, proto, len(names), opset)
            if node.op == "QuantizeLinear":
                self._widen_output(node, lone.proto)
            node.outputs = infer_outputs(lone, names)
            if "four_bit" in node.attrs:
                self._four_bit.update(node.outputs)
            self.folder.fold(node, lone)
        node.attrs["opset"] = opset

    def _widen_output(self, node: Node, proto: onnx.NodeProto) -> None:
        """A QuantizeLinear to 4 bits stores a byte for each, and gets the attribute `four_bit`."""
        if node.input(2) in self._four_bit:
            node.attrs["four_bit"] = True
        for each in proto.attribute:
            if each.name == "output_dtype" and each.i in FOUR_BIT_TYPES:
                each.i = helper.np_dtype_to_tensor_dtype(np.dtype(FOUR_BIT_TYPES[each.i]))
                node.attrs["four_bit"] = True

    def resolve_custom(self, node: Node, proto: onnx.NodeProto, names: list[str]) -> None:
        """Leaves the outputs of an operator that we do not know to what the file states."""
        node.attrs = operators.read_attributes(proto, None, self._files)
        if node.op not in CONTRIB_OPERATORS or node.unknown_operand:
            return
        try:
            outputs = contrib.OUTPUTS.get(node.op, self._expand)(node)
        except (IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
            # These operators have no schema here that could have checked the node.
            raise NodeError(f"its inputs or attributes are not valid: {error}") from error
        if not 0 < len(names) <= len(outputs):
            self.bodies.pop(node, None)
            raise NodeError(f"expected up to {len(outputs)} outputs, found {len(names)}")
        for output, name in zip(outputs, names, strict=False):
            output.name = name
            node.outputs.append(output)

    def nester(self, name: str, body: list[Node]) -> contrib.Apply:
        """What appends to `body`. The outputs are named after `name` and their operator."""

        def apply(op: str, *inputs: Tensor | None, opset: int = 21, **attrs: Any) -> Tensor:
            step = Node(name, op, list(inputs), [])
            self.resolve(step, helper.make_node(op, [], [], **attrs), [f"{name}/{op}"], opset)
            body.append(step)
            return step.outputs[0]

        return apply

    def _expand(self, node: Node) -> list[Tensor]:
        body: list[Node] = []
        output = contrib.EXPANSIONS[node.op](node, self.nester(node.name, body))
        if output in self._four_bit:
            node.attrs["four_bit"] = True
        if not output.is_constant:
            self.bodies[node] = [body]
        return [output]

    def explain(self, node: Node, error: NodeError) -> str:
        # An operator that also takes data has it first, and only the rest decide the shape.
        shaping = node.inputs if node.op in ("ConstantOfShape", "Range") else node.inputs[1:]
        if isinstance(error, OpenShapeError) and (cause := self.folder.missed_among(shaping)):
            return (
                f"the shape of its output depends on {cause}, which has constant inputs but is not "
                "computed at import: fold the model's constants when you export it"
            )
        return str(error)
