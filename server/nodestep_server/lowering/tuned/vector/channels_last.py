"""Packs channels-last convolutions and dense layers as runtime_c/kernels/params/vector.h says."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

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
    window_of,
)
from nodestep_server.lowering.tuning import Machine
from nodestep_server.lowering.window import WindowAxis, window_fields
from nodestep_server.model.graph import Array, Node, Tensor

_ONE_TAP = WindowAxis(size=1, stride=1)
_UNBOUNDED = {"min": -math.inf, "max": math.inf}
# A window far wider than its input would be mostly padding, which the reference skips.
_MOST_PADDED_PER_INPUT, _ALWAYS_PADDED = 8, 1 << 16


@dataclass(frozen=True)
class _Layer:
    name: str
    x: Tensor
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    filters: Array
    """[outputs, height, width, a group's inputs]"""
    weights: Tensor | None
    bias: Tensor | Prepared | None
    multipliers: Array | None
    fields: Mapping[str, Any]
    """Those of the reference convolution."""

    @property
    def axes(self) -> tuple[WindowAxis, WindowAxis]:
        return window_of(self.fields)

    @property
    def is_float(self) -> bool:
        return self.multipliers is None

    @property
    def is_depthwise(self) -> bool:
        one_to_one = self.filters.shape[3] == 1 and self.input_shape[3] == len(self.filters)
        return one_to_one and self.name != "transpose_conv"

    @property
    def groups(self) -> int:
        """As the kernel counts them."""
        return 1 if self.is_depthwise else int(self.input_shape[3] // self.filters.shape[3])


def tune_conv(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    layer = _conv_layer("conv", node, binding)
    return None if layer is None else _bind(unit, layer)


def tune_transpose_conv(
    unit: VectorUnit, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    """As an ordinary convolution for each of the first stride by stride outputs."""
    whole = _conv_layer("transpose_conv", node, binding)
    if whole is None:
        return None
    batches, *sizes, channels = whole.output_shape
    rows, columns = (_phases(*each) for each in zip(whole.axes, sizes, strict=True))
    parts = []
    for row, column in itertools.product(rows, columns):
        phase = replace(
            whole,
            output_shape=(batches, row.outputs, column.outputs, channels),
            filters=whole.filters[:, row.taps][:, :, column.taps],
            fields={**whole.fields, "window": window_fields(row.window, column.window)},
        )
        if (part := _bind(unit, phase)) is None:
            return None
        parts.append(part)
    if not parts:
        return None
    shapes = {"window": whole.fields["window"], "output_shape": whole.output_shape}
    return replace(
        parts[0],
        inputs=[whole.x, *(_joined([part.inputs[i] for part in parts]) for i in (1, 2))],
        params=Params("ns_vector_conv_params", {**fields_of(parts[0]), **shapes}),
        scratch_bytes=max(part.scratch_bytes for part in parts),
    )


def _conv_layer(name: str, node: Node, binding: Binding) -> _Layer | None:
    filters = known_value(binding.inputs[1])
    if filters is None:
        return None
    if "depthwise" in str(binding.kernel):
        filters = filters.transpose(3, 1, 2, 0)
    x, output = tensor_at(binding, 0), node.outputs[0]
    multipliers = known_value(binding.inputs[3]) if len(binding.inputs) > 3 else None
    operands = origin_of(binding.inputs[1]), binding.inputs[2], multipliers
    return _Layer(name, x, x.shape, output.shape, filters, *operands, fields_of(binding))


class _Phase(NamedTuple):
    window: WindowAxis
    taps: list[int]
    outputs: int


def _phases(axis: WindowAxis, outputs: int) -> list[_Phase]:
    """Mirrors transpose_conv.h. There are none if it cannot take the window."""
    if axis.stride > min(axis.size, outputs, lib.NS_VECTOR_MOST_TRANSPOSED_STRIDE):
        return []
    phases = []
    for first in range(axis.stride):
        skipped, tap = divmod(first + axis.padding, axis.stride)
        taps = list(range(tap, axis.size, axis.stride))[::-1]
        if skipped >= len(taps):
            return []
        window = WindowAxis(len(taps), stride=1, padding=len(taps) - 1 - skipped)
        phases.append(_Phase(window, taps, len(range(first, outputs, axis.stride))))
    return phases


def _joined(operands: Sequence[Tensor | Prepared | None]) -> Prepared:
    parts = [each for each in operands if isinstance(each, Prepared)]
    return replace(parts[0], data=np.concatenate([each.data.ravel() for each in parts]))


def tune_dense(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    multipliers = known_value(binding.inputs[3]) if len(binding.inputs) > 3 else None
    matrix = known_value(binding.inputs[1])
    return _bind_dense(unit, binding, matrix, binding.inputs[2], multipliers, fields_of(binding))


def tune_gemm(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    """The usual one, which is a dense layer."""
    fields, matrix, addend = fields_of(binding), known_value(binding.inputs[1]), binding.inputs[2]
    if matrix is None or fields.get("transpose_a") or fields["alpha"] != 1:
        return None
    if addend is not None:
        value, columns = known_value(addend), node.outputs[0].shape[1]
        if value is None or fields["beta"] != 1 or value.shape not in ((columns,), (1, columns)):
            return None
    matrix = matrix if fields.get("transpose_b") else matrix.T
    return _bind_dense(unit, binding, matrix, addend, None, {"range": _UNBOUNDED})


def tune_constant_matmul(
    unit: VectorUnit, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    """A product with one constant matrix on the right is a dense layer."""
    fields, matrix = fields_of(binding), known_value(binding.inputs[1])
    shape = fields.get("shape", fields)
    depth, columns = shape["depth"], shape["columns"]
    if matrix is None or matrix.size != depth * columns or shape["transpose_a"]:
        return None
    transposed = shape["transpose_b"]
    matrix = matrix.reshape(columns, depth) if transposed else matrix.reshape(depth, columns).T
    if matrix.dtype == np.float32:
        return _bind_dense(unit, binding, matrix, None, None, {"range": _UNBOUNDED})
    if matrix.dtype != np.int8 or fields["b_zero_point"]:
        return None
    multipliers = np.array([[fields["multiplier"]["mantissa"], fields["multiplier"]["shift"]]])
    encodings = {"input_zero_point": fields["a_zero_point"], "output": fields["output"]}
    return _bind_dense(unit, binding, matrix, None, multipliers, encodings)


def _bind_dense(
    unit: VectorUnit,
    binding: Binding,
    matrix: Array | None,
    bias: Tensor | Prepared | None,
    multipliers: Array | None,
    fields: Mapping[str, Any],
) -> Binding | None:
    """`matrix` is [units, depth]."""
    x = binding.inputs[0]
    if matrix is None or not isinstance(x, Tensor) or not x.size:
        return None
    units, depth = matrix.shape
    rows = 1, 1, x.size // depth
    operands = matrix[:, None, None], origin_of(binding.inputs[1]), bias, multipliers
    fields = {**fields, "window": window_fields(_ONE_TAP, _ONE_TAP)}
    return _bind(unit, _Layer("dense", x, (*rows, depth), (*rows, units), *operands, fields))


def _bind(unit: VectorUnit, layer: _Layer) -> Binding | None:
    bias = np.zeros(len(layer.filters)) if layer.bias is None else known_value(layer.bias)
    padded_bytes = _padded_bytes(unit, layer)
    if bias is None or padded_bytes is None:
        return None
    weights = _packed_weights(unit, layer)
    segments = weights.shape[2]
    if weights.nbytes > MOST_BYTES:
        return None
    fields = {
        **layer.fields,
        "input_shape": layer.input_shape,
        "output_shape": layer.output_shape,
        "groups": layer.groups,
    }
    if layer.is_float:
        table = bias.astype(np.float32).reshape(-1, 1)
    else:
        # The unit multiplies unsigned bytes, or else signed halves with room for the zero point.
        zero_point = fields.pop("input_zero_point")
        offset = 128 if unit.operand_bytes == 1 else -zero_point
        fields |= {"input_offset": offset, "padding_byte": zero_point + offset}
        table = _quantized_channels(layer, bias.ravel(), zero_point + offset)
    channels = _across_lanes(unit, table, layer.groups).swapaxes(2, 3)
    name = "depthwise" if layer.is_depthwise else layer.name
    return Binding(
        f"{unit.isa}/{name}_{'f32' if layer.is_float else 's8'}",
        [
            layer.x,
            Prepared(weights, layer.weights, CACHE_LINE),
            Prepared(np.ascontiguousarray(channels), origin_of(layer.bias), CACHE_LINE),
        ],
        Params("ns_vector_conv_params", fields),
        scratch_bytes=(math.ceil(segments / unit.lanes) + 1) * unit.vector_bytes + padded_bytes,
        alignment=CACHE_LINE,
    )


def _padded_bytes(unit: VectorUnit, layer: _Layer) -> int | None:
    """The scratch that the padded input takes, or None if that is out of proportion."""
    batches, *sizes, channels = layer.input_shape
    reaches = [
        (outputs - 1) * axis.stride + axis.extent
        for axis, outputs in zip(layer.axes, layer.output_shape[1:3], strict=True)
    ]
    inside = all(
        axis.padding == 0 and reach <= size
        for axis, reach, size in zip(layer.axes, reaches, sizes, strict=True)
    )
    columns = layer.axes[1]
    in_strips = columns.size in (3, 5) and columns.stride <= 2 and columns.dilation == 1
    if layer.is_float and (in_strips if layer.is_depthwise else inside):
        return 0
    values = batches * math.prod(reaches) * channels
    size = values * (4 if layer.is_float else unit.operand_bytes)
    too_many = values > _MOST_PADDED_PER_INPUT * layer.x.size + _ALWAYS_PADDED
    return None if too_many or size > MOST_BYTES else size


def _across_lanes(unit: VectorUnit, per_output: Array, groups: int) -> Array:
    """From [outputs, ...] to [groups, vectors, lanes, ...], with zeros in the spare lanes."""
    rest = per_output.shape[1:]
    grouped = _padded(per_output.reshape(groups, -1, *rest), 1, unit.lanes)
    return grouped.reshape(groups, -1, unit.lanes, *rest)


def _padded(values: Array, axis: int, multiple: int) -> Array:
    shape = list(values.shape)
    shape[axis] = -shape[axis] % multiple
    return np.concatenate([values, np.zeros(shape, values.dtype)], axis) if shape[axis] else values


def _packed_weights(unit: VectorUnit, layer: _Layer) -> Array:
    outputs, height, width, _ = layer.filters.shape
    joined = layer.groups == 1 and not layer.is_depthwise and layer.axes[1].dilation == 1
    segments = layer.filters.reshape(outputs, height if joined else height * width, -1)
    if not layer.is_float:
        segments = segments.astype("<i4" if layer.is_depthwise else f"<i{unit.operand_bytes}")
    per_word = 4 // segments.itemsize
    words = _padded(segments, 2, per_word).reshape(*segments.shape[:2], -1, per_word)
    lanes = _across_lanes(unit, words, layer.groups)
    return np.ascontiguousarray(lanes.transpose(0, 1, 3, 4, 2, 5))


def _quantized_channels(layer: _Layer, bias: Array, zero: int) -> Array:
    """[outputs, NS_VECTOR_QUANTIZED_ROWS]. `zero` is the operand that stands for a real 0."""
    assert layer.multipliers is not None
    folded = bias.astype(np.int64) - zero * layer.filters.sum(axis=(1, 2, 3), dtype=np.int64)
    mantissas, shifts = np.broadcast_to(layer.multipliers, (len(bias), 2)).T
    # The sums wrap, so the bias may too.
    rows = [folded, mantissas, np.maximum(shifts, 0), np.maximum(-shifts, 0)]
    return np.stack(rows, axis=1).astype(np.int32)
