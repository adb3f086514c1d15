"""Tells a fault in carried state from rounding that has added up there.

The two sides do not share their state: an engine cannot be given one, and a kernel may lay it out
as it likes. So it is judged by the outputs that it leads to. Rounding makes those drift apart by
degrees, and only a jump counts as wrong.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from nodestep._compare.sides import Outputs
from nodestep._model import Node, TensorInfo
from nodestep_proto.support.rounding import differing, distance, peak

_JUMP, _JUMP_IN_8_BITS = 1000, 16
"""Times the largest error so far, which is taken to be at least a step, or a float's noise."""
_FLOAT_NOISE = 1e-5
"""Of the largest value so far."""


class StateHistory:
    def __init__(self, wrong_before: Iterable[int] = (), exact: bool = False) -> None:
        self.is_carried = False
        """Whether the current pass began with what an earlier one left."""
        self._wrong_before, self._exact = frozenset(wrong_before), exact
        self._jumped: set[int] = set()
        self._untracked: set[int] = set()
        self._errors: dict[int, float] = defaultdict(float)
        self._peaks: dict[int, float] = defaultdict(float)

    def reads_carried_state(self, node: Node) -> bool:
        return self.is_carried and bool(state_of(node))

    def counts(self, node: Node) -> bool:
        """A node that is wrong from the first state is best shown there."""
        return not (self.reads_carried_state(node) and node.index in self._wrong_before)

    def lose_track_of(self, node: Node) -> None:
        """From now on, sound kernels may hold different states for it."""
        self._untracked |= state_of(node)

    def record(self, node: Node, found: Outputs, expected: Outputs) -> None:
        for tensor, error, size in _errors(node, found, expected):
            self._errors[tensor.index] = max(self._errors[tensor.index], error)
            self._peaks[tensor.index] = max(self._peaks[tensor.index], size)

    def excuse(self, node: Node, found: Outputs, expected: Outputs) -> str:
        """Why more than one pass's rounding may still be no fault. Call it before `record`."""
        if not self.reads_carried_state(node):
            return ""
        if state_of(node) & self._untracked:
            return "its state comes from a pass that could not be checked"
        if self._exact or any(self._is_jump(*each) for each in _errors(node, found, expected)):
            self._jumped.add(node.index)
        if node.index in self._jumped:
            return ""
        return "it drifted once state had carried over, as rounding can; --exact counts that"

    def _is_jump(self, tensor: TensorInfo, error: float, size: float) -> bool:
        if tensor.dtype.kind == "f":
            noise = _FLOAT_NOISE * max(size, self._peaks[tensor.index])
        else:
            noise = 1 if tensor.quantization else 0
        factor = _JUMP_IN_8_BITS if tensor.dtype.itemsize == 1 else _JUMP
        return error > factor * max(noise, self._errors[tensor.index])


def state_of(node: Node) -> set[int]:
    return {each.index for each in node.inputs if each and each.kind == "state"}


def _errors(
    node: Node, found: Outputs, expected: Outputs
) -> Iterator[tuple[TensorInfo, float, float]]:
    """Each output's largest error and largest value."""
    for tensor, value, wanted in zip(node.outputs, found, expected, strict=True):
        if value is not None and wanted is not None:
            apart = distance(value, wanted)[differing(value, wanted)]
            error = float(np.where(np.isnan(apart), np.inf, apart).max(initial=0))
            yield tensor, error, peak(wanted.astype(np.float64))
