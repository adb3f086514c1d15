"""Watchpoints and their hits, between their messages and the session."""

from __future__ import annotations

import math

from nodestep_proto.errors import UsageError
from nodestep_proto.generated import inspection_pb2 as pb
from nodestep_server.backends.statistics import Hit, Watchpoint, scale_and_zero_point
from nodestep_server.model.graph import Tensor
from nodestep_server.service import values
from nodestep_server.session import Session


def watchpoint_from_wire(session: Session, given: pb.Watchpoint) -> Watchpoint:
    low = given.minimum if given.HasField("minimum") else -math.inf
    high = given.maximum if given.HasField("maximum") else math.inf
    point = Watchpoint(
        node=values.select(session.node_names, given.node) if given.HasField("node") else None,
        non_finite=given.non_finite,
        allowed=(low, high) if given.HasField("minimum") or given.HasField("maximum") else None,
        saturation=given.saturation if given.HasField("saturation") else None,
    )
    if not point.non_finite and not point.allowed and point.saturation is None:
        raise UsageError("a watchpoint needs non_finite, minimum, maximum or saturation")
    if not low <= high:
        raise UsageError(f"a watchpoint cannot allow the range {low:g} to {high:g}")
    if not 0 <= given.saturation <= 1:
        raise UsageError(f"saturation is a share from 0 to 1, not {given.saturation:g}")
    if point.allowed:
        _require_single_scales(session, point)
    return point


def _require_single_scales(session: Session, point: Watchpoint) -> None:
    for index, node in enumerate(session.graph.nodes):
        for tensor in node.outputs:
            quantization = tensor.quantization
            if point.watches(index, tensor) and quantization and quantization.per_channel:
                label = session.graph.label(index)
                raise UsageError(f"cannot watch the range of {label}: it has several scales", index)


def hit_to_wire(session: Session, point: Watchpoint, hit: Hit) -> pb.WatchHit:
    node = session.execution.cursor
    finding = _finding(point, hit, session.node_output(node, hit.output))
    return pb.WatchHit(
        node=node,
        output=hit.output,
        watchpoint=hit.watchpoint,
        message=f"output {hit.output} of {session.graph.label(node)} has {finding}",
        statistics=hit.statistics,
    )


def _finding(point: Watchpoint, hit: Hit, tensor: Tensor) -> str:
    found = hit.statistics
    if hit.condition == "non_finite" or (hit.condition == "range" and found.infinities):
        counts = {"NaN": found.nans, "infinite": found.infinities}
        listed = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        return f"{listed} among its {found.count:,} values"
    if hit.condition == "range":
        assert point.allowed
        scale, zero_point = scale_and_zero_point(tensor)
        ends = [scale * (end - zero_point) for end in (found.minimum, found.maximum)]
        low, high = point.allowed
        return f"values from {min(ends):g} to {max(ends):g}, outside {low:g} to {high:g}"
    assert point.saturation is not None
    return (
        f"{found.saturated:,} of {found.count:,} values saturated "
        f"({found.saturated / found.count:.1%}), more than {point.saturation * 100:g}%"
    )
