"""Finds the flashed constants that differ from those that this release works out.

The release that built the firmware may have had a fault in a table or in a folded constant. Its
checksums cannot show that, since they are those of the wrong values.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nodestep_server.backends.native.agent import Agent
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program
from nodestep_server.compiler.image_reader import ImageTables

# Hosts differ in the last bits of a sine or a power, and that is no fault.
_FLOAT_TOLERANCE = 1e-6


def outdated_constants(agent: Agent, flashed: ImageTables, program: Program) -> list[int]:
    """Their ids in `program`, which is our own image of the same model."""
    pairs = sorted(set(_pairs(flashed, program)))
    return [ours for ours, theirs in pairs if _differs(agent, flashed, theirs, program, ours)]


def _pairs(flashed: ImageTables, program: Program) -> Iterator[tuple[int, int]]:
    """The model's tensors keep their ids. A table is known by its place among a node's inputs."""
    ours = program.tables
    for node in range(min(len(program.graph.all_nodes), len(flashed.nodes))):
        is_same_call = _call(ours, node) == _call(flashed, node)
        outputs = ours.operands_of(node)[ours.nodes[node].input_count :]
        if is_same_call:
            yield from zip(ours.operands_of(node), flashed.operands_of(node), strict=True)
        elif node < ours.header.step_count:
            yield from zip(outputs, outputs, strict=True)


def _call(tables: ImageTables, node: int) -> tuple[object, ...]:
    record = tables.nodes[node]
    params = tables.data[record.params : record.params + record.params_bytes]
    return tables.kernel_of(node), params, record.input_count, record.output_count


def _form(tables: ImageTables, tensor: int) -> tuple[object, ...] | None:
    if not 0 <= tensor < len(tables.tensors):
        return None
    record = tables.tensors[tensor]
    shape = tables.words(record.shape, record.rank)
    return (record.dtype, record.layout, shape) if record.role == lib.NS_ROLE_CONSTANT else None


def _differs(agent: Agent, flashed: ImageTables, theirs: int, program: Program, ours: int) -> bool:
    form = _form(program.tables, ours)
    if form is None or form != _form(flashed, theirs):
        return False
    held, wanted = flashed.tensors[theirs], program.tables.tensors[ours]
    if held.crc == wanted.crc or held.dtype != lib.NS_DTYPE_FLOAT32:
        return bool(held.crc != wanted.crc)
    found = np.frombuffer(agent.read(lib.NS_SPACE_IMAGE, 0, held.offset, held.bytes), "<f4")
    expected = np.frombuffer(program.image, "<f4", found.size, wanted.offset)
    return not np.allclose(found, expected, _FLOAT_TOLERANCE, 0, equal_nan=True)
