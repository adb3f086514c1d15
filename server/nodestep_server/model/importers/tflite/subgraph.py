"""Reads one subgraph as a Graph, just as the file has it."""

from __future__ import annotations

from typing import Any

import numpy as np
import tflite

from nodestep_server import limits
from nodestep_server.model.graph import Graph, Node, Tensor
from nodestep_server.model.importers.tflite import schema
from nodestep_server.model.importers.tflite.custom import (
    COMPILED_FOR_ACCELERATORS,
    read_custom_options,
)
from nodestep_server.model.importers.tflite.options import read_options
from nodestep_server.model.importers.tflite.tensors import attach_block_scales, read_tensor

_CUSTOM_CODE_SLOT = 1
_BUILTIN_CODE_SLOT = 3
_OMITTED_INPUT = -1

DynamicShapes = dict[Tensor, tuple[int, ...]]
"""The tensors whose shapes may change, each with -1 for the sizes that may."""


def _read_operator_code(code: Any) -> tuple[str, bool]:
    """Returns the operator's name, and whether it is a custom one."""
    # A writer may fill either field, and the larger counts. BuiltinCode() is of no use here: for a
    # code under 127, the `tflite` package makes it return the deprecated field.
    builtin = max(schema.uint32_field(code, _BUILTIN_CODE_SLOT), code.DeprecatedBuiltinCode())
    if builtin == tflite.BuiltinOperator.CUSTOM:
        return schema.text(code, _CUSTOM_CODE_SLOT) or "CUSTOM", True
    return schema.enum_name(tflite.BuiltinOperator, builtin), False


def read_subgraph(model: Any, index: int, file: bytes) -> tuple[Graph, DynamicShapes]:
    """Each call gives new tensors."""
    if not 0 <= index < model.SubgraphsLength():
        raise schema.damaged(f"it refers to subgraph {index}, but has {model.SubgraphsLength()}")
    subgraph = model.Subgraphs(index)
    _require_within_limits(subgraph)
    graph = _SubgraphReader(model, subgraph, file).read()
    signatures = {
        tensor: tuple(schema.vector(subgraph.Tensors(position).ShapeSignatureAsNumpy()).tolist())
        for position, tensor in enumerate(graph.tensors)
    }
    return graph, {tensor: sizes for tensor, sizes in signatures.items() if -1 in sizes}


def _require_within_limits(subgraph: Any) -> None:
    # A damaged length is no excess: taking the last element shows whether the file holds it.
    if nodes := subgraph.OperatorsLength():
        subgraph.Operators(nodes - 1)
    limits.require_graph_size(nodes=nodes)


class _SubgraphReader:
    def __init__(self, model: Any, subgraph: Any, file: bytes) -> None:
        self._subgraph = subgraph
        self._file = file
        self._ops = [
            _read_operator_code(model.OperatorCodes(index))
            for index in range(model.OperatorCodesLength())
        ]
        buffers = [model.Buffers(index) for index in range(model.BuffersLength())]
        self._tensors = [
            read_tensor(subgraph.Tensors(index), index, buffers, file)
            for index in range(subgraph.TensorsLength())
        ]
        for index in range(len(self._tensors)):
            attach_block_scales(subgraph.Tensors(index), index, self._tensors)
        self._written: set[Tensor] = set()

    def read(self) -> Graph:
        input_ids = schema.vector(self._subgraph.InputsAsNumpy()).tolist()
        inputs = [self._write(index, "the list of inputs") for index in input_ids]
        nodes = [self._read_node(index) for index in range(self._subgraph.OperatorsLength())]
        output_ids = schema.vector(self._subgraph.OutputsAsNumpy()).tolist()
        outputs = [self._read(index, "the list of outputs") for index in output_ids]
        return Graph("tflite", list(self._tensors), nodes, inputs, outputs)

    def _read_node(self, index: int) -> Node:
        operator = self._subgraph.Operators(index)
        op, is_custom = schema.element(
            self._ops, operator.OpcodeIndex(), f"node {index}", "operator code"
        )
        label = f"node {index} ({op})"
        input_ids = schema.vector(operator.InputsAsNumpy()).tolist()
        if is_custom and op in COMPILED_FOR_ACCELERATORS:
            self._mark_working_memory(input_ids, label)
        inputs = [None if each == _OMITTED_INPUT else self._read(each, label) for each in input_ids]
        outputs = [
            self._write(tensor, label)
            for tensor in schema.vector(operator.OutputsAsNumpy()).tolist()
        ]
        if is_custom:
            attrs, problem = read_custom_options(op, self._custom_options(operator, label))
        else:
            attrs, problem = read_options(operator, op)
        problem = problem or "; ".join(t.problem for t in (*inputs, *outputs) if t and t.problem)
        if op == "DENSIFY" and not problem and list(map(str, inputs)) == list(map(str, outputs)):
            # A sparse weight is expanded as it is read, so the node has nothing left to do.
            for source, output in zip(inputs, outputs, strict=True):
                output.data = source.data if source else None
        name = outputs[0].name if outputs else ""
        intermediates = [
            schema.element(self._tensors, each, label, "tensor")
            for each in schema.vector(operator.IntermediatesAsNumpy()).tolist()
        ]
        return Node(name, op, inputs, outputs, attrs, problem, intermediates=intermediates)

    def _mark_working_memory(self, input_ids: list[int], user: str) -> None:
        """An accelerator's operator lists its working memory as inputs, which nothing writes."""
        for index in input_ids:
            tensor = schema.element(self._tensors, index, user, "tensor")
            if tensor.data is None and tensor not in self._written:
                tensor.problem = (
                    f"tensor {index} ({tensor.name!r}) is working memory, with no value"
                )

    def _custom_options(self, operator: Any, label: str) -> bytes:
        if operator.CustomOptionsIsNone() and (offset := operator.LargeCustomOptionsOffset()) > 1:
            size = operator.LargeCustomOptionsSize()
            return schema.appended_bytes(self._file, offset, size, label).tobytes()
        return schema.vector(operator.CustomOptionsAsNumpy()).tobytes()

    def _read(self, index: int, user: str) -> Tensor:
        tensor = schema.element(self._tensors, index, user, "tensor")
        if tensor.data is None and tensor not in self._written and not tensor.problem:
            if tensor.size:
                raise schema.damaged(
                    f"{user} needs tensor {index} ({tensor.name!r}), "
                    "which has no data and which no earlier node writes"
                )
            # An empty constant looks like a tensor without a buffer.
            tensor.data = np.empty(tensor.shape, tensor.dtype)
        return tensor

    def _write(self, index: int, user: str) -> Tensor:
        tensor = schema.element(self._tensors, index, user, "tensor")
        if tensor.data is not None or tensor in self._written:
            raise schema.damaged(
                f"{user} writes tensor {index} ({tensor.name!r}), which already has a value"
            )
        self._written.add(tensor)
        return tensor
