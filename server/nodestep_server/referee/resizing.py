"""Resizing, given where each pixel of the output lies in the input, axis by axis."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee.formulas import EPSILON, Number, Result

Taps = Callable[[Array, int], tuple[Array, Array]]
"""From positions and the axis's length to the pixels that each reads, and their weights."""


class Positions(NamedTuple):
    exact: Array
    error: Number
    """How far a kernel's own arithmetic may move each."""


def in_float32(exact: Array, step: float) -> Positions:
    """A step that is a power of two is exact, so that every kernel sees the same ties."""
    if step == 0 or math.frexp(step)[0] == 0.5:
        return Positions(exact, 0.0)
    return Positions(exact, 4 * EPSILON * (np.abs(exact) + 1))


def nearest(x: Array, axes: Mapping[int, Positions], rounding: Callable[[Array], Array]) -> Result:
    """Where a position lies on a tie that floats may miss, both neighbours are right."""

    def choices(axis: int) -> list[Array]:
        exact, error = axes[axis]
        # The positions are rational, and float64 can miss a tie too.
        shifted = np.round(exact, 9), exact - error, exact + error
        return [np.clip(rounding(each), 0, x.shape[axis] - 1).astype(int) for each in shifted]

    results = []
    for chosen in itertools.product(*map(choices, axes)):
        value = x
        for axis, pixels in zip(axes, chosen, strict=True):
            value = np.take(value, pixels, axis)
        results.append(value)
    return Result(results[0], alternatives=results[1:])


def linear_taps(positions: Array, length: int) -> tuple[Array, Array]:
    pixels = np.floor(positions)[:, None] + np.arange(2)
    return pixels, 1 - np.abs(pixels - positions[:, None])


def cubic_taps(
    slope: float, leaves_out: bool, positions: Array, length: int
) -> tuple[Array, Array]:
    """Keys's filter. Pixels beyond the edge repeat it, or are left out."""
    pixels = np.floor(positions)[:, None] + np.arange(-1, 3)
    d = np.abs(pixels - positions[:, None])
    near, far = (slope + 2) * d**3 - (slope + 3) * d**2 + 1, slope * (d**3 - 5 * d**2 + 8 * d - 4)
    weights = np.where(d <= 1, near, far)
    if leaves_out:
        weights *= (pixels >= 0) & (pixels < length)
        weights /= weights.sum(1, keepdims=True)
    return pixels, weights


def interpolate(x: Array, axes: Mapping[int, Positions], taps: Taps) -> Result:
    def blend(values: Array, shifts: Mapping[int, Number], by_size: bool = False) -> Array:
        for axis, positions in axes.items():
            pixels, weights = taps(positions.exact + shifts.get(axis, 0), x.shape[axis])
            read = np.moveaxis(values, axis, -1)[
                ..., np.clip(pixels, 0, x.shape[axis] - 1).astype(int)
            ]
            values = np.moveaxis((read if by_size else read * weights).sum(-1), -1, axis)
        return values

    value = blend(x, {})
    error = 4 * EPSILON * blend(np.abs(x), {}, by_size=True)
    for axis, positions in axes.items():
        moved = [np.abs(blend(x, {axis: sign * positions.error}) - value) for sign in (-1, 1)]
        error = error + np.maximum(*moved)
    return Result(value, np.where(np.isfinite(error), error, np.nan))
