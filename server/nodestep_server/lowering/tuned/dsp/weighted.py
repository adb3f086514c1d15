"""Convolutions, dense layers and matrix products."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding, Params, Prepared, origin_of
from nodestep_server.lowering.tuned.dsp.scaling import channel_table
from nodestep_server.lowering.tuning import Machine, tunes
from nodestep_server.model.graph import Array, Node, Tensor

_POINTER_BYTES = 8
"""Enough for a host too, where the kernels are tested under sanitizers."""


@tunes("dsp", "reference/conv_s8")
def tune_conv(node: Node, binding: Binding, machine: Machine) -> Binding | None:
    x, weights = _operands(binding)
    if weights is None or weights.shape[3] != x.shape[3]:
        return None
    rows = _padded(weights.reshape(len(weights), -1), 2, 8)
    return _bind("conv", binding, rows, _tiles(rows, 2, 4), 5 * rows.shape[1])


@tunes("dsp", "reference/depthwise_s8")
def tune_depthwise(node: Node, binding: Binding, machine: Machine) -> Binding | None:
    x, weights = _operands(binding)
    channels = x.shape[3]
    if weights is None or weights.shape[3] != channels or channels % 4:
        return None
    rows = _padded(weights.reshape(-1, channels).T, 4, 2)
    scratch_bytes = _POINTER_BYTES * rows.shape[1] + channels
    return _bind("depthwise", binding, rows, _tiles(rows, 4, 2).astype(np.int16), scratch_bytes)


@tunes("dsp", "reference/dense_s8")
def tune_dense(node: Node, binding: Binding, machine: Machine) -> Binding | None:
    _, weights = _operands(binding)
    if weights is None or not _has_rows_of_units(node, weights):
        return None
    rows = _padded(weights, 4, 4)
    return _bind("dense", binding, rows, _tiles(rows, 4, 4), 0)


@tunes("dsp", "reference/conv_f32")
def tune_float_conv(node: Node, binding: Binding, machine: Machine) -> Binding | None:
    x, weights = _operands(binding)
    if weights is None or weights.shape[3] != x.shape[3]:
        return None
    return _bind_floats("conv", binding, weights.reshape(len(weights), -1, x.shape[3]))


@tunes("dsp", "reference/depthwise_f32")
def tune_float_depthwise(node: Node, binding: Binding, machine: Machine) -> Binding | None:
    x, weights = _operands(binding)
    channels = x.shape[3]
    if weights is None or weights.shape[3] != channels or channels % lib.NS_DSP_FLOAT_GROUP:
        return None
    return _bind_floats("depthwise", binding, weights.reshape(-1, channels).T[..., None])


@tunes("dsp", "reference/dense_f32")
def tune_float_dense(node: Node, binding: Binding, machine: Machine) -> Binding | None:
    _, weights = _operands(binding)
    if weights is None or not _has_rows_of_units(node, weights):
        return None
    return _bind_floats("dense", binding, weights[:, None])


@tunes("dsp", "reference/matmul_f32", "reference/matmul_quantized")
def tune_matmul(node: Node, binding: Binding, machine: Machine) -> Binding | None:
    assert isinstance(binding.params, Params)
    shape = binding.params.fields.get("shape", binding.params.fields)
    suffix = {"float32": "f32", "int8": "s8"}.get(node.outputs[0].dtype.name)
    if suffix is None or shape["columns"] < lib.NS_DSP_MATMUL_COLUMNS:
        return None
    return replace(binding, kernel=f"dsp/matmul_{suffix}")


def _has_rows_of_units(node: Node, weights: Array) -> bool:
    return node.outputs[0].shape[-1:] == weights.shape[:1] and node.outputs[0].size > 0


def _bind_floats(kernel: str, binding: Binding, filters: Array) -> Binding | None:
    """`filters` is [output channels, taps, depth]."""
    x, weights, bias = binding.inputs
    group = lib.NS_DSP_FLOAT_GROUP
    if len(filters) <= group // 2:
        return None  # Most of the work would be on padding.
    padded = np.pad(filters, ((0, -len(filters) % group), (0, 0), (0, 0)))
    packed = padded.reshape(-1, group, *filters.shape[1:]).transpose(0, 2, 3, 1)
    inputs = [x, Prepared(np.ascontiguousarray(packed), origin_of(weights)), bias]
    return Binding(f"dsp/{kernel}_f32", inputs, binding.params)


def _operands(binding: Binding) -> tuple[Tensor, Array | None]:
    """The input, and the weights if both they and the bias are known ahead."""
    x, weights, bias = binding.inputs[:3]
    assert isinstance(x, Tensor) and weights is not None
    known = all(each.is_constant for each in (weights, bias) if isinstance(each, Tensor))
    return x, weights.data if known else None


def _padded(rows: Array, height: int, width: int) -> Array:
    return np.pad(rows, ((0, -len(rows) % height), (0, -rows.shape[1] % width)))


def _tiles(rows: Array, height: int, width: int) -> Array:
    tiles = rows.reshape(len(rows) // height, height, -1, width).transpose(0, 2, 1, 3)
    return np.ascontiguousarray(tiles)


def _bind(
    kernel: str, binding: Binding, rows: Array, packed: Array, scratch_bytes: int
) -> Binding | None:
    """`rows` has the weights of each output channel."""
    x, weights, bias, multipliers = binding.inputs
    assert isinstance(binding.params, Params) and isinstance(multipliers, Prepared)
    wide = rows.astype(np.int64)
    biases = -binding.params.fields["input_zero_point"] * wide.sum(axis=1)
    if bias is not None and bias.data is not None:
        biases[: bias.data.size] += bias.data.ravel()
    largest_sum = int((np.abs(biases) + 128 * np.abs(wide).sum(axis=1)).max())
    scales = multipliers.data
    if len(scales) > 1:
        scales = np.pad(scales, ((0, len(rows) - len(scales)), (0, 0)))
    channels = channel_table(biases, scales, largest_sum)
    if channels is None:
        return None
    inputs = [x, Prepared(packed, origin_of(weights)), Prepared(channels, origin_of(bias))]
    return Binding(f"dsp/{kernel}_s8", inputs, binding.params, scratch_bytes)
