"""How much memory beyond its arena a model can make use of."""

from __future__ import annotations

from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program


def useful_spare_bytes(program: Program) -> int:
    """Inputs kept there need not be sent for every replay, and a memory check sees more."""
    tables = program.tables
    inputs = sum(tensor.nbytes for tensor in program.graph.inputs)
    scratch = max(node.scratch_bytes for node in tables.nodes)
    return int(inputs + tables.header.arena_alignment + scratch + lib.NS_GUARD_BYTES)
