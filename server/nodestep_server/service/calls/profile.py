"""Calls that read the target's counters around each node of a pass, and time fused nodes."""

from __future__ import annotations

from collections.abc import Iterator

from nodestep_proto.errors import UsageError
from nodestep_proto.generated import profile_pb2 as pb
from nodestep_server.service.dispatch import session_rpc
from nodestep_server.service.state import OpenSession


@session_rpc
def count_nodes(
    opened: OpenSession, request: pb.CountNodesRequest
) -> Iterator[pb.CountNodesResponse]:
    session, options = opened.session, request.options
    if options.number > 1 or options.min_repeat_ms:
        raise UsageError("a node runs once per pass, so number and min_repeat_ms do not apply")
    counters = session.execution.info.counters
    session.require("count_nodes")
    index = _find([counter.name for counter in counters], request.counter)
    session.count_nodes(index)  # Warms the caches.
    for repeat in range(options.repeat or 1):
        counts = session.count_nodes(index)
        yield pb.CountNodesResponse(counter=counters[index], counts=counts)
        if repeat % (options.repeats_to_cooldown or 1) == 0:
            session.execution.rest(options.cooldown_interval_ms / 1000)


@session_rpc
def time_groups(
    opened: OpenSession, request: pb.TimeGroupsRequest
) -> Iterator[pb.TimeGroupsResponse]:
    yield from opened.session.execution.time_groups(request.options)


def _find(names: list[str], wanted: str) -> int:
    if wanted and wanted not in names:
        raise UsageError(f"the target has no counter {wanted!r}, only {', '.join(names)}")
    return names.index(wanted) if wanted else 0
