"""The tuners of runtime_c/kernels/tuned/vector/, which every vector unit shares."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from nodestep_server.c_runtime import lib
from nodestep_server.lowering.binding import Binding
from nodestep_server.lowering.tuned.vector import channels_first, channels_last, functions, movement
from nodestep_server.lowering.tuned.vector.unit import (
    CACHE_LINE,
    VectorUnit,
    fields_of,
    same_operands,
    tensor_at,
    window_of,
)
from nodestep_server.lowering.tuning import Machine, tunes
from nodestep_server.model.graph import Node

__all__ = ["VectorUnit", "register"]

_Tuner = Callable[[VectorUnit, Node, Binding, Machine], Binding | None]


def _arithmetic(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    library_calls = (lib.NS_BINARY_FLOOR_DIV, lib.NS_BINARY_FLOOR_MOD, lib.NS_BINARY_POW)
    if fields_of(binding)["operation"] in library_calls:
        return None
    return same_operands(unit, node, binding, machine)


def _quantized_arithmetic(
    unit: VectorUnit, node: Node, binding: Binding, machine: Machine
) -> Binding | None:
    operations = (lib.NS_BINARY_SUB, lib.NS_BINARY_MUL, lib.NS_BINARY_SQUARED_DIFFERENCE)
    if node.outputs[0].dtype.name != "int8" or fields_of(binding)["operation"] not in operations:
        return None
    return replace(binding, kernel=f"{unit.isa}/arithmetic_s8", alignment=CACHE_LINE)


def _pool(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    sizes = tensor_at(binding, 0).shape[1:3], node.outputs[0].shape[1:3]
    return same_operands(unit, node, binding, machine) if _meets_input(binding, *sizes) else None


def _pool_nchw(unit: VectorUnit, node: Node, binding: Binding, machine: Machine) -> Binding | None:
    inputs, outputs = (
        (1, *each.shape[2:])[-2:] for each in (tensor_at(binding, 0), node.outputs[0])
    )
    taps = math.prod(axis.size for axis in window_of(fields_of(binding)))
    # Its lanes are pixels, so a pool down to very few gains nothing.
    if (
        math.prod(outputs) < 4
        or taps > lib.NS_VECTOR_MOST_POOLED
        or not _meets_input(binding, inputs, outputs)
    ):
        return None
    return same_operands(unit, node, binding, machine)


def _meets_input(binding: Binding, inputs: Sequence[int], outputs: Sequence[int]) -> bool:
    """Whether it is certain that no window covers only padding."""
    return all(
        axis.dilation == 1
        and axis.padding < axis.size
        and (count - 1) * axis.stride - axis.padding < size
        for axis, size, count in zip(window_of(fields_of(binding)), inputs, outputs, strict=True)
    )


_TUNERS: list[tuple[str, _Tuner]] = [
    ("conv_s8 conv_f32 depthwise_s8 depthwise_f32", channels_last.tune_conv),
    ("transpose_conv_s8 transpose_conv_f32", channels_last.tune_transpose_conv),
    ("dense_s8 dense_f32", channels_last.tune_dense),
    ("gemm_f32", channels_last.tune_gemm),
    ("matmul_f32 matmul_quantized", channels_last.tune_constant_matmul),
    ("matmul_f32", channels_first.tune_matmul),
    ("matmul_quantized", channels_first.tune_quantized_matmul),
    ("conv_nchw_f32", channels_first.tune_conv),
    ("avg_pool_s8 avg_pool_f32 max_pool_s8 max_pool_f32", _pool),
    ("avg_pool_nchw_f32 max_pool_nchw_f32", _pool_nchw),
    ("add_s8 add_f32 clamp_f32 batch_norm_f32", same_operands),
    ("arithmetic_f32", _arithmetic),
    ("arithmetic_quantized", _quantized_arithmetic),
    ("lookup_8 softmax_f32 layer_norm_f32 instance_norm_f32", same_operands),
    ("unary_f32", functions.tune_unary),
    ("quantize dequantize quantize_linear dequantize_linear", functions.tune_quantization),
    ("reduce_f32 reduce_int sum_quantized", functions.tune_reduction),
    ("arg_extreme", functions.tune_arg_extreme),
    ("arithmetic_int", functions.tune_integer_extreme),
    ("softmax_s8", functions.tune_quantized_softmax),
    ("softmax_axis_f32", functions.tune_softmax_axis),
    ("lstm_f32", functions.tune_lstm),
    ("concat split strided_copy", same_operands),
    ("select", movement.tune_select),
    ("pad", movement.tune_pad),
    ("resize_nearest", movement.tune_resize_nearest),
    ("resize_linear_f32 resize_linear_quantized", movement.tune_resize_linear),
]


def register(unit: VectorUnit) -> None:
    for names, tuner in _TUNERS:
        tunes(unit.isa, *(f"reference/{name}" for name in names.split()))(partial(tuner, unit))
