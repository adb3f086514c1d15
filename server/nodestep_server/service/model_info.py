"""A graph, and a backend's plan for it, as a ModelInfo message."""

from __future__ import annotations

from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.tensors import dtype_to_wire
from nodestep_server.backends.base import Plan
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.graph import Graph, Node, Tensor
from nodestep_server.model.lifetimes import find_lifetimes
from nodestep_server.model.traits import bytes_moved, memory_passes, multiply_accumulates, traits_of
from nodestep_server.service.attributes import attributes_to_wire


def model_info(bundle: Bundle, graph: Graph, plan: Plan) -> types.ModelInfo:
    ids = {tensor: index for index, tensor in enumerate(graph.tensors)}
    info = types.ModelInfo(
        name=bundle.name,
        format=graph.format,
        digest=bundle.digest.hex(),
        inputs=[ids[tensor] for tensor in graph.inputs],
        outputs=[ids[tensor] for tensor in graph.outputs],
        arena_bytes=plan.arena_bytes,
        image_bytes=plan.image_bytes,
        engine=plan.engine,
        notes=dict.fromkeys([*graph.notes, *plan.notes]),
    )
    for index, node in enumerate(graph.nodes):
        scratch, kernel = plan.scratch.get(index, range(0)), plan.kernels.get(index)
        info.nodes.add(
            name=node.name,
            op=node.op,
            attributes=attributes_to_wire(graph.format, node),
            kernel=kernel,
            inputs=[ids[tensor] if tensor else -1 for tensor in node.inputs],
            outputs=[ids[tensor] for tensor in node.outputs],
            scratch_offset_bytes=scratch.start,
            scratch_bytes=len(scratch),
            traits=_describe_traits(graph.format, node, has_work=kernel != ""),
            problem=plan.problems.get(index),
        )
    lifetimes, last_node, inputs = find_lifetimes(graph), len(graph.nodes) - 1, set(graph.inputs)
    for index, tensor in enumerate(graph.tensors):
        first, last = -1, last_node
        # A subgraph's tensor has no node of its own.
        if (lifetime := lifetimes.get(tensor)) and lifetime.first <= last_node:
            first, last = lifetime.first, min(lifetime.last, last_node)
        described = info.tensors.add(
            kind=types.TENSOR_KIND_INPUT if tensor in inputs else _kind_of(tensor),
            first_node=first,
            last_node=last,
            arena_offset_bytes=plan.offsets.get(index),
        )
        _describe_tensor(described, tensor)
    return info


def _kind_of(tensor: Tensor) -> types.TensorKind:
    if tensor.is_state:
        return types.TENSOR_KIND_STATE
    return (
        types.TENSOR_KIND_WEIGHT
        if tensor.is_constant or tensor.is_unread_weight
        else types.TENSOR_KIND_ACTIVATION
    )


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
        memory_passes=memory_passes(traits, node),
        multiply_accumulates=multiply_accumulates(traits, node) if has_work else None,
        bytes_moved=bytes_moved(traits, node) if has_work else 0,
    )


def _describe_tensor(info: types.TensorInfo, tensor: Tensor) -> None:
    info.name = tensor.name
    if tensor.known_dtype is not None:
        info.dtype = dtype_to_wire(tensor.known_dtype)
    info.shape.extend(tensor.known_shape or ())
    info.shape_unknown = tensor.known_shape is None
    if quantization := tensor.quantization:
        info.quantization.scales.extend(quantization.scales.tolist())
        info.quantization.zero_points.extend(quantization.zero_points.tolist())
        info.quantization.axis = quantization.axis
