"""The allowances that a user can state, and how far two tensors lie apart."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nodestep_proto.errors import UsageError

Array = NDArray[Any]

FLOAT_TOLERANCE = 1e-4
"""Of a tensor's peak, for a model's final outputs."""
_FLOAT16_TOLERANCE = 4e-3


class Tensor(Protocol):
    """What the client's and the server's tensors have in common."""

    @property
    def dtype(self) -> np.dtype[Any]: ...


def differing(found: Array, expected: Array) -> Array:
    """A NaN equals a NaN, and the two zeros are equal."""
    unequal = found != expected
    if found.dtype.kind == "f":
        unequal = unequal & ~(np.isnan(found) & np.isnan(expected))
    return np.asarray(unequal)


def distance(found: Array, expected: Array) -> Array:
    """As float64. Integers are subtracted first, so that no 64-bit difference is lost."""
    with np.errstate(all="ignore"):
        if found.dtype.kind in "iu":
            low, high = np.minimum(found, expected), np.maximum(found, expected)
            return np.asarray(high.astype(np.uint64) - low.astype(np.uint64), np.float64)
        return np.asarray(np.abs(found.astype(np.float64) - expected))


def beyond(limit: Array | float, found: Array, expected: Array) -> Array:
    return np.asarray(differing(found, expected) & ~(distance(found, expected) <= limit))


def peak(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


@dataclass(frozen=True)
class Rules:
    exact: bool = False
    tolerance: float | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        if self.exact and (self.tolerance, self.steps) != (None, None):
            raise UsageError("exact allows no difference, so it excludes tolerance and steps")
        if self.tolerance is not None and not 0 <= self.tolerance < math.inf:
            raise UsageError(f"the tolerance is a share of a peak, from 0, not {self.tolerance}")
        if self.steps is not None and not self.steps >= 0:
            raise UsageError(f"steps is a whole number from 0, not {self.steps}")

    def float_tolerance(self, tensor: Tensor) -> float:
        if self.tolerance is not None:
            return self.tolerance
        return _FLOAT16_TOLERANCE if tensor.dtype.itemsize == 2 else FLOAT_TOLERANCE

    def float_limit(self, tensor: Tensor, expected: Array) -> float:
        if self.exact:
            return 0.0
        # Some CPUs flush what is smaller than this to zero.
        return max(
            self.float_tolerance(tensor) * peak(expected), float(np.finfo(tensor.dtype).tiny)
        )

    def beyond_tolerance(self, tensor: Tensor, found: Array, expected: Array) -> Array:
        return beyond(self.float_limit(tensor, expected), found, expected)
