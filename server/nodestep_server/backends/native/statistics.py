"""Statistics and watchpoints, which runtime_c/commands/statistics.c works out on the target."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from nodestep_proto.errors import LimitError, UsageError
from nodestep_proto.generated import inspection_pb2 as pb
from nodestep_server.backends.native.agent import Refused
from nodestep_server.c_runtime import lib
from nodestep_server.model.graph import Tensor
from nodestep_server.session import Session

_STATISTICS = struct.Struct("<4d4I")
_WATCHPOINT = struct.Struct("<iI3d")
_WATCH_ARGUMENT_BYTES = 9


def statistics_of(session: Session, tensor: Tensor) -> pb.TensorStatistics:
    """Never executes."""
    runner = session.runner
    session.read(tensor, 0, 0)  # Says why, if the tensor is stale.
    for attempt in runner.attempts():
        with attempt:
            records = runner.call(lib.NS_COMMAND_STATISTICS, session.program.ids[tensor])
    return _statistics(tensor, dict(records)[lib.NS_RECORD_STATISTICS])


def watch(
    session: Session, watched: Sequence[tuple[int | None, pb.Watchpoint]], until: int, resume: bool
) -> pb.WatchHit | None:
    """`watched` pairs each watchpoint with the index of its node."""
    runner = session.runner
    payload = b"".join(_packed(session, node, point) for node, point in watched)
    room = (runner.agent.channel.max_request_bytes - _WATCH_ARGUMENT_BYTES) // _WATCHPOINT.size
    if not watched:
        raise UsageError("there is no watchpoint to watch")
    if len(watched) > (most := min(room, lib.NS_MAX_WATCHPOINTS)):
        raise LimitError(f"the target takes {most} watchpoints at once, not {len(watched)}")
    first = runner.cursor + 1 if resume and runner.cursor <= until else 0
    for attempt in runner.attempts():
        with attempt:
            if first == 0:
                runner.call(lib.NS_COMMAND_REWIND, False)
            while True:
                try:
                    reply = runner.agent.call(lib.NS_COMMAND_WATCH, until, first, payload=payload)
                    break
                except Refused as refusal:
                    runner.supply(refusal)
    records = dict(reply)
    if lib.NS_RECORD_HIT not in records:
        return None
    index, output, tripped = struct.unpack_from("<3I", records[lib.NS_RECORD_HIT])
    node = runner.cursor
    tensor = session.node_output(node, output)
    found = _statistics(tensor, records[lib.NS_RECORD_STATISTICS])
    message = f"output {output} of {session.program.node_label(node)} has "
    message += _reason(tripped, watched[index][1], tensor, found)
    return pb.WatchHit(
        node=node, output=output, watchpoint=index, message=message, statistics=found
    )


def _statistics(tensor: Tensor, record: bytes) -> pb.TensorStatistics:
    *figures, nans, infinities, zeros, saturated = _STATISTICS.unpack_from(record)
    any_finite = nans + infinities < tensor.size
    minimum, maximum, mean, variance = figures if any_finite else [math.nan] * 4
    return pb.TensorStatistics(
        count=tensor.size,
        minimum=minimum,
        maximum=maximum,
        mean=mean,
        standard_deviation=math.sqrt(variance),
        nans=nans,
        infinities=infinities,
        zeros=zeros,
        saturated=saturated,
    )


def _range(point: pb.Watchpoint) -> tuple[float, float]:
    return (
        point.minimum if point.HasField("minimum") else -math.inf,
        point.maximum if point.HasField("maximum") else math.inf,
    )


def _packed(session: Session, node: int | None, point: pb.Watchpoint) -> bytes:
    has_range = point.HasField("minimum") or point.HasField("maximum")
    conditions = (
        lib.NS_WATCH_NON_FINITE * point.non_finite
        | lib.NS_WATCH_RANGE * has_range
        | lib.NS_WATCH_SATURATION * point.HasField("saturation")
    )
    low, high = _range(point)
    if not conditions:
        raise UsageError("a watchpoint needs non_finite, minimum, maximum or saturation")
    if not low <= high:
        raise UsageError(f"a watchpoint cannot allow the range {low:g} to {high:g}")
    if not 0 <= point.saturation <= 1:
        raise UsageError(f"saturation is a share from 0 to 1, not {point.saturation:g}")
    for index, each in enumerate(session.graph.nodes if has_range else ()):
        for tensor in each.outputs:
            is_watched = index == node or (node is None and not tensor.is_constant)
            if is_watched and tensor.quantization and tensor.quantization.per_channel:
                label = session.program.node_label(index)
                raise UsageError(f"cannot watch the range of {label}: it has several scales", index)
    return _WATCHPOINT.pack(
        lib.NS_NONE if node is None else node, conditions, low, high, point.saturation
    )


def _reason(tripped: int, point: pb.Watchpoint, tensor: Tensor, found: pb.TensorStatistics) -> str:
    if tripped & lib.NS_WATCH_NON_FINITE or (tripped & lib.NS_WATCH_RANGE and found.infinities):
        counts = {"NaN": found.nans, "infinite": found.infinities}
        listed = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        return f"{listed} among its {found.count:,} values"
    if tripped & lib.NS_WATCH_RANGE:
        ends = [found.minimum, found.maximum]
        if quantization := tensor.quantization:
            scale, zero_point = float(quantization.scales[0]), int(quantization.zero_points[0])
            ends = [scale * (end - zero_point) for end in ends]
        low, high = _range(point)
        return f"values from {min(ends):g} to {max(ends):g}, outside {low:g} to {high:g}"
    return (
        f"{found.saturated:,} of {found.count:,} values saturated "
        f"({found.saturated / found.count:.1%}), more than {point.saturation * 100:g}%"
    )
