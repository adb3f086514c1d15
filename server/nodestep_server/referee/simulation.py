"""A float model, recomputed with the rounding that a quantizer would add to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from nodestep_server.model.graph import Array, Graph, Node, Tensor
from nodestep_server.referee.recompute import recompute

_FIXED_RANGES = ("LOGISTIC", "LOG_SOFTMAX", "L2_NORMALIZATION", "SOFTMAX", "TANH", "Softmax")
_CHANNEL_AXES = {"CONV_3D": -1, "ConvTranspose": 1, "DEPTHWISE_CONV_2D": -1, "MatMul": -1}


class NotSimulatedError(Exception):
    """The model has a node that the referee has no formula for."""


@dataclass(frozen=True)
class Grid:
    """The fields are explained in the message Grid."""

    scales: Array
    zero_points: Array
    least: int
    greatest: int
    per_channel: bool = False

    def round(self, values: Array) -> Array:
        if self.least == self.greatest:
            return values
        steps = np.rint(values / self.scales) + self.zero_points
        stored = np.clip(steps, self.least, self.greatest)
        return np.asarray((stored - self.zero_points) * self.scales, values.dtype)

    def round_weights(self, values: Array, axis: int) -> Array:
        if self.least == self.greatest:
            return values
        rows = np.moveaxis(values, axis, -1)
        scales, zero_points = self.scales, self.zero_points
        if len(scales) not in (1, rows.shape[-1]):
            peaks = np.abs(rows).reshape(-1, rows.shape[-1] if self.per_channel else 1).max(axis=0)
            scales = np.where(peaks > 0, peaks, 1) / ((self.greatest - self.least) // 2)
            zero_points = np.asarray((self.greatest + self.least + 1) // 2)
        grid = Grid(scales, zero_points, self.least, self.greatest)
        return np.moveaxis(grid.round(rows), -1, axis)


@dataclass(frozen=True)
class Roundings:
    tensors: Mapping[Tensor, Grid] = field(default_factory=dict)
    weights: Mapping[Node, Grid] = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """One pass. Another can start from it, and then recomputes only what its changes reach."""

    roundings: Roundings
    unrounded: dict[Tensor, Array]
    values: dict[Tensor, Array]


def fixed_ranges(graph: Graph) -> list[Tensor]:
    return [each for node in graph.nodes if node.op in _FIXED_RANGES for each in node.outputs]


class Simulation:
    def __init__(
        self, graph: Graph, inputs: Mapping[Tensor, Array], before_node: Callable[[], None]
    ) -> None:
        """`before_node` may raise, to end the work."""
        self._graph, self._before_node = graph, before_node
        self._writers = {each: k for k, node in enumerate(graph.nodes) for each in node.outputs}
        self.exact = Run(Roundings(), dict(inputs), dict(inputs))
        for index in range(len(graph.nodes)):
            self._compute(index, self.exact)

    def changed(self, start: Run, changes: Roundings, wanted: Iterable[Tensor]) -> Run:
        """Its values are right up to the last of the `wanted` tensors."""
        roundings = Roundings(
            {**start.roundings.tensors, **changes.tensors},
            {**start.roundings.weights, **changes.weights},
        )
        run, moved = Run(roundings, dict(start.unrounded), dict(start.values)), set(changes.tensors)
        for tensor in moved & run.unrounded.keys():
            run.values[tensor] = changes.tensors[tensor].round(run.unrounded[tensor])
        last = max((self._writers.get(each, -1) for each in wanted), default=-1)
        for index, node in enumerate(self._graph.nodes[: last + 1]):
            if node in changes.weights or not moved.isdisjoint(node.inputs):
                self._compute(index, run)
                moved.update(node.outputs)
        return run

    def power(self, run: Run, observed: Iterable[Tensor]) -> tuple[float, float]:
        """The sums of the squares of the true values, and of their errors."""
        signal = noise = 0.0
        for tensor in filter(self.exact.values.__contains__, observed):
            true = self.exact.values[tensor].astype(np.float64)
            signal += float(np.square(true).sum())
            noise += float(np.square(run.values[tensor] - true).sum())
        return signal, noise

    def _compute(self, index: int, run: Run) -> None:
        self._before_node()
        node = self._graph.nodes[index]
        operands = {each: run.values[each] for each in node.inputs if each and each in run.values}
        if (grid := run.roundings.weights.get(node)) and (weights := node.input(1)):
            value = operands.get(weights, weights.data)
            if value is not None and value.ndim:
                operands[weights] = grid.round_weights(value, _channel_axis(node))
        results = recompute(self._graph, node, operands)
        if results is None:
            label = self._graph.label(index)
            raise NotSimulatedError(f"the referee has no formula for the float model's {label}")
        for tensor, result in zip(node.outputs, results, strict=True):
            run.unrounded[tensor], grid = result.right, run.roundings.tensors.get(tensor)
            run.values[tensor] = grid.round(result.right) if grid else result.right


def _channel_axis(node: Node) -> int:
    """The axis of a node's weights that its output channels lie along."""
    if node.op == "Gemm":
        return 0 if node.attrs.get("transB") else -1
    if node.op == "BATCH_MATMUL":
        return -2 if node.attrs.get("adj_y") else -1
    return _CHANNEL_AXES.get(node.op, 0)
