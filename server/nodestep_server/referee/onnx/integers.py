"""The operators of dynamic and QOperator quantization that sum integers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee.arithmetic import tie_distance
from nodestep_server.referee.formulas import TIE, Call, Result, dequantize, formula
from nodestep_server.referee.onnx.weighted import conv

_GEMM = "com.microsoft.QGemm"


def dynamic_scale(x: Array) -> float:
    """Of the uint8 encoding that spans these values and 0."""
    return float(x.max(initial=0) - x.min(initial=0)) / 255 or 1.0


@formula("onnx", "DynamicQuantizeLinear")
def dynamic_quantize(call: Call) -> list[Result]:
    x = call.wide(0)
    if not np.isfinite(x).all():
        return [Result(np.full(each.shape, np.nan)) for each in call.node.outputs]
    scale = dynamic_scale(x)
    exact = -x.min(initial=0) / scale
    zero_point = np.rint(exact)
    # At a tie, the values must go with the zero point that the side has chosen.
    if call.observed and abs(call.observed[2].item() - exact) <= 0.5 + TIE:
        zero_point = call.observed[2].item()
    # Any scale suits a tensor of zeros, and onnx's own evaluator takes another.
    others = [] if x.any() else [np.array(1 / 255)]
    return [
        Result(x / scale + zero_point, 0.0, TIE),
        Result(np.array(scale), 0.0, alternatives=others),
        Result(np.array(exact), 0.0, TIE),
    ]


def _setting(call: Call, index: int, trailing_axes: int = 0) -> Array:
    """A scale, a zero point or a bias. A vector lies along the axis before the trailing ones."""
    values = call.raw(index).astype(np.float64) if call.has(index) else np.zeros(())
    if values.size == 1:
        return values.reshape(())
    return values.reshape(-1, *[1] * trailing_axes) if values.ndim == 1 else values


def _sums(call: Call, x_zero: int, weights: int, weights_zero: int) -> Array:
    """The arguments are positions among the inputs. Float64 holds such sums exactly."""
    x, factors = call.raw(0), call.raw(weights)
    if "Conv" in call.node.op:
        factors = factors - _setting(call, weights_zero, factors.ndim - 1)
        sums = conv(replace(call, stored=[x - _setting(call, x_zero), factors]))
        assert isinstance(sums, Result)
        return sums.value
    x = x.T if call.attrs.get("transA") else x
    factors = factors.T if call.attrs.get("transB") else factors
    return np.asarray((x - _setting(call, x_zero, 1)) @ (factors - _setting(call, weights_zero)))


@formula("onnx", "ConvInteger MatMulInteger")
def plain_product(call: Call) -> Result:
    return Result(_sums(call, 2, 1, 3).astype(np.int64))


@formula("onnx", f"QLinearConv QLinearMatMul {_GEMM}")
def scaled_product(call: Call) -> Result:
    bias, scale, zero_point = (6, 7, 8) if call.node.op == _GEMM else (8, 6, 7)
    spatial_axes = len(call.output.shape) - 2 if call.node.op == "QLinearConv" else 0
    sums = _sums(call, 2, 3, 5) + _setting(call, bias, spatial_axes)
    unit = call.attrs.get("alpha", 1) * _setting(call, 1, 1) * _setting(call, 4, spatial_axes)
    if call.output.dtype.kind == "f":
        return Result(sums * unit, 0.0)
    multiplier = unit / _setting(call, scale)
    stored = sums * multiplier + _setting(call, zero_point)
    return Result(dequantize(call.output, stored), 0.0, tie_distance(multiplier))
