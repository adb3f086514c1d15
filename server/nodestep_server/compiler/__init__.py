"""From a Graph to an image: widening, kernel choice, memory plan, writing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from nodestep_proto.errors import ModelError
from nodestep_server.compiler.alignment import Aligner
from nodestep_server.compiler.image_reader import ImageTables, read_tables
from nodestep_server.compiler.image_writer import write_image
from nodestep_server.compiler.planner import plan_arena
from nodestep_server.compiler.through_float32 import compute_in_float32
from nodestep_server.compiler.widening import widen_weights
from nodestep_server.lowering import bind
from nodestep_server.lowering.binding import Binding
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.graph import Graph, Tensor
from nodestep_server.model.importers import import_model
from nodestep_server.model.lifetimes import find_lifetimes
from nodestep_server.model.options import ModelOptions


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    graph: Graph
    """A copy of the imported graph, with the weights that our kernels need widened."""
    image: bytes
    tables: ImageTables
    """What the image says. The host learns the plan from here, whoever wrote the image."""
    problems: Mapping[int, str] = field(default_factory=dict)
    """Why a node cannot run, by its index. There are none unless `partial` was asked for."""

    @cached_property
    def ids(self) -> dict[Tensor, int]:
        return {tensor: index for index, tensor in enumerate(self.graph.tensors)}


def compile_model(bundle: Bundle, options: ModelOptions, machine: Machine) -> Program:
    return compile_graph(bundle, import_model(bundle, options), options, machine)


def compile_graph(
    bundle: Bundle, imported: Graph, options: ModelOptions, machine: Machine
) -> Program:
    """`imported` is left as it is. Its tensors keep their ids."""
    if imported.tvm_export and imported.tvm_export.is_for_vm:
        raise ModelError(
            f"{bundle.name} runs only in TVM's virtual machine, so it cannot be built for a board"
        )
    if not imported.nodes:
        raise ModelError(f"{bundle.name} has no operators")
    if not options.partial:
        _require_usable(bundle, [each for each in imported.inputs if each.known_shape is None])
    graph = imported.copy()
    if graph.format == "tflite":
        widen_weights(graph)
    if graph.format == "onnx":
        compute_in_float32(graph)
    if graph.tvm_export:
        from nodestep_server.compiler.tvm_operators import adopt_operators

        adopt_operators(graph, graph.tvm_export, options)
    bindings = bind(replace(graph, nodes=graph.all_nodes, nested=[]), options, machine)
    bindings[len(graph.nodes) :] = map(_without_alias, bindings[len(graph.nodes) :])
    if not options.partial:
        _require_usable(bundle, [*graph.inputs, *graph.outputs])
    problems = _refuse_callers(graph, bindings)

    placed = graph.with_tensors(_empty_stand_ins(graph))
    lifetimes = find_lifetimes(placed)
    plan = plan_arena(placed, bindings, lifetimes, Aligner(options.alignment))
    image = write_image(placed, bindings, lifetimes, plan, bundle.digest)
    return Program(bundle.name, graph, image, read_tables(image), problems)


def _require_usable(bundle: Bundle, tensors: list[Tensor]) -> None:
    for tensor in tensors:
        if tensor.problem:
            raise ModelError(f"{bundle.name}: {tensor.problem}")


def _refuse_callers(graph: Graph, bindings: list[Binding]) -> dict[int, str]:
    """A node cannot run if one that it calls cannot. Returns the top-level nodes' problems."""
    nodes = graph.all_nodes
    for index in reversed(range(len(nodes))):
        called = (position for positions in nodes[index].runs for position in positions)
        refused = next((position for position in called if bindings[position].problem), None)
        if refused is not None and not bindings[index].problem:
            problem = f"it runs {nodes[refused].op}: {bindings[refused].problem}"
            bindings[index] = replace(bindings[refused], problem=problem)
    top_level = enumerate(bindings[: len(graph.nodes)])
    return {index: binding.problem for index, binding in top_level if binding.problem}


def _empty_stand_ins(graph: Graph) -> dict[Tensor, Tensor]:
    """Tensors of unknown size, and weights that could not be read, take no room in the image.

    Only nodes that cannot run use them.
    """
    written = {*graph.inputs, *(tensor for node in graph.all_nodes for tensor in node.outputs)}
    nothing = np.empty(0, np.uint8)
    return {
        tensor: Tensor(
            tensor.name, (0,), nothing.dtype, data=None if tensor in written else nothing
        )
        for tensor in graph.tensors
        if not tensor.is_known or (tensor.problem and tensor not in written)
    }


def _without_alias(binding: Binding) -> Binding:
    """A nested node's output is planned within scratch, where it has bytes of its own."""
    return Binding("reference/copy", [binding.alias_of]) if binding.alias_of else binding
