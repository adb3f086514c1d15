"""Statistics and watchpoints, which runtime_c/commands/statistics.c works out on the target."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

from nodestep_proto.errors import LimitError
from nodestep_proto.generated import inspection_pb2 as pb
from nodestep_server.backends.native.runner import Runner
from nodestep_server.backends.statistics import Condition, Hit, Watchpoint
from nodestep_server.c_runtime import lib
from nodestep_server.model.graph import Tensor

_STATISTICS = struct.Struct("<4d4I")
_WATCHPOINT = struct.Struct("<iI3d")
_WATCH_ARGUMENT_BYTES = 9
_FLAGS: dict[Condition, int] = {
    "non_finite": lib.NS_WATCH_NON_FINITE,
    "range": lib.NS_WATCH_RANGE,
    "saturation": lib.NS_WATCH_SATURATION,
}


def statistics_of(runner: Runner, tensor: Tensor) -> pb.TensorStatistics:
    for attempt in runner.attempts():
        with attempt:
            records = runner.call(lib.NS_COMMAND_STATISTICS, runner.program.ids[tensor])
    return _statistics(tensor, dict(records)[lib.NS_RECORD_STATISTICS])


def watch(runner: Runner, points: Sequence[Watchpoint], first: int, last: int) -> Hit | None:
    room = (runner.agent.channel.max_request_bytes - _WATCH_ARGUMENT_BYTES) // _WATCHPOINT.size
    if len(points) > (most := min(room, lib.NS_MAX_WATCHPOINTS)):
        raise LimitError(f"the target takes {most} watchpoints at once, not {len(points)}")
    payload = b"".join(map(_packed, points))
    for attempt in runner.attempts():
        with attempt:
            if first == 0:
                runner.call(lib.NS_COMMAND_REWIND, False)
            records = dict(runner.call_with(payload, lib.NS_COMMAND_WATCH, last, first))
    if lib.NS_RECORD_HIT not in records:
        return None
    index, output, tripped = struct.unpack_from("<3I", records[lib.NS_RECORD_HIT])
    tensor = runner.graph.nodes[runner.cursor].outputs[output]
    condition = next(name for name, flag in _FLAGS.items() if tripped & flag)
    return Hit(index, output, condition, _statistics(tensor, records[lib.NS_RECORD_STATISTICS]))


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


def _packed(point: Watchpoint) -> bytes:
    flags = lib.NS_WATCH_NON_FINITE if point.non_finite else 0
    flags |= lib.NS_WATCH_RANGE if point.allowed else 0
    flags |= 0 if point.saturation is None else lib.NS_WATCH_SATURATION
    node = lib.NS_NONE if point.node is None else point.node
    low, high = point.allowed or (-math.inf, math.inf)
    return _WATCHPOINT.pack(node, flags, low, high, point.saturation or 0)
