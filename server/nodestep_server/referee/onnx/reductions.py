"""Sums, extremes and normalizations."""

from __future__ import annotations

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee import arithmetic
from nodestep_server.referee.arithmetic import error_of
from nodestep_server.referee.formulas import EPSILON, Call, Number, Result, formula


def _axes(call: Call) -> tuple[int, ...]:
    axes = call.integers(1) if call.has(1) else call.attrs.get("axes", [])
    return tuple(
        axes if axes or call.attrs.get("noop_with_empty_axes") else range(call.raw(0).ndim)
    )


@formula("onnx", "ReduceL1 ReduceL2 ReduceMean ReduceProd ReduceSum ReduceSumSquare")
def reduce(call: Call) -> Result:
    x, axes, op = call.wide(0), _axes(call), call.node.op
    if op == "ReduceProd":
        return arithmetic.product(x, axes)
    if x.dtype.kind != "f" and op in ("ReduceL2", "ReduceMean"):
        raise NotImplementedError("a root or a mean of integers")
    if op == "ReduceMean":
        return arithmetic.mean(x, axes)
    sums = arithmetic.total(
        x if op == "ReduceSum" else np.abs(x) if op == "ReduceL1" else x * x, axes
    )
    if op != "ReduceL2":
        return sums
    # Squares below the smallest normal float may be lost.
    root, error = arithmetic.through(np.sqrt, sums.value, error_of(sums))
    return Result(root, error + 1e-18)


@formula("onnx", "ArgMax ArgMin")
def arg_extreme(call: Call) -> Result:
    last = bool(call.attrs.get("select_last_index"))
    return arithmetic.first_extreme(call.raw(0), call.attrs["axis"], call.node.op == "ArgMax", last)


@formula("onnx", "CumSum")
def cumsum(call: Call) -> Result:
    order = call.integers(1)[0], call.attrs["exclusive"], call.attrs["reverse"]
    return arithmetic.running_total(call.wide(0), *order)


@formula("onnx", "Softmax LogSoftmax")
def softmax(call: Call) -> Result:
    x = call.wide(0)
    axis = call.attrs["axis"] % x.ndim
    axes = (axis,) if call.attrs["opset"] >= 13 else tuple(range(axis, x.ndim))
    return arithmetic.softmax(x, axes, call.node.op == "LogSoftmax")


def _per_channel(call: Call, index: int) -> Array:
    return call.wide(index).reshape(-1, *[1] * (call.raw(0).ndim - 2))


@formula("onnx", "BatchNormalization")
def batch_normalization(call: Call) -> Result:
    if call.attrs.get("training_mode") or len(call.node.outputs) > 1:
        raise NotImplementedError("training")
    scale, bias, mean, variance = (_per_channel(call, k) for k in range(1, 5))
    inverse = 1 / np.sqrt(variance + call.attrs["epsilon"])
    return _normalized(call.wide(0), Result(mean), Result(inverse), scale, bias)


@formula("onnx", "InstanceNormalization")
def instance_normalization(call: Call) -> Result:
    x = call.wide(0)
    mean, inverse = _moments(call, x, tuple(range(2, x.ndim)))
    return _normalized(x, mean, inverse, _per_channel(call, 1), _per_channel(call, 2))


@formula("onnx", "LayerNormalization")
def layer_normalization(call: Call) -> list[Result]:
    x = call.wide(0)
    mean, inverse = _moments(call, x, tuple(range(call.attrs["axis"] % x.ndim, x.ndim)))
    y = _normalized(x, mean, inverse, call.wide(1), call.wide(2) if call.has(2) else 0.0)
    return [y, mean, inverse][: len(call.node.outputs)]


def _moments(call: Call, x: Array, axes: tuple[int, ...]) -> tuple[Result, Result]:
    """The mean, and the reciprocal of the standard deviation."""
    mean = arithmetic.mean(x, axes)
    variance = arithmetic.mean((x - mean.value) ** 2, axes)
    # A running mean has its error in every difference, which matters where the values are flat.
    error = error_of(variance) + error_of(mean) * (error_of(mean) + np.sqrt(variance.value))
    epsilon = call.attrs["epsilon"]
    inverse = arithmetic.through(
        lambda v: (np.maximum(v, 0) + epsilon) ** -0.5, variance.value, error
    )
    return mean, Result(*inverse)


def _normalized(x: Array, mean: Result, inverse: Result, scale: Array, bias: Number) -> Result:
    centred = x - mean.value
    # A kernel may also fold the mean into the bias, and then subtracts large products.
    centred_error = error_of(mean) + 2 * EPSILON * (np.abs(x) + np.abs(mean.value))
    error = centred_error * inverse.value + (np.abs(centred) + centred_error) * error_of(inverse)
    return Result(
        centred * inverse.value * scale + bias, error * np.abs(scale) + 2 * EPSILON * np.abs(bias)
    )


@formula("onnx", "LRN")
def local_response_normalization(call: Call) -> Result:
    x, size = call.wide(0), call.attrs["size"]
    margins = [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)]
    squares = np.pad(x * x, margins)
    sums = sum(squares[:, k : k + x.shape[1]] for k in range(size))
    base = call.attrs["bias"] + call.attrs["alpha"] / size * sums
    return arithmetic.approximated(x / base ** call.attrs["beta"])
