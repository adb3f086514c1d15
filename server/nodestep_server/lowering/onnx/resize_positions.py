"""Where Resize takes each pixel from, in exact fractions: a float can fall either side of a tie."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from nodestep_server.model.graph import Array

TRANSFORMATIONS = (
    *("asymmetric", "align_corners", "half_pixel", "half_pixel_symmetric"),
    *("pytorch_half_pixel", "tf_half_pixel_for_nn", "tf_crop_and_resize"),
)
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_HALF = Fraction(1, 2)


def simplest_fraction(value: float) -> Fraction:
    """The ratio that a float32 was written for.

    A third is stored as 0.33333334. Taken literally, that scale would pick pixels 0, 2, 5 where
    the exporter and ONNX Runtime pick 0, 3, 6.
    """
    exact = Fraction(value)
    candidates = (exact.limit_denominator(10**digits) for digits in range(5))
    return next((each for each in candidates if np.float32(float(each)) == value), exact)


@dataclass(frozen=True)
class ResizedAxis:
    size: int
    new_size: int
    scale: Fraction
    start: Fraction = Fraction(0)
    end: Fraction = Fraction(1)
    """With `start`, the crop, as shares of the axis."""


@dataclass(frozen=True)
class Positions:
    numerators: Array
    """Python's integers, which cannot overflow."""
    denominator: int

    @classmethod
    def along(cls, axis: ResizedAxis, transformation: str) -> Positions:
        first, step = _first_and_step(axis, transformation)
        pixels = np.arange(axis.new_size, dtype=object)
        return cls(
            first.numerator * step.denominator + pixels * (step.numerator * first.denominator),
            first.denominator * step.denominator,
        )

    def lie_within(self, size: int) -> bool:
        last = (size - 1) * self.denominator
        return bool(self.numerators.min() >= 0 and self.numerators.max() <= last)

    def real(self) -> Array:
        return np.asarray(self.numerators / self.denominator, np.float64)

    def rounded(self, rounding: str) -> Array:
        # In halves of 1 / denominator, adding one less than a whole step rounds up.
        whole, half = 2 * self.denominator, self.denominator
        added = {
            "floor": 0,
            "ceil": whole - 1,
            "round_prefer_ceil": half,
            "round_prefer_floor": half - 1,
        }[rounding]
        return np.asarray((2 * self.numerators + added) // whole, np.int64)


def _first_and_step(axis: ResizedAxis, transformation: str) -> tuple[Fraction, Fraction]:
    """Each of the specification's formulas is first + pixel * step."""
    last, step, zero = axis.size - 1, 1 / axis.scale, Fraction(0)
    if axis.new_size == 1 and transformation in ("align_corners", "pytorch_half_pixel"):
        return zero, zero
    if axis.new_size == 1 and transformation == "tf_crop_and_resize":
        return (axis.start + axis.end) * last / 2, zero
    if transformation in ("align_corners", "tf_crop_and_resize"):
        return axis.start * last, (axis.end - axis.start) * last / (axis.new_size - 1)
    if transformation == "asymmetric":
        return zero, step
    if transformation == "tf_half_pixel_for_nn":
        return step / 2, step
    if transformation == "half_pixel_symmetric":
        return (axis.size - axis.new_size * step) / 2 + step / 2 - _HALF, step
    return step / 2 - _HALF, step
