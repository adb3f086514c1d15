"""Statistics and watchpoints on the host. They mean what runtime_c/commands/statistics.c does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from nodestep_proto.generated import inspection_pb2 as pb
from nodestep_proto.support.statistics import summarize
from nodestep_server.model.graph import Tensor

Condition = Literal["non_finite", "range", "saturation"]


@dataclass(frozen=True)
class Watchpoint:
    node: int | None
    """None watches every node's outputs, other than constants."""
    non_finite: bool
    allowed: tuple[float, float] | None
    """The least and the greatest real (dequantized) value."""
    saturation: float | None

    def watches(self, node: int, tensor: Tensor) -> bool:
        return not tensor.is_constant if self.node is None else self.node == node


class Hit(NamedTuple):
    """A watchpoint that the node at the cursor has tripped."""

    watchpoint: int
    output: int
    condition: Condition
    statistics: pb.TensorStatistics


def scale_and_zero_point(tensor: Tensor) -> tuple[float, int]:
    """Without one scale for the whole tensor, the stored values count as the real ones."""
    quantization = tensor.quantization
    if quantization is None or quantization.per_channel:
        return 1.0, 0
    return float(quantization.scales[0]), int(quantization.zero_points[0])


def statistics_of(tensor: Tensor, data: bytes) -> pb.TensorStatistics:
    return summarize(np.frombuffer(data, tensor.dtype), scale_and_zero_point(tensor)[1])


def find_hit(
    points: Sequence[Watchpoint],
    node: int,
    tensors: Sequence[Tensor],
    read: Callable[[Tensor], bytes],
) -> Hit | None:
    for output, tensor in enumerate(tensors):
        watching = {index: each for index, each in enumerate(points) if each.watches(node, tensor)}
        if not watching:
            continue
        data = read(tensor)
        found = statistics_of(tensor, data)
        for index, point in watching.items():
            if condition := _tripped(point, tensor, data, found):
                return Hit(index, output, condition, found)
    return None


def _tripped(
    point: Watchpoint, tensor: Tensor, data: bytes, found: pb.TensorStatistics
) -> Condition | None:
    if point.non_finite and (found.nans or found.infinities):
        return "non_finite"
    if point.allowed:
        scale, zero_point = scale_and_zero_point(tensor)
        real = scale * (np.frombuffer(data, tensor.dtype).astype(np.float64) - zero_point)
        if ((real < point.allowed[0]) | (real > point.allowed[1])).any():
            return "range"
    share = found.saturated / max(found.count, 1)
    if point.saturation is not None and share > point.saturation:
        return "saturation"
    return None
