"""Binds a TVM node to runtime_c/tvm/, or to nothing if it has nothing to compute."""

from __future__ import annotations

import struct
from dataclasses import dataclass

from nodestep_server.lowering.binding import Binding, Unsupported, lowers
from nodestep_server.model.graph import Node

KERNEL = "tvm/call"
CALL = "nodestep.call"
"""The attribute under which the compiler leaves a Call."""
WITHOUT_SYMBOL = ("__nop", "__copy")

# A TVMValue, a DLTensor and a type code at their largest, and one dimension.
_ARGUMENT_BYTES = 64
_DIMENSION_BYTES = 8


@dataclass(frozen=True)
class Call:
    operator: int
    checksum: int
    alignment: int
    workspace_bytes: int


@lowers("tvm", "null")
def lower_placeholder(node: Node) -> Binding:
    return lower_call(node) if CALL in node.attrs else Binding(None)


@lowers("tvm", *WITHOUT_SYMBOL)
def lower_movement(node: Node) -> Binding:
    source, output = node.input(0), node.outputs[0]
    if source is None or len(node.outputs) != 1:
        raise Unsupported("expected an input and one output")
    if (source.dtype, source.size) != (output.dtype, output.size):
        raise Unsupported(f"the input {source} and the output {output} differ in size or type")
    # An alias cannot point into the image.
    if node.op == "__copy" or source.is_constant:
        return Binding("reference/copy", [source])
    return Binding(None, alias_of=source)


@lowers("tvm", "*")
def lower_call(node: Node) -> Binding:
    call: Call = node.attrs[CALL]
    # The scratch holds the arguments' descriptions, then the workspace.
    described = sum(
        _ARGUMENT_BYTES + _DIMENSION_BYTES * max(len(operand.shape), 1)
        for operand in (*filter(None, node.inputs), *node.outputs)
    )
    described += -described % call.alignment
    return Binding(
        KERNEL,
        node.inputs,
        struct.pack("<III", call.operator, call.checksum, described),
        scratch_bytes=described + call.workspace_bytes,
        alignment=call.alignment,
    )
