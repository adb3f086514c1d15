"""A program as a ModelInfo message."""

from __future__ import annotations

from typing import Any

from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.tensors import dtype_to_wire
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program
from nodestep_server.model.graph import Node, Tensor
from nodestep_server.model.traits import bytes_moved, multiply_accumulates, traits_of

_KINDS = {
    lib.NS_ROLE_INPUT: types.TENSOR_KIND_INPUT,
    lib.NS_ROLE_STATE: types.TENSOR_KIND_STATE,
}


def model_info(program: Program) -> types.ModelInfo:
    graph, tables, ids = program.graph, program.tables, program.ids
    info = types.ModelInfo(
        name=program.name,
        format=graph.format,
        digest=bytes(tables.header.model_digest).hex(),
        inputs=[ids[tensor] for tensor in graph.inputs],
        outputs=[ids[tensor] for tensor in graph.outputs],
        arena_bytes=tables.header.arena_bytes,
        image_bytes=tables.header.image_bytes,
        notes=graph.notes,
    )
    for index, node in enumerate(graph.nodes):
        record = tables.nodes[index]
        info.nodes.add(
            name=node.name,
            op=node.op,
            kernel=tables.kernel_of(index),
            inputs=[ids[tensor] if tensor else -1 for tensor in node.inputs],
            outputs=[ids[tensor] for tensor in node.outputs],
            scratch_offset_bytes=record.scratch if record.scratch_bytes else 0,
            scratch_bytes=record.scratch_bytes,
            traits=_describe_traits(graph.format, node, has_work=bool(tables.kernel_of(index))),
        )
    for index, tensor in enumerate(graph.tensors):
        _describe_tensor(info.tensors.add(), tensor, tables.tensors[index], len(graph.nodes) - 1)
    return info


def _describe_traits(model_format: str, node: Node, has_work: bool) -> types.Traits:
    traits = traits_of(model_format, node)
    return types.Traits(
        family=traits.family,
        moves_values=traits.moves_values,
        sums_values=traits.sums_values,
        weighs_values=traits.weighs_values,
        recurrent=traits.recurrent,
        quantizes=traits.quantizes,
        fusable=traits.fusable,
        multiply_accumulates=multiply_accumulates(traits, node) if has_work else None,
        bytes_moved=bytes_moved(traits, node) if has_work else 0,
    )


def _describe_tensor(info: types.TensorInfo, tensor: Tensor, record: Any, last_node: int) -> None:
    info.name = tensor.name
    info.dtype = dtype_to_wire(tensor.dtype)
    info.shape.extend(tensor.shape)
    otherwise = types.TENSOR_KIND_WEIGHT if tensor.is_constant else types.TENSOR_KIND_ACTIVATION
    info.kind = _KINDS.get(record.role, otherwise)
    info.first_node, info.last_node = -1, last_node
    # A subgraph's tensor has no node of its own, and is part of its caller's scratch.
    if record.role != lib.NS_ROLE_UNUSED and record.first <= last_node:
        info.first_node, info.last_node = record.first, min(record.last, last_node)
        if record.role != lib.NS_ROLE_CONSTANT:
            info.arena_offset_bytes = record.offset
    if quantization := tensor.quantization:
        info.quantization.scales.extend(quantization.scales.tolist())
        info.quantization.zero_points.extend(quantization.zero_points.tolist())
        info.quantization.axis = quantization.axis
