"""Calls that look at tensors and memory on the target."""

from __future__ import annotations

from collections.abc import Iterator

from nodestep_proto.errors import UsageError
from nodestep_proto.generated import inspection_pb2 as pb
from nodestep_server.service import values
from nodestep_server.service.dispatch import session_rpc
from nodestep_server.service.state import OpenSession
from nodestep_server.service.watching import hit_to_wire, watchpoint_from_wire


@session_rpc
def get_node_statistics(
    opened: OpenSession, request: pb.GetNodeStatisticsRequest
) -> pb.GetNodeStatisticsResponse:
    session = opened.session
    tensor = session.node_output(values.select(session.node_names, request.node), request.output)
    return pb.GetNodeStatisticsResponse(statistics=session.statistics(tensor))


@session_rpc
def watch(opened: OpenSession, request: pb.WatchRequest) -> pb.WatchResponse:
    session = opened.session
    points = [watchpoint_from_wire(session, given) for given in request.watchpoints]
    if not points:
        raise UsageError("there is no watchpoint to watch")
    until = session.last_node
    if request.HasField("until"):
        until = values.select(session.node_names, request.until)
    hit = session.watch(points, until, request.resume)
    return pb.WatchResponse(hit=hit_to_wire(session, points[hit.watchpoint], hit) if hit else None)


@session_rpc
def check_memory(
    opened: OpenSession, request: pb.CheckMemoryRequest
) -> Iterator[pb.CheckMemoryResponse]:
    yield from opened.session.check_memory()
