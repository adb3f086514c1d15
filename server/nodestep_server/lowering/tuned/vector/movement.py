"""Selection, padding and resizing."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding
from nodestep_server.lowering.tuned.vector.unit import (
    CACHE_LINE,
    MOST_BYTES,
    VectorUnit,
    fields_of,
    same_operands,
    tensor_at,
)
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.graph import Node


def tune_select(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    if node.outputs[0].dtype.itemsize not in (1, 4):
        return None
    return same_operands(unit, node, binding, machine)


def tune_pad(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    x, fields = tensor_at(binding, 0), fields_of(binding)
    axes = zip(fields["before"], x.shape, node.outputs[0].shape, strict=True)
    crops = any(not 0 <= before <= padded - size for before, size, padded in axes)
    if fields["mode"] != lib.NS_PAD_CONSTANT or crops or not x.size:
        return None
    return same_operands(unit, node, binding, machine)


def tune_resize_nearest(
    unit: VectorUnit, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    return same_operands(unit, node, binding, machine) if node.outputs[0].size else None


def tune_resize_linear(
    unit: VectorUnit, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    output = node.outputs[0]
    row = math.prod(output.shape[fields_of(binding)["axis"] + 1 :])
    scratch_bytes = machine.threads * 2 * (math.ceil(row / unit.lanes) + 1) * unit.vector_bytes
    if output.dtype == np.int16 or not output.size or scratch_bytes > MOST_BYTES:
        return None
    kernel = f"{unit.isa}/resize_linear_{'s8' if output.dtype == np.int8 else 'f32'}"
    return replace(binding, kernel=kernel, scratch_bytes=scratch_bytes, alignment=CACHE_LINE)
