"""Channels-first convolutions and matrix products, whose inputs are packed at run time."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Prepared, origin_of
from nodestep_server.lowering.tuned.vector.unit import (
    CACHE_LINE,
    MOST_BYTES,
    VectorUnit,
    fields_of,
    known_value,
    tensor_at,
)
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.graph import Node

_MOST_TAPS = 1 << 16


def tune_conv(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    x, weights = tensor_at(binding, 0), known_value(binding.inputs[1])
    if weights is None:
        return None
    outputs, channels = weights.shape[:2]
    if channels == 1 and outputs == x.shape[1]:
        return replace(binding, kernel=f"{unit.isa}/depthwise_nchw_f32", alignment=CACHE_LINE)
    groups, taps = x.shape[1] // channels, math.prod(weights.shape[2:])
    if taps > _MOST_TAPS:
        return None
    block = math.ceil(channels / math.ceil(channels * taps / lib.NS_VECTOR_BLOCK_DEPTH))
    filters = weights.reshape(groups, outputs // groups, channels, taps).swapaxes(2, 3)
    blocks = [filters[..., at : at + block].reshape(groups, -1) for at in range(0, channels, block)]
    packed = Prepared(np.concatenate(blocks, axis=1), origin_of(binding.inputs[1]), CACHE_LINE)
    fields = {"window": fields_of(binding)["window"], "groups": groups, "block_channels": block}
    pixels = math.prod(node.outputs[0].shape[2:])
    return Binding(
        f"{unit.isa}/conv_nchw_f32",
        [x, packed, binding.inputs[2]],
        Params("ns_vector_planar_params", fields),
        scratch_bytes=machine.threads * _block_bytes(unit, block * taps, pixels),
        alignment=CACHE_LINE,
    )


def tune_matmul(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    fields = fields_of(binding)
    if fields["transpose_a"]:
        return None
    depth = min(fields["depth"], lib.NS_VECTOR_BLOCK_DEPTH)
    return replace(
        binding,
        kernel=f"{unit.isa}/matmul_f32",
        scratch_bytes=machine.threads * _block_bytes(unit, depth, fields["columns"]),
        alignment=CACHE_LINE,
    )


def tune_quantized_matmul(
    unit: VectorUnit, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    shape = fields_of(binding)["shape"]
    lines = shape["rows"] + math.ceil(shape["columns"] / unit.lanes) * unit.lanes
    scratch_bytes = 4 * math.ceil(shape["depth"] / 2) * lines
    if node.outputs[0].dtype != np.int8 or scratch_bytes > MOST_BYTES:
        return None
    kernel = f"{unit.isa}/matmul_s8"
    return replace(binding, kernel=kernel, scratch_bytes=scratch_bytes, alignment=CACHE_LINE)


def _block_bytes(unit: VectorUnit, depth: int, pixels: int) -> int:
    column_bytes = depth * unit.vector_bytes
    columns = min(unit.block_bytes // column_bytes, math.ceil(pixels / unit.lanes))
    return max(columns, 1) * column_bytes
