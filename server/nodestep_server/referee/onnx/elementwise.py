"""Operators that map each element, or each pair of elements."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.model.traits import traits_of
from nodestep_server.referee import arithmetic
from nodestep_server.referee.formulas import EPSILON, Call, Result, formula
from nodestep_server.referee.formulas import dequantize as dequantize_stored

_OPERATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": arithmetic.quotient,
}


@formula("onnx", " ".join(_OPERATIONS))
def binary(call: Call) -> Result:
    return Result(_OPERATIONS[call.node.op](call.wide(0), call.wide(1)), 0.0)


@formula("onnx", "Sum Mean")
def total(call: Call) -> Result:
    terms = np.stack(np.broadcast_arrays(*map(call.wide, range(len(call.stored)))))
    return (arithmetic.total if call.node.op == "Sum" else arithmetic.mean)(terms, (0,))


@formula("onnx", "Pow")
def power(call: Call) -> Result:
    if call.output.dtype.kind != "f":
        raise NotImplementedError("powers of integers")
    # An array of exponents keeps numpy from taking a root for 0.5, which differs at -inf.
    base, exponent = np.broadcast_arrays(call.wide(0), call.wide(1))
    return arithmetic.approximated(np.power(base, exponent.astype(np.float64)))


@formula("onnx", "Abs Ceil Cos Erf Exp Floor HardSwish Log Mish Neg Reciprocal Round Sigmoid Sin")
@formula("onnx", "Softplus Softsign Sqrt Tanh")
def function(call: Call) -> Result:
    return arithmetic.FUNCTIONS[traits_of("onnx", call.node).family](call.wide(0))


@formula("onnx", "Elu")
def elu(call: Call) -> Result:
    return arithmetic.elu(call.wide(0), call.attrs["alpha"])


@formula("onnx", "Gelu")
def gelu(call: Call) -> Result:
    return arithmetic.gelu(call.wide(0), call.attrs["approximate"] == "tanh")


@formula("onnx", "HardSigmoid")
def hard_sigmoid(call: Call) -> Result:
    beta = call.attrs["beta"]
    return Result(call.attrs["alpha"] * call.wide(0) + beta, 2 * EPSILON * abs(beta), clamp=(0, 1))


@formula("onnx", "LeakyRelu PRelu")
def leaky_relu(call: Call) -> Result:
    return arithmetic.leaky(call.wide(0), call.wide(1) if call.has(1) else call.attrs["alpha"])


@formula("onnx", "Identity")
def identity(call: Call) -> Result:
    return Result(call.raw(0))


@formula("onnx", "Cast CastLike")
def cast(call: Call) -> Result:
    result = arithmetic.cast(call.raw(0), call.output.dtype)
    return Result(_as_stored(call, result.value))


@formula("onnx", "QuantizeLinear")
def quantize(call: Call) -> Result:
    steps = call.wide(0) / _spread(call, 1)
    # A kernel may multiply by the scale's reciprocal, and so miss a tie.
    is_inexact = np.frexp(_spread(call, 1))[0] != 0.5
    slack = 2 * EPSILON * np.abs(np.where(is_inexact & np.isfinite(steps), steps, 0))
    limits = np.iinfo(call.output.dtype)
    least, most = (
        end >> 4 if "four_bit" in call.attrs else end for end in (limits.min, limits.max)
    )
    right, *others = (
        _as_stored(call, np.clip(np.rint(each) + _spread(call, 2), least, most))
        for each in (steps, steps - slack, steps + slack)
    )
    return Result(right, alternatives=others)


@formula("onnx", "DequantizeLinear")
def dequantize(call: Call) -> Result:
    return Result((call.raw(0).astype(np.float64) - _spread(call, 2)) * _spread(call, 1), 0.0)


def _as_stored(call: Call, value: Array) -> Array:
    """Whole numbers in a float array would be quantized again, if the output has a scale."""
    if value.dtype.kind != "f" or call.output.dtype.kind == "f":
        return value
    return dequantize_stored(call.output, value)


def _spread(call: Call, index: int) -> Array:
    """Scales or zero points, shaped to broadcast against the data."""
    if not call.has(index):
        return np.zeros(())
    values, shape = call.raw(index).astype(np.float64), call.output.shape
    if values.size == 1:
        return values.reshape(())
    axis = call.attrs.get("axis", 1) % len(shape)
    if block := call.attrs.get("block_size"):
        return np.asarray(np.take(values, np.arange(shape[axis]) // block, axis))
    return values.reshape(-1, *[1] * (len(shape) - axis - 1))
