"""What an image says of kernels and addresses, as a Plan."""

from __future__ import annotations

from nodestep_server.backends.base import Plan
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program


def plan_of(program: Program) -> Plan:
    graph, tables = program.graph, program.tables
    nodes = [tables.nodes[index] for index in range(len(graph.nodes))]
    return Plan(
        kernels={
            index: tables.kernel_of(index)
            for index in range(len(nodes))
            if index not in program.problems
        },
        scratch={
            index: range(record.scratch, record.scratch + record.scratch_bytes)
            for index, record in enumerate(nodes)
            if record.scratch_bytes
        },
        offsets={
            index: record.offset
            for index, tensor in enumerate(graph.tensors)
            if (record := tables.tensors[index]).role
            not in (lib.NS_ROLE_UNUSED, lib.NS_ROLE_CONSTANT)
            # A subgraph's tensor has no node of its own, and is part of its caller's scratch.
            and record.first < len(nodes)
            and tensor.is_known
        },
        arena_bytes=tables.header.arena_bytes,
        image_bytes=tables.header.image_bytes,
        problems=program.problems,
        notes=graph.notes,
    )
