"""Float convolutions and dense layers."""

from __future__ import annotations

from functools import partial

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Prepared, origin_of
from nodestep_server.lowering.tuned.micro.weighted import has_rows_of_units, known_operands
from nodestep_server.lowering.tuning import Machine, tunes
from nodestep_server.model.graph import Array, Node


def register(isa: str) -> None:
    tunes(isa, "reference/conv_f32")(partial(_tune_conv, isa))
    tunes(isa, "reference/depthwise_f32")(partial(_tune_depthwise, isa))
    tunes(isa, "reference/dense_f32")(partial(_tune_dense, isa))


def _tune_conv(isa: str, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    x, weights = known_operands(binding)
    if weights is None or weights.shape[3] != x.shape[3]:
        return None
    return _bind(f"{isa}/conv_f32", binding, weights.reshape(len(weights), -1, x.shape[3]))


def _tune_depthwise(isa: str, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    x, weights = known_operands(binding)
    channels = x.shape[3]
    if weights is None or weights.shape[3] != channels or channels % lib.NS_DSP_FLOAT_GROUP:
        return None
    return _bind(f"{isa}/depthwise_f32", binding, weights.reshape(-1, channels).T[..., None])


def _tune_dense(isa: str, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    _, weights = known_operands(binding)
    if weights is None or not has_rows_of_units(node, weights):
        return None
    return _bind(f"{isa}/dense_f32", binding, weights[:, None])


def _bind(kernel: str, binding: Binding, filters: Array) -> Binding | None:
    """`filters` is [output channels, taps, depth]."""
    x, weights, bias = binding.inputs
    group = lib.NS_DSP_FLOAT_GROUP
    if len(filters) <= group // 2:
        return None  # Most of the work would be on padding.
    padded = np.pad(filters, ((0, -len(filters) % group), (0, 0), (0, 0)))
    packed = padded.reshape(-1, group, *filters.shape[1:]).transpose(0, 2, 3, 1)
    inputs = [x, Prepared(np.ascontiguousarray(packed), origin_of(weights)), bias]
    return Binding(kernel, inputs, binding.params)
