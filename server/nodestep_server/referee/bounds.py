"""From a formula's result to the values that a sound kernel may store."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nodestep_server.model.graph import Array, Tensor
from nodestep_server.referee.formulas import TIE, Result, encoding

FLOAT_SHARE = 1e-5
"""What any float that is computed may be off by, as a share of its own size."""
_HALF_FLOAT_SHARE = 4e-3


@dataclass(frozen=True)
class Bounds:
    """In stored units, and in the tensor's shape."""

    right: Array
    """The value nearest to the true one, in the tensor's type."""
    low: Array
    high: Array
    """With `low`, the ends of what is sound. Both are NaN where the result is undefined."""
    alternatives: Sequence[Array] = ()

    def exclude(self, found: Array) -> Array:
        """Where `found` is wrong."""
        if found.dtype.kind == "f":
            found = _finite(found)
        wrong = ~((self.low <= found) & (found <= self.high)) & ~np.isnan(self.low)
        for each in self.alternatives:
            wrong &= found != each
        return np.asarray(wrong)


def float_share(tensor: Tensor) -> float:
    return _HALF_FLOAT_SHARE if tensor.dtype.itemsize == 2 else FLOAT_SHARE


@np.errstate(all="ignore")
def bounds_of(tensor: Tensor, result: Result) -> Bounds:
    """Real numbers are quantized if the tensor is. Integers are taken as already stored."""
    value = np.asarray(result.value).reshape(tensor.shape)
    error = np.reshape(result.error, tensor.shape) if np.ndim(result.error) else result.error  # type: ignore[arg-type]
    if tensor.dtype.kind == "f":
        bounds = _of_floats(
            tensor, value.astype(np.float64, copy=False), replace(result, error=error)
        )
    elif value.dtype.kind == "f":
        bounds = _of_steps(tensor, value, replace(result, error=error))
    else:
        right = value.astype(tensor.dtype)
        bounds = Bounds(right, right, right)
    alternatives = [bounds_of(tensor, Result(each)).right for each in result.alternatives]
    return replace(bounds, alternatives=alternatives)


def _of_floats(tensor: Tensor, value: Array, result: Result) -> Bounds:
    limits = np.finfo(tensor.dtype)
    right = np.asarray(np.clip(value, *result.clamp), tensor.dtype)
    if result.error is None:
        return Bounds(right, _finite(right), _finite(right))
    # Some CPUs flush what is smaller than `tiny` to zero.
    error = result.error + float_share(tensor) * np.abs(value) + float(limits.tiny)
    error = np.where(np.isinf(value) & ~np.isnan(result.error), 0, error)
    least, most = max(result.clamp[0], float(limits.min)), min(result.clamp[1], float(limits.max))
    return Bounds(right, np.clip(value - error, least, most), np.clip(value + error, least, most))


def _finite(values: Array) -> Array:
    """TFLite's kernels turn an infinity into the largest float, so the two count as one."""
    limits = np.finfo(values.dtype)
    return np.asarray(np.clip(values, limits.min, limits.max))


def _of_steps(tensor: Tensor, value: Array, result: Result) -> Bounds:
    scales, zero_points = encoding(tensor)
    steps = value / scales
    slack = TIE if result.error is None else result.error / scales + result.steps
    slack = np.where(np.isinf(steps) & ~np.isnan(slack), 0, slack)  # An infinity saturates.
    limits = np.iinfo(tensor.dtype)
    least, most = (_round(np.asarray(end / scales, np.float32)) for end in result.clamp)

    def stored(whole: Array) -> Array:
        return np.asarray(
            np.clip(np.clip(whole, least, most) + zero_points, limits.min, limits.max)
        )

    return Bounds(
        np.asarray(np.nan_to_num(stored(_round(steps))), tensor.dtype),
        stored(np.ceil(steps - slack - 0.5)),
        stored(np.floor(steps + slack + 0.5)),
    )


def _round(steps: Array) -> Array:
    """Ties go away from zero."""
    return np.asarray(np.trunc(steps + np.copysign(0.5, steps)), np.float64)
