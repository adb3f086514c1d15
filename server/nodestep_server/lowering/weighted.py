"""Binds convolutions and dense layers, whose operands runtime_c/kernels/params/weighted.h lists."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from nodestep_server.lowering.binding import Prepared, Unsupported
from nodestep_server.lowering.fixed_point import multiplier_table
from nodestep_server.lowering.operands import scale_and_zero_point
from nodestep_server.model.graph import Tensor

# How far a bias's scale may be from the accumulator's, in steps of the output. It is TFLite's.
_BIAS_SCALE_TOLERANCE = 0.02
_BIAS_TYPES = {"float32": "float32", "int8": "int32", "int16": "int32 int64"}


def expect_bias(bias: Tensor | None, types: str, channels: int) -> None:
    if bias is not None and (bias.dtype.name not in types.split() or bias.size != channels):
        expected = " or ".join(f"{name}[{channels}]" for name in types.split())
        raise Unsupported(f"expected a bias of {expected}, found {bias}")


def weighted_inputs(
    x: Tensor, weights: Tensor, bias: Tensor | None, output: Tensor, channel_axis: int
) -> list[Tensor | Prepared | None]:
    """The kernel's inputs. `channel_axis` is the axis of the weights that gives output channels."""
    channels = weights.shape[channel_axis]
    expect_bias(bias, _BIAS_TYPES[x.dtype.name], channels)
    if x.dtype == np.float32:
        return [x, weights, bias]

    sum_scales = scale_and_zero_point(x)[0] * _weight_scales(weights, channel_axis)
    output_scale = scale_and_zero_point(output)[0]
    if bias is not None:
        _check_bias_quantization(bias, sum_scales, output_scale)
    return [x, weights, bias, Prepared(multiplier_table(sum_scales / output_scale))]


def _weight_scales(weights: Tensor, channel_axis: int) -> NDArray[np.float64]:
    quantization = weights.quantization
    if quantization is None:
        raise Unsupported(f"its weights {weights.name!r} have no quantization")
    if quantization.per_channel and quantization.axis != channel_axis:
        raise Unsupported(
            f"its weights are quantized along axis {quantization.axis}; expected {channel_axis}"
        )
    # A pruned channel may have a scale of 0.
    if not np.all(np.isfinite(quantization.scales) & (quantization.scales >= 0)):
        raise Unsupported("its weights have a scale that is negative or not finite")
    return quantization.scales.astype(np.float64)


def _check_bias_quantization(
    bias: Tensor, sum_scales: NDArray[np.float64], output_scale: float
) -> None:
    """The kernel adds the stored bias straight to the accumulator."""
    quantization = bias.quantization
    if quantization is None:
        return
    if quantization.zero_points.any():
        raise Unsupported("its bias has a zero point other than 0")
    if not np.all(np.isfinite(quantization.scales)) or np.any(
        np.abs(quantization.scales - sum_scales) > _BIAS_SCALE_TOLERANCE * output_scale
    ):
        raise Unsupported("its bias's scale is not the input's scale times the weights'")
