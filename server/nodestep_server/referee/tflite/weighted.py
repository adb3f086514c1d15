"""Convolutions and matrix products."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee.arithmetic import error_of, products, tie_distance
from nodestep_server.referee.formulas import (
    Call,
    Number,
    Result,
    encoding,
    formula,
    is_quantized,
    scale_of,
)
from nodestep_server.referee.tflite.options import activated, window
from nodestep_server.referee.windows import convolve, convolve_transposed

_Linear = Callable[[Array, Array], Array]


@formula("tflite", "CONV_2D DEPTHWISE_CONV_2D")
def conv(call: Call) -> Result:
    x, weights = call.real(0), call.real(1)
    if call.node.op == "DEPTHWISE_CONV_2D":
        weights = weights.transpose(3, 1, 2, 0)
    axes = window(call, weights.shape[1:3], x.shape, call.output.shape)
    return _weigh(call, partial(convolve, axes), x, weights, weights[0].size)


@formula("tflite", "CONV_3D")
def conv_3d(call: Call) -> Result:
    x, weights = call.real(0), np.moveaxis(call.real(1), -1, 0)
    axes = window(call, weights.shape[1:4], x.shape, call.output.shape)
    return _weigh(call, partial(convolve, axes), x, weights, weights[0].size)


@formula("tflite", "TRANSPOSE_CONV")
def transpose_conv(call: Call) -> Result:
    x, weights, shape = call.real(2), call.real(1), call.output.shape
    linear = partial(
        convolve_transposed, window(call, weights.shape[1:3], shape, x.shape), shape[1:3]
    )
    return _weigh(call, linear, x, weights, weights[0].size, source=2, bias=3)


@formula("tflite", "FULLY_CONNECTED")
def fully_connected(call: Call) -> Result:
    if call.attrs["weights_format"] != "DEFAULT":
        raise NotImplementedError("shuffled weights")
    weights = call.real(1).T
    return _weigh(call, np.matmul, call.real(0).reshape(-1, len(weights)), weights, len(weights))


@formula("tflite", "BATCH_MATMUL")
def batch_matmul(call: Call) -> Result:
    a = call.real(0).swapaxes(-1, -2) if call.attrs["adj_x"] else call.real(0)
    b = call.real(1).swapaxes(-1, -2) if call.attrs["adj_y"] else call.real(1)
    if call.output.dtype == np.int32:  # The sums are in steps of both factors.
        steps = scale_of(call.tensor(0)) * scale_of(call.tensor(1))
        return Result(np.rint(a @ b / steps).astype(np.int64))
    return _weigh(call, np.matmul, a, b, a.shape[-1])


def real_bias(call: Call, index: int, scales: Number) -> Number:
    """Kernels add an integer bias to the sum as it is, so it has the sum's `scales`."""
    if not call.has(index):
        return 0.0
    bias = call.wide(index).ravel()
    return bias if bias.dtype.kind == "f" else bias * scales


def hybrid_error(call: Call, linear: _Linear, x: Array, weights: Array) -> Number:
    """A runtime may round a float input to 8 bits, to multiply it by int8 weights."""
    if not (call.may_quantize and call.node.is_hybrid):
        return 0.0
    half_step = np.abs(x).max(initial=0) / 254
    return linear(np.full(x.shape, half_step), np.abs(weights))


def _weigh(
    call: Call,
    linear: _Linear,
    x: Array,
    weights: Array,
    terms: int,
    source: int = 0,
    bias: int = 2,
) -> Result:
    if not is_quantized(call.output):
        sums = products(linear, x, weights, real_bias(call, bias, 1), terms)
        error = error_of(sums) + hybrid_error(call, linear, x, weights)
        return activated(call, Result(sums.value, error))
    scales = scale_of(call.tensor(source)) * encoding(call.tensor(1))[0].ravel()
    value = linear(x, weights) + real_bias(call, bias, scales)
    # For sums of 64 bits, the multiplier is cut to 16.
    error = np.abs(value) * 2.0**-15 if call.output.dtype.itemsize > 1 else 0.0
    return activated(call, Result(value, error, tie_distance(scales / scale_of(call.output))))
