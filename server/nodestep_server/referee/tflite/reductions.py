"""Pools, sums, extremes and the operators that normalize a row."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from nodestep_server.referee import arithmetic
from nodestep_server.referee.arithmetic import error_of
from nodestep_server.referee.formulas import (
    TIE,
    Call,
    Result,
    encoding,
    formula,
    is_quantized,
    scale_of,
)
from nodestep_server.referee.tflite.options import activated, window
from nodestep_server.referee.windows import windows

_EXTREMES = {"REDUCE_MAX": np.max, "REDUCE_MIN": np.min, "REDUCE_ALL": np.all, "REDUCE_ANY": np.any}
_WINDOW = (-2, -1)


@formula("tflite", "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D")
def pool(call: Call) -> Result:
    x, sizes = call.real(0), (call.attrs["filter_height"], call.attrs["filter_width"])
    axes = window(call, sizes, x.shape, call.output.shape)
    if call.node.op == "MAX_POOL_2D":
        return activated(call, Result(windows(x, axes, -math.inf).max(_WINDOW)))
    counts = windows(np.ones_like(x[..., :1]), axes).sum(_WINDOW, keepdims=True)
    if call.node.op == "AVERAGE_POOL_2D":
        means = arithmetic.total(windows(x, axes), _WINDOW, counts)
        error = 0.0 if is_quantized(call.output) else means.error
        return activated(call, Result(means.value, error, TIE))
    squares = arithmetic.total(windows(x * x, axes), _WINDOW, counts)
    return activated(call, Result(*arithmetic.through(np.sqrt, squares.value, error_of(squares))))


def _axes(call: Call) -> tuple[int, ...]:
    return tuple({axis % max(call.raw(0).ndim, 1) for axis in call.integers(1)})


@formula("tflite", "MEAN SUM")
def total(call: Call) -> Result:
    reduce = arithmetic.mean if call.node.op == "MEAN" else arithmetic.total
    if call.node.op == "MEAN" and call.real(0).dtype.kind != "f":
        sums = arithmetic.total(call.raw(0).astype(np.int64), _axes(call)).value
        return Result(arithmetic.quotient(sums, np.asarray(call.raw(0).size // sums.size)))
    result = reduce(call.real(0), _axes(call))
    if call.node.op != "MEAN" or not is_quantized(call.output):
        return result
    # LiteRT converts the input's zero point to steps of the output, and drops the fraction.
    scale, zero_point = encoding(call.tensor(0))
    dropped = np.abs(zero_point * scale / scale_of(call.output)) % 1
    return replace(result, steps=result.steps + dropped)


@formula("tflite", "REDUCE_PROD")
def product(call: Call) -> Result:
    if not is_quantized(call.output):
        return arithmetic.product(call.wide(0), _axes(call))
    # LiteRT rounds each partial product, by a multiplier of 16 bits. Each factor brings its share
    # of the output's scale.
    axes, scale = sorted(_axes(call)), scale_of(call.output)
    factors = np.moveaxis(call.real(0), axes, range(len(axes))).reshape(-1, call.output.size)
    share = scale ** (1 / len(factors))
    first, *others = factors / share
    steps, error = first, np.zeros(first.shape)
    for factor in others:
        steps = steps * factor
        error = error * np.abs(factor) + 0.5 * scale_of(call.tensor(0)) / share
    return Result(steps * scale, (error + np.abs(steps) * len(factors) * 2.0**-15) * scale)


@formula("tflite", " ".join(_EXTREMES))
def extreme(call: Call) -> Result:
    return Result(_EXTREMES[call.node.op](call.real(0), _axes(call)))  # type: ignore[operator]


@formula("tflite", "ARG_MAX ARG_MIN")
def arg_extreme(call: Call) -> Result:
    return arithmetic.first_extreme(call.raw(0), _axes(call)[0], call.node.op == "ARG_MAX")


@formula("tflite", "ADD_N CUMSUM")
def running_sum(call: Call) -> Result:
    if call.node.op == "ADD_N":
        result = arithmetic.total(np.stack([*map(call.real, range(len(call.stored)))]), (0,))
    else:
        order = _axes(call)[0], call.attrs["exclusive"], call.attrs["reverse"]
        result = arithmetic.running_total(call.real(0), *order)
    if not is_quantized(call.output):
        return result
    # TFLite Micro starts from minus the input's zero point.
    start = -encoding(call.tensor(0))[1] * scale_of(call.tensor(0))
    return replace(result, value=result.value + start)


@formula("tflite", "RANGE")
def count_up(call: Call) -> Result:
    """A kernel may add the step again and again."""
    terms = np.full(call.output.shape, call.wide(2))
    terms[:1] = call.wide(0)
    return arithmetic.running_total(terms, 0, exclusive=False, reverse=False)


@formula("tflite", "SOFTMAX LOG_SOFTMAX")
def softmax(call: Call) -> Result:
    x, is_log = call.real(0) * call.attrs.get("beta", 1), call.node.op == "LOG_SOFTMAX"
    result = arithmetic.softmax(x, (-1,), is_log)
    if call.raw(0).dtype == np.int16:
        # Each exponential is read from a table that ends at e^-10, and has 15 bits.
        share = 2.0**-11 + x.shape[-1] * 2.0**-14 * result.value.max(-1, keepdims=True)
        return Result(result.value, share * result.value, 4)
    if is_quantized(call.output):
        # Each exponential is cut to 19 bits before it is summed.
        share = 2.0**-12 + x.shape[-1] * 2.0**-19
        return Result(result.value, share if is_log else share * result.value)
    return result


@formula("tflite", "L2_NORMALIZATION")
def l2_normalization(call: Call) -> Result:
    x = call.real(0)
    squares = arithmetic.total(x * x, (-1,))
    value = x / np.maximum(np.sqrt(squares.value), 1e-6)
    share = error_of(squares) / np.maximum(squares.value, 1e-12)
    return Result(value, np.abs(value) * (share + arithmetic.FUNCTION_SHARE))
