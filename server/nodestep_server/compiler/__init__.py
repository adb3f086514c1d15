"""From a model's files to an image: import, kernel choice, memory plan, writing."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from nodestep_proto.errors import ModelError
from nodestep_proto.names import node_label
from nodestep_server.compiler.image_reader import ImageTables, read_tables
from nodestep_server.compiler.image_writer import write_image
from nodestep_server.compiler.planner import plan_arena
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
    image: bytes
    tables: ImageTables
    """What the image says. The host learns the plan from here, whoever wrote the image."""

    @cached_property
    def ids(self) -> dict[Tensor, int]:
        return {tensor: index for index, tensor in enumerate(self.graph.tensors)}

    def node_label(self, index: int) -> str:
        nodes = self.graph.nodes
        node = nodes[index] if index < len(nodes) else self.graph.nested[index - len(nodes)]
        return node_label(index, node.op, node.name)


def compile_model(bundle: Bundle, options: ModelOptions, machine: Machine) -> Program:
    graph = import_model(bundle, options)
    if not graph.nodes:
        raise ModelError(f"{bundle.name} has no operators")
    bindings = bind(replace(graph, nodes=graph.all_nodes, nested=[]), options, machine)
    bindings[len(graph.nodes) :] = map(_without_alias, bindings[len(graph.nodes) :])
    lifetimes = find_lifetimes(graph)
    plan = plan_arena(graph, bindings, lifetimes)
    image = write_image(graph, bindings, lifetimes, plan, bundle.digest)
    return Program(bundle.name, graph, image, read_tables(image))


def _without_alias(binding: Binding) -> Binding:
    """A nested node's output is planned within scratch, where it has bytes of its own."""
    return Binding("reference/copy", [binding.alias_of]) if binding.alias_of else binding
