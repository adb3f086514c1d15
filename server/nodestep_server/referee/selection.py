"""Choosing the best scores and boxes.

At a tie, several choices are right, and each changes the later ones. So `claimed` has the choices
of the side that is judged, and those that are sound are followed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nodestep_server.model.graph import Array
from nodestep_server.referee.arithmetic import FUNCTION_SHARE
from nodestep_server.referee.formulas import Result


def top_k(
    x: Array, k: int, axis: int, largest: bool, claimed: Array | None = None
) -> tuple[Result, Result]:
    """Values and indices. Of equal values the first wins. With `claimed`, any order is right."""
    if largest:
        order = x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, "stable"), axis)
    else:
        order = np.argsort(x, axis, "stable")
    indices = np.take(order, range(k), axis)
    if claimed is not None:
        is_same_set = (np.sort(claimed, axis) == np.sort(indices, axis)).all(axis, keepdims=True)
        indices = np.where(is_same_set, claimed, indices)
    values = np.take_along_axis(x, indices, axis)
    if (has_nan := np.isnan(x).any(axis, keepdims=True)).any():  # Kernels order a NaN as they like.
        values, indices = np.where(has_nan, np.nan, values), np.where(has_nan, np.nan, indices)
    return Result(values), Result(indices)


def ranked(scores: Array, claimed: Sequence[int]) -> list[int]:
    """The indices of the scores, from the best on."""
    places = {index: place for place, index in enumerate(claimed)}
    return sorted(range(len(scores)), key=lambda k: (-scores[k], places.get(k, len(claimed))))


@dataclass(frozen=True)
class Suppression:
    corners: Array
    """A row for each box, with either pair of opposite corners."""
    most_overlap: float
    """A box is dropped if it overlaps a chosen one by more than this."""
    least_score: float = -math.inf
    """A box needs a higher score than this."""
    softness: float = 0
    """If it is positive, a smaller overlap lowers the box's score."""

    def choose(self, scores: Array, most: int, claimed: Sequence[int]) -> tuple[list[int], Result]:
        """The boxes in the order of choice, and their scores."""
        if not np.isfinite(self.corners).all() or np.isnan(scores).any():
            raise NotImplementedError("kernels order a NaN as they like")
        scores, errors = np.nan_to_num(scores), np.zeros(len(scores))
        may_stay, must_stay = np.ones((2, len(scores)), bool)
        chosen: list[int] = []
        while len(chosen) < most:
            certain = must_stay & (scores - errors > self.least_score)
            lowest = np.where(certain, scores - errors, -np.inf)
            possible = may_stay & (scores + errors > self.least_score)
            claim = claimed[len(chosen)] if len(chosen) < len(claimed) else -1
            if claim in np.flatnonzero(possible & (scores + errors >= lowest.max())):
                chosen.append(claim)
            elif certain.any():
                chosen.append(int(lowest.argmax()))
            else:
                break
            may_stay[chosen[-1]] = False
            overlaps = self._overlaps(chosen[-1])
            may_stay &= overlaps * (1 - FUNCTION_SHARE) <= self.most_overlap
            must_stay &= may_stay & (overlaps * (1 + FUNCTION_SHARE) <= self.most_overlap)
            if self.softness > 0:
                lowered = may_stay & (overlaps > 0)
                errors[lowered] += FUNCTION_SHARE * np.abs(scores[lowered])
                for each in (scores, errors):
                    each[lowered] *= np.exp(-(overlaps[lowered] ** 2) / (2 * self.softness))
        return chosen, Result(scores[chosen], errors[chosen])

    def _overlaps(self, box: int) -> Array:
        """The intersection over the union, with each box."""
        first, second = self.corners[:, :2], self.corners[:, 2:]
        low, high = np.minimum(first, second), np.maximum(first, second)
        shared = np.maximum(np.minimum(high, high[box]) - np.maximum(low, low[box]), 0).prod(1)
        areas = (high - low).prod(1)
        return np.where(shared > 0, shared / (areas + areas[box] - shared), 0)


def just_below(limit: float) -> float:
    """For a limit that a value may not even reach."""
    return math.nextafter(limit, -math.inf)
