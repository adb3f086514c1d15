"""Says in words where in a tensor the mismatches lie, which often says why."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nodestep._model import Array
from nodestep_proto.support.text import plural

_MAX_RUNS_NAMED = 4
_MAX_BORDER = 6


@dataclass(frozen=True)
class Layout:
    """What a tensor's axes mean, as far as its model's format tells."""

    shape: tuple[int, ...]
    channel_axis: int
    is_image: bool

    @classmethod
    def of(cls, shape: tuple[int, ...], model_format: str) -> Layout:
        shape = shape or (1,)
        if model_format == "onnx" and len(shape) >= 4:
            return cls(shape, 1, len(shape) == 4)
        return cls(shape, len(shape) - 1, model_format == "tflite" and len(shape) == 4)

    @property
    def channels(self) -> int:
        return self.shape[self.channel_axis]

    def by_channel(self, array: Array) -> Array:
        """Positions by channels."""
        moved = np.moveaxis(array.reshape(self.shape), self.channel_axis, -1)
        return moved.reshape(math.prod(moved.shape[:-1]), self.channels)

    def plane(self, counts: Array) -> Array:
        """Rows by columns. What is no image is laid out with its last axis as the columns."""
        if self.is_image:
            return np.asarray(counts.sum(axis=(0, self.channel_axis)))
        return counts.reshape(-1, self.shape[-1])


def locate(mismatches: Array, layout: Layout) -> str:
    hit = mismatches.reshape(layout.shape) != 0
    positions = np.flatnonzero(hit)
    if len(positions) == 1:
        return f"element {[int(i) for i in np.unravel_index(positions[0], hit.shape)]}"
    channels = np.flatnonzero(layout.by_channel(hit).any(axis=0)).tolist()
    edges = _edges(layout.plane(hit) != 0) if layout.is_image else ""

    # A tail that happens to be the last row is better called that.
    tail = hit.size - int(positions[0])
    is_tail = tail <= hit.size // 2 and len(positions) > tail // 2 and positions[-1] > hit.size - 4
    if is_tail and not edges:
        return f"the last {tail:,} values"

    parts = [edges] if edges else _restricted_axes(hit, layout)
    if len(channels) < layout.channels:
        noun = "channel" if layout.is_image or hit.size > layout.channels else "element"
        if len(_runs(channels)) <= _MAX_RUNS_NAMED and len(channels) <= layout.channels // 2:
            parts.append(spell_indices(noun, channels))
        elif not parts:
            parts.append(f"{len(channels):,} of {layout.channels:,} {noun}s")
    return ", ".join(parts) or "throughout"


def _edges(plane: Array) -> str:
    """The thinnest border that holds every mismatch, if mismatches fill most of it."""
    height, width = plane.shape
    if min(height, width) < 3:
        return ""
    best = (0, 0, 0, 0, 0)
    for top, bottom in _borders(height):
        hit = list(np.asarray(plane[top : height - bottom].any(axis=0)))
        for left, right in _borders(width):
            if not any(hit[left : width - right]):
                inside = (height - top - bottom) * (width - left - right)
                best = max(best, (inside, top, bottom, left, right))
    inside, top, bottom, left, right = best
    if 4 * inside < plane.size or 2 * plane.sum() <= plane.size - inside:
        return ""
    spelled = {
        (1, 1, 1, 1): "all four borders",
        (1, 0, 1, 0): "first row and column",
        (0, 1, 0, 1): "last row and column",
    }
    ends = filter(None, [_spell_ends("row", top, bottom), _spell_ends("column", left, right)])
    return spelled.get((top, bottom, left, right)) or ", ".join(ends)


def _borders(size: int) -> list[tuple[int, int]]:
    pairs = itertools.product(range(_MAX_BORDER + 1), repeat=2)
    return [(before, after) for before, after in pairs if before + after < size]


def _spell_ends(noun: str, first: int, last: int) -> str:
    """Such as "first and last 2 rows"."""
    ends = [f"{end} {n}" if n > 1 else end for end, n in (("first", first), ("last", last)) if n]
    return " and ".join(ends) + f" {plural(first + last, noun)}" if ends else ""


def _restricted_axes(hit: Array, layout: Layout) -> list[str]:
    axes = [axis for axis in range(hit.ndim) if axis != layout.channel_axis]
    parts = []
    for order, axis in enumerate(axes):
        others = tuple(each for each in range(hit.ndim) if each != axis)
        indices = np.flatnonzero(hit.any(axis=others)).tolist()
        if len(indices) <= hit.shape[axis] // 2 and len(_runs(indices)) <= _MAX_RUNS_NAMED:
            if layout.is_image:
                parts.append(spell_indices(("image", "row", "column")[order], indices))
            else:
                parts.append(f"{spell_indices('position', indices)} of axis {axis}")
    return parts


def spell_indices(noun: str, indices: Sequence[int]) -> str:
    """Such as "channels 3, 12 to 15". The indices are sorted."""
    runs = [
        str(first) if first == last else f"{first}{', ' if last == first + 1 else ' to '}{last}"
        for first, last in _runs(indices)
    ]
    return f"{plural(len(indices), noun)} {', '.join(runs)}"


def _runs(indices: Sequence[int]) -> list[tuple[int, int]]:
    groups = itertools.groupby(enumerate(indices), lambda pair: pair[1] - pair[0])
    return [(run[0][1], run[-1][1]) for run in (list(group) for _, group in groups)]
