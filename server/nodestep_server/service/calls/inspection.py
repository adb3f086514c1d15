"""Calls that look at tensors and memory on the target."""

from __future__ import annotations

from collections.abc import Iterator

from nodestep_proto.generated import inspection_pb2 as pb
from nodestep_server.backends.native import memory_check, statistics
from nodestep_server.service import values
from nodestep_server.service.dispatch import session_rpc
from nodestep_server.service.state import OpenSession


@session_rpc
def get_node_statistics(
    opened: OpenSession, request: pb.GetNodeStatisticsRequest
) -> pb.GetNodeStatisticsResponse:
    session = opened.session
    tensor = session.node_output(values.select(session.node_names, request.node), request.output)
    return pb.GetNodeStatisticsResponse(statistics=statistics.statistics_of(session, tensor))


@session_rpc
def watch(opened: OpenSession, request: pb.WatchRequest) -> pb.WatchResponse:
    session = opened.session
    watched = [
        (values.select(session.node_names, point.node) if point.HasField("node") else None, point)
        for point in request.watchpoints
    ]
    until = session.last_node
    if request.HasField("until"):
        until = values.select(session.node_names, request.until)
    return pb.WatchResponse(hit=statistics.watch(session, watched, until, request.resume))


@session_rpc
def check_memory(
    opened: OpenSession, request: pb.CheckMemoryRequest
) -> Iterator[pb.CheckMemoryResponse]:
    yield from memory_check.check_memory(opened.session)
