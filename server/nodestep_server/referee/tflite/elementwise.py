"""Operators that map each element, or each pair of elements."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.model.traits import traits_of
from nodestep_server.referee import arithmetic
from nodestep_server.referee.formulas import (
    EPSILON,
    TIE,
    Call,
    Result,
    dequantize,
    formula,
    is_quantized,
    scale_of,
)
from nodestep_server.referee.tflite.options import CLAMPS, activated

_OPERATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": arithmetic.quotient,
    "POW": np.power,
    "SQUARED_DIFFERENCE": lambda a, b: (a - b) ** 2,
}
_CHOICES: dict[str, Callable[[Array, Array], Array]] = {
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_OR": np.logical_or,
}
_RELATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "EQUAL": np.equal,
    "NOT_EQUAL": np.not_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
}
_INT16_CURVE_STEPS = 8
"""Sigmoid and tanh interpolate in a table of 256 points, from an input cut to 12 bits."""


@formula("tflite", " ".join(_OPERATIONS))
def binary(call: Call) -> Result:
    a, b, op = call.real(0), call.real(1), call.node.op
    value = _OPERATIONS[op](a, b)
    if value.dtype.kind != "f":
        low, high = activated(call, Result(value)).clamp
        return Result(np.where(value < low, low, np.where(value > high, high, value)).astype(int))
    if not is_quantized(call.output):
        return activated(call, Result(value, 0.0))
    # Each operand is first brought to a common scale, with this many bits below its steps.
    is_wide, coarser = call.output.dtype.itemsize > 1, max(scale_of(call.tensor(k)) for k in (0, 1))
    if op in ("ADD", "SUB"):
        fine = 2 * coarser / 2 ** (15 if is_wide else 20)
        return activated(call, Result(value, 2 * fine + EPSILON * (np.abs(a) + np.abs(b)), TIE))
    if op == "SQUARED_DIFFERENCE":
        slack = 3 * coarser / 2 ** (0 if is_wide else 7)
        return Result(value, slack * (2 * np.abs(a - b) + slack))
    return activated(call, Result(value, 4 * EPSILON * np.abs(value)))


@formula("tflite", " ".join(_CHOICES))
def choice(call: Call) -> Result:
    return Result(_CHOICES[call.node.op](call.real(0), call.real(1)))


@formula("tflite", " ".join(_RELATIONS))
def comparison(call: Call) -> Result:
    a, b, relation = call.real(0), call.real(1), _RELATIONS[call.node.op]
    if not is_quantized(call.tensor(0)):
        return Result(relation(a, b))
    # Kernels compare real values that they have rounded to 256ths, and may find near ones equal.
    near = np.abs(a - b) <= 1.5 / 256
    return Result(relation(a, b), alternatives=[np.where(near, relation(a, a), relation(a, b))])


@formula("tflite", "FLOOR_DIV")
def floor_div(call: Call) -> Result:
    a, b = call.wide(0), call.wide(1)
    if a.dtype.kind != "f":
        return Result(a // b)
    return Result(np.floor(a / b), 0.0, alternatives=[np.floor(call.raw(0) / call.raw(1))])


@formula("tflite", "FLOOR_MOD")
def floor_mod(call: Call) -> Result:
    return Result(np.mod(call.wide(0), call.wide(1)), 0.0)


@formula("tflite", "SELECT_V2 SELECT")
def select(call: Call) -> Result:
    condition, a = call.raw(0), call.real(1)
    if call.node.op == "SELECT":  # Its condition may have one value for each row.
        condition = condition.reshape(condition.shape + (1,) * (a.ndim - condition.ndim))
    return Result(np.where(condition, a, call.real(2)))


@formula("tflite", "LOGICAL_NOT")
def logical_not(call: Call) -> Result:
    return Result(~call.raw(0))


@formula("tflite", "CAST")
def cast(call: Call) -> Result:
    return arithmetic.cast(call.raw(0), call.output.dtype)


@formula("tflite", "QUANTIZE DEQUANTIZE")
def requantize(call: Call) -> Result:
    x = call.wide(0)
    if x.dtype.kind == "f":
        return Result(x, 2 * EPSILON * np.abs(x), TIE)
    value = dequantize(call.tensor(0), x)
    return Result(value, 2 * EPSILON * np.abs(value))


@formula("tflite", "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1")
def relu(call: Call) -> Result:
    x = call.real(0)
    return Result(x, 2 * EPSILON * np.abs(x), clamp=CLAMPS[call.node.op])


@formula("tflite", "LEAKY_RELU PRELU")
def leaky_relu(call: Call) -> Result:
    result = arithmetic.leaky(call.real(0), call.real(1) if call.has(1) else call.attrs["alpha"])
    return replace(result, error=2 * EPSILON * np.abs(result.value))


@formula("tflite", "ELU")
def elu(call: Call) -> Result:
    return arithmetic.elu(call.real(0), 1)


@formula("tflite", "GELU")
def gelu(call: Call) -> Result:
    x, by_tanh = call.real(0), call.attrs["approximate"]
    result = arithmetic.gelu(x, by_tanh)
    if call.output.dtype != np.int16:
        return result
    # The kernel interpolates between points that lie 128 steps apart. The curvature is below 1.
    spacing = 128 * scale_of(call.tensor(0))
    bend = np.where(np.abs(x) < 6 + spacing, min(spacing**2 / 8, spacing / 4), 0)
    # The next point may be saturated, which lowers the chord. The slope is below 1.2.
    rise, limit = 1.2 * spacing, 32767 * scale_of(call.output)
    cut = np.clip(np.abs(result.value) + rise - limit, 0, rise)
    return Result(result.value, bend + cut + np.abs(result.value) * 2.0**-14, 2)


@formula("tflite", "ABS CEIL COS EXP FLOOR HARD_SWISH LOG LOGISTIC NEG ROUND RSQRT SIN SQRT")
@formula("tflite", "SIGN SQUARE TANH")
def function(call: Call) -> Result:
    x, op = call.real(0), call.node.op
    exact = arithmetic.FUNCTIONS[traits_of("tflite", call.node).family]
    result = exact(x)
    if not is_quantized(call.output):
        return result
    if op == "NEG":  # LiteRT negates the stored value, and lets the lowest one wrap.
        return replace(result, alternatives=[-call.raw(0)])
    if call.output.dtype == np.int16 and op in ("EXP", "LOG"):
        return _interpolated(call, lambda each: exact(each).value)
    if op == "HARD_SWISH":  # The gate has 15 bits, and the input 7 more than it had.
        return Result(result.value, scale_of(call.tensor(0)) / 64 + np.abs(x) * 2.0**-13)
    if op == "SQRT":  # LiteRT rounds it down.
        return Result(result.value, 0.0, 0.5 + TIE)
    if op == "RSQRT":
        return Result(result.value, np.nan_to_num(result.value, posinf=0) * 2.0**-12, 0.5)
    if call.output.dtype == np.int16 and op in ("LOGISTIC", "TANH"):
        return replace(result, steps=_INT16_CURVE_STEPS)
    return result


def _interpolated(call: Call, function: Callable[[Array], Array]) -> Result:
    """A rising function, from a table whose points lie 128 steps apart and up to one step early.

    Each point is moved by half the gap between the function and the next chord, and saturates.
    """
    step, limit = scale_of(call.tensor(0)), 32767 * scale_of(call.output)
    x, start = call.real(0), call.raw(0) // 128 * 128.0 * step
    points = [function(start + (64 * k - 1) * step) for k in range(5)]
    gaps = sum(np.abs((points[k] + points[k + 2]) / 2 - points[k + 1]) for k in (0, 2))
    cut = np.maximum(points[2] - limit, 0) + np.maximum(-limit - points[0], 0)
    value = function(x)
    error = gaps + np.minimum(cut, points[2] - points[0]) + value - function(x - step)
    error = np.where(points[0] - gaps > limit, 0, error + np.abs(value) * 2.0**-14)
    return Result(value, np.where(np.isfinite(error), error, np.nan), 2)
