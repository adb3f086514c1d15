"""Convolutions, pools and matrix products. ONNX has an image's channels first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee.arithmetic import products, total
from nodestep_server.referee.formulas import Call, Result, formula
from nodestep_server.referee.windows import (
    Axis,
    convolve,
    convolve_transposed,
    window_axes,
    windows,
)


def _channels_last(values: Array) -> Array:
    return np.moveaxis(values, 1, -1)


def _channels_first(call: Call, result: Result) -> Result:
    batches, channels, *sizes = call.output.shape

    def moved(values: Array | float) -> Array:
        return np.moveaxis(np.reshape(values, (batches, *sizes, channels)), -1, 1)

    return Result(moved(result.value), None if result.error is None else moved(result.error))


def _axes(call: Call, sizes: Sequence[int], places: Sequence[int]) -> list[Axis]:
    """With the padding that `pads` gives."""
    ones, attrs = [1] * len(sizes), call.attrs
    pads = attrs.get("pads", [0] * len(sizes))
    return list(
        map(Axis, sizes, attrs.get("strides", ones), attrs.get("dilations", ones), pads, places)
    )


def padded_axes(call: Call, sizes: Sequence[int]) -> list[Axis]:
    axes, mode = _axes(call, sizes, call.output.shape[2:]), call.attrs.get("auto_pad", "")
    if not mode.startswith("SAME"):
        return axes
    pairs = zip(axes, call.raw(0).shape[2:], strict=True)
    return [axis.centred(length, odd_first=mode == "SAME_LOWER") for axis, length in pairs]


@formula("onnx", "Conv")
def conv(call: Call) -> Result:
    x, weights = _channels_last(call.wide(0)), _channels_last(call.wide(1))
    linear = partial(convolve, padded_axes(call, weights.shape[1:-1]))
    bias = call.wide(2) if call.has(2) else 0.0
    return _channels_first(call, products(linear, x, weights, bias, weights[0].size))


@formula("onnx", "ConvTranspose")
def conv_transpose(call: Call) -> Result:
    x, given, lengths = _channels_last(call.wide(0)), call.wide(1), call.output.shape[2:]
    grouped = given.reshape(call.attrs["group"], -1, *given.shape[1:])
    weights = np.moveaxis(grouped, 1, -1).reshape(-1, *given.shape[2:], grouped.shape[1])
    axes, mode = _axes(call, given.shape[2:], x.shape[1:-1]), call.attrs["auto_pad"]
    if mode.startswith("SAME") or "output_shape" in call.attrs:
        extra = call.attrs.get("output_padding", [0] * len(axes))
        triples = zip(axes, lengths, extra, strict=True)
        axes = [axis.centred(length - more, mode != "SAME_UPPER") for axis, length, more in triples]
    linear, bias = partial(convolve_transposed, axes, lengths), call.wide(2) if call.has(2) else 0.0
    return _channels_first(call, products(linear, x, weights, bias, weights[0].size))


@formula("onnx", "AveragePool GlobalAveragePool GlobalMaxPool MaxPool")
def pool(call: Call) -> Result:
    if len(call.node.outputs) > 1:
        raise NotImplementedError("indices")
    x = _channels_last(call.wide(0))
    axes = padded_axes(call, call.attrs.get("kernel_shape", x.shape[1:-1]))
    if "Max" in call.node.op:
        least = -math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        return _channels_first(call, Result(windows(x, axes, least).max(window_axes(axes))))
    counted, count_axes = np.ones_like(x[..., :1]), axes
    if call.attrs.get("count_include_pad"):
        # What a last window reads beyond the padding is never counted.
        after = call.attrs.get("pads", [0] * 2 * len(axes))[len(axes) :]
        if call.attrs["auto_pad"].startswith("SAME"):
            after = [axis.extent for axis in axes]
        margins = [(axis.before, end) for axis, end in zip(axes, after, strict=True)]
        counted = np.pad(counted, [(0, 0), *margins, (0, 0)], constant_values=1)
        count_axes = [axis._replace(before=0) for axis in axes]
    counts = windows(counted, count_axes).sum(window_axes(axes), keepdims=True)
    return _channels_first(call, total(windows(x, axes), window_axes(axes), counts))


@formula("onnx", "MatMul Gemm")
def matrix_product(call: Call) -> Result:
    a = call.wide(0).T if call.attrs.get("transA") else call.wide(0)
    b = call.wide(1).T if call.attrs.get("transB") else call.wide(1)
    if a.dtype.kind != "f":
        raise NotImplementedError("products of integers")
    beta = call.attrs.get("beta", 0)
    bias = beta * call.wide(2) if beta and call.has(2) else 0.0
    return products(np.matmul, call.attrs.get("alpha", 1) * a, b, bias, a.shape[-1])
