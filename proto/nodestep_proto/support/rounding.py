"""Which differences are rounding, when two sides ran a node on the same inputs.

`compare` applies this rule in the client, and `doctor` on the server.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nodestep_proto.errors import UsageError
from nodestep_proto.support.text import counted

Array = NDArray[Any]
Unrounded = Callable[[Array], tuple[Array, Array] | None]
"""From positions in the output to their results before rounding, and how near to a tie those must
lie for sound kernels to round them apart. None if the operator has no formula."""

FLOAT_TOLERANCE = 1e-4
"""Of a tensor's peak. Sound float32 kernels differ by up to about 4e-6."""
_FLOAT16_TOLERANCE = 4e-3
_STEPS, _RECURRENT_STEPS = 1, 3
_NOISE_SHARE = 0.01
"""Of the tolerance. By default that is eight units in the last place of the largest term."""
_FEW_VALUES = 16
"""All of so few may happen to lie near zero."""


class Tensor(Protocol):
    """What the client's and the server's tensors have in common."""

    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def quantization(self) -> Any: ...


Operands = Sequence[tuple[Tensor, Array | None]]
"""A node's inputs, with the values of those that are not weights."""


class Traits(Protocol):
    """See Traits in types.proto."""

    @property
    def moves_values(self) -> bool: ...
    @property
    def sums_values(self) -> bool: ...
    @property
    def weighs_values(self) -> bool: ...
    @property
    def recurrent(self) -> bool: ...
    @property
    def quantizes(self) -> bool: ...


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


def _beyond(limit: float, found: Array, expected: Array) -> Array:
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

    def unexplained(
        self,
        traits: Traits,
        operands: Operands,
        tensor: Tensor,
        found: Array,
        expected: Array,
        unrounded: Unrounded,
    ) -> tuple[Array, str]:
        """Where the values differ by more than rounding, and what was allowed."""
        differs = differing(found, expected)
        if self.exact or not differs.any():
            return differs, "no difference"
        if tensor.dtype.kind == "f":
            allowed = f"{self.float_tolerance(tensor):g} of the tensor's peak"
            limit = self.float_limit(tensor, expected)
            if (noise := self._noise_of_sums(traits, operands, tensor, found.size)) > limit:
                limit, allowed = noise, f"{noise:.2g}, for sums of terms of this size"
            return _beyond(limit, found, expected), allowed

        apart = distance(found, expected)
        steps = self._stated_steps(traits, operands, tensor)
        if steps is None:
            return differs, "no difference"
        # Even a value that is further off is asked about, to learn whether there is a formula.
        positions = (
            np.flatnonzero(apart == 1) if (apart == 1).any() else np.flatnonzero(differs)[:1]
        )
        exact = unrounded(positions)
        if exact is None:
            return np.asarray(apart > steps), counted(steps, "step")
        ties = np.minimum(found, expected).ravel()[positions] + 0.5
        results, tie_distances = exact
        at_tie = np.abs(results - ties) <= tie_distances
        wrong = differs.flatten()
        wrong[positions[at_tie & (apart.ravel()[positions] == 1)]] = False
        return wrong.reshape(differs.shape), "one step, at a tie"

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
        return _beyond(self.float_limit(tensor, expected), found, expected)

    def _noise_of_sums(
        self, traits: Traits, operands: Operands, tensor: Tensor, size: int
    ) -> float:
        """Where terms cancel, a result's own size says nothing about its rounding error."""
        cancels = traits.sums_values or (traits.weighs_values and size <= _FEW_VALUES)
        terms = operands[0][1] if cancels and operands else None
        if terms is None or terms.dtype.kind != "f":
            return 0.0
        growth = math.sqrt(max(terms.size / max(size, 1), 1))
        return _NOISE_SHARE * self.float_tolerance(tensor) * peak(terms) * growth

    def _stated_steps(self, traits: Traits, operands: Operands, tensor: Tensor) -> int | None:
        """For a node with no formula. None if it has nothing to round."""
        if not tensor.quantization and not (traits.quantizes or self.steps):
            return None
        sources = [each for each, _ in operands if each.dtype == tensor.dtype]
        if traits.moves_values and all(_encoding(each) == _encoding(tensor) for each in sources):
            return None
        if self.steps is not None:
            return self.steps
        return _RECURRENT_STEPS if traits.recurrent else _STEPS


def _encoding(tensor: Tensor) -> tuple[float, ...]:
    given = tensor.quantization
    return (*given.scales, *given.zero_points) if given else ()
