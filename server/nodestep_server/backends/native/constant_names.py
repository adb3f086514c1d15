"""How messages name a constant of the image."""

from __future__ import annotations

from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program


def describe_constant(program: Program, constant: int) -> str:
    what, node = name_constant(program, constant), _first_reader(program, constant)
    return what if node is None else f"{what} of {program.graph.label(node)}"


def name_constant(program: Program, constant: int) -> str:
    tensors = program.graph.tensors
    source = constant if constant < len(tensors) else program.tables.tensors[constant].origin
    return "a table" if source == lib.NS_NONE else f"the weight {tensors[source].name!r}"


def readers(program: Program, constant: int) -> list[int]:
    nodes = range(len(program.graph.nodes))
    return [node for node in nodes if constant in program.tables.operands_of(node)]


def _first_reader(program: Program, constant: int) -> int | None:
    return next(iter(readers(program, constant)), None)
