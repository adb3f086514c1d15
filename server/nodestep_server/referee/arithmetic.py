"""Sums and functions that the formats share, with the errors of sound ways to compute them."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee.formulas import EPSILON, TIE, Number, Result

_LARGEST = float(np.finfo(np.float32).max)
_MOST_DRIFT = 2.0**-9
FUNCTION_SHARE = 1e-4
"""What a polynomial or a table may miss a function by, as a share of the result."""
FUNCTION_NEAR_ONE = 4 * EPSILON
"""What is lost where a small result is the difference of two numbers near 1, as in a tail."""


def sum_error(value: Array, magnitude: Array, terms: Number) -> Array:
    """Of a float32 sum in any order. `magnitude` is the sum of the terms' sizes.

    Roundings mostly cancel, and grow with the root of their number. In a long sum of like terms
    they all go one way. A sum that may overflow on the way is undefined.
    """
    drift = np.minimum(EPSILON / 4 * terms, _MOST_DRIFT) * np.abs(value)
    error = EPSILON * (2 + np.sqrt(np.minimum(terms, 1024))) * magnitude + drift
    return np.where(magnitude <= _LARGEST, error, np.nan)


def total(terms: Array, axes: tuple[int, ...], divisor: Number = 1) -> Result:
    """The reduced axes are kept, with a size of 1."""
    value = terms.sum(axes, keepdims=True)
    if terms.dtype.kind != "f":
        return Result(value)
    count = terms.size / max(value.size, 1)
    error = sum_error(value, np.abs(terms).sum(axes, keepdims=True), count)
    return Result(value / divisor, error / divisor)


def mean(terms: Array, axes: tuple[int, ...]) -> Result:
    return total(terms, axes, math.prod(terms.shape[axis] for axis in axes))


def product(factors: Array, axes: tuple[int, ...]) -> Result:
    value = factors.prod(axes)
    if factors.dtype.kind != "f":
        return Result(value)
    # A product is undefined if it may leave float32's range on the way.
    exponents = np.where(factors == 0, 0, np.log2(np.abs(factors)))
    reach = np.maximum(np.maximum(exponents, 0).sum(axes), np.maximum(-exponents, 0).sum(axes))
    error = EPSILON * factors.size / max(value.size, 1) * np.abs(value)
    return Result(value, np.where(reach < 126, error, np.nan))


def running_total(terms: Array, axis: int, exclusive: bool, reverse: bool) -> Result:
    def accumulate(values: Array) -> Array:
        values = np.moveaxis(values, axis, 0)[:: -1 if reverse else 1]
        if exclusive:
            values = np.concatenate([np.zeros_like(values[:1]), values[:-1]])
        return np.moveaxis(np.cumsum(values, 0)[:: -1 if reverse else 1], 0, axis)

    value = accumulate(terms)
    if terms.dtype.kind != "f":
        return Result(value)
    return Result(value, sum_error(value, accumulate(np.abs(terms)), terms.shape[axis]))


def products(
    linear: Callable[[Array, Array], Array], x: Array, weights: Array, bias: Number, terms: int
) -> Result:
    """`linear` sums `terms` products of its two operands for each result."""
    value = linear(x, weights) + bias
    magnitude = linear(np.abs(x), np.abs(weights)) + np.abs(bias)
    return Result(value, sum_error(value, magnitude, terms))


def tie_distance(multiplier: Number) -> Array:
    """Rounding before a right shift, as well as in it, moves a result by half of a finer step."""
    _, shift = np.frexp(multiplier)
    return np.where(shift < 0, 2.0 ** (shift - 1), 0) + TIE


def error_of(result: Result) -> Number:
    return 0.0 if result.error is None else result.error


def added(a: Result, b: Result) -> Result:
    rounding = EPSILON * (np.abs(a.value) + np.abs(b.value))
    return Result(a.value + b.value, error_of(a) + error_of(b) + rounding)


def multiplied(a: Result, b: Result) -> Result:
    value = a.value * b.value
    inherited = error_of(a) * np.abs(b.value) + (np.abs(a.value) + error_of(a)) * error_of(b)
    return Result(value, inherited + EPSILON * np.abs(value))


def through(function: Callable[[Array], Array], x: Array, error: Number) -> tuple[Array, Array]:
    """The value of a monotonic function, and how far an error in its argument moves it."""
    value = function(x)
    above, below = function(x + error), function(x - error)
    return value, np.maximum(np.abs(above - value), np.abs(below - value))


def approximated(value: Array, near_one: Number = 0) -> Result:
    """`near_one` is the size of what multiplies a term that is only known to FUNCTION_NEAR_ONE."""
    return Result(value, FUNCTION_SHARE * np.abs(value) + FUNCTION_NEAR_ONE * near_one)


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def erf(x: Array) -> Array:
    return np.asarray(np.vectorize(math.erf, otypes=[np.float64])(x))


def gelu(x: Array, by_tanh: bool) -> Result:
    gate = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)) if by_tanh else erf(x / 2**0.5)
    return approximated(x * (1 + gate) / 2, np.abs(x))


def elu(x: Array, alpha: float) -> Result:
    return approximated(np.where(x < 0, alpha * np.expm1(x), x), (x < 0) * abs(alpha))


def hard_swish(x: Array) -> Result:
    return Result(x * np.clip(x / 6 + 0.5, 0, 1), FUNCTION_NEAR_ONE * np.minimum(np.abs(x), 3))


def leaky(x: Array, slopes: Number) -> Result:
    return Result(np.where(x < 0, x * slopes, x), 0.0)


def softmax(x: Array, axes: tuple[int, ...], logarithm: bool) -> Result:
    """A masked element is -inf, and gives 0. A row that is all masked is undefined."""
    shifted = x - x.max(axes, keepdims=True)
    sums = total(np.exp(shifted), axes)
    share = FUNCTION_SHARE + error_of(sums) / sums.value
    if logarithm:
        value = shifted - np.log(sums.value)
        return Result(value, share + np.zeros(x.shape))
    value = np.exp(shifted) / sums.value
    # Fast exponentials stop falling near the smallest normal float.
    return Result(value, share * value + 1e-36)


def first_extreme(x: Array, axis: int, largest: bool, last: bool = False) -> Result:
    """Kernels order a NaN as they like, so a row with one is undefined."""
    rows = np.flip(x, axis) if last else x
    places = rows.argmax(axis) if largest else rows.argmin(axis)
    places = x.shape[axis] - 1 - places if last else places
    return Result(np.where(np.isnan(x).any(axis), np.nan, places))


def quotient(a: Array, b: Array) -> Array:
    """Integers are divided as in C, towards zero."""
    if a.dtype.kind == "f":
        return np.asarray(a / b)
    return np.asarray((a - np.fmod(a, b)) // b)


def cast(x: Array, dtype: np.dtype[np.generic]) -> Result:
    """A float that does not fit an integer type is undefined."""
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return Result(x.astype(dtype))
    whole, limits = np.trunc(x.astype(np.float64)), np.iinfo(dtype.name)
    return Result(np.where((limits.min <= whole) & (whole < limits.max + 1), whole, np.nan))


FUNCTIONS: dict[str, Callable[[Array], Result]] = {
    "abs": lambda x: Result(np.abs(x), 0.0),
    "ceil": lambda x: Result(np.ceil(x)),
    "cos": lambda x: approximated(np.cos(x), 1 + np.minimum(np.abs(x), 100)),
    "erf": lambda x: approximated(erf(x), 1),
    "exp": lambda x: approximated(np.exp(x)),
    "floor": lambda x: Result(np.floor(x)),
    "hardswish": hard_swish,
    "log": lambda x: approximated(np.log(x), 1),
    "mish": lambda x: approximated(x * np.tanh(np.logaddexp(0, x)), np.abs(x)),
    "neg": lambda x: Result(-x, 0.0),
    "reciprocal": lambda x: Result(1 / x, 0.0),
    "round": lambda x: Result(np.rint(x)),
    "rsqrt": lambda x: approximated(1 / np.sqrt(x)),
    "sigmoid": lambda x: approximated(sigmoid(x), 1),
    "sign": lambda x: Result(np.sign(x)),
    "sin": lambda x: approximated(np.sin(x), 1 + np.minimum(np.abs(x), 100)),
    "softplus": lambda x: approximated(np.logaddexp(0, x), 1),
    "softsign": lambda x: Result(x / (1 + np.abs(x)), 0.0),
    "sqrt": lambda x: Result(np.sqrt(x), 0.0),
    "square": lambda x: Result(x * x, 0.0),
    "tanh": lambda x: approximated(np.tanh(x), 1),
}
"""Of one real number, by the operator's family."""
