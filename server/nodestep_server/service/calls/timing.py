"""Calls that time."""

from __future__ import annotations

import time
from collections.abc import Iterator

from nodestep_proto.generated import debugger_pb2 as pb
from nodestep_server.service import values
from nodestep_server.service.dispatch import session_rpc
from nodestep_server.service.state import OpenSession

_BATCH_INTERVAL_S = 0.1


@session_rpc
def run_individual_node(
    opened: OpenSession, request: pb.RunIndividualNodeRequest
) -> pb.RunIndividualNodeResponse:
    session = opened.session
    node = values.select(session.node_names, request.node)
    return pb.RunIndividualNodeResponse(timing=session.time_node(node, request.options))


@session_rpc
def run_individual(
    opened: OpenSession, request: pb.RunIndividualRequest
) -> Iterator[pb.RunIndividualResponse]:
    session = opened.session
    batch, started = pb.RunIndividualResponse(), time.monotonic()
    for node in range(session.last_node + 1):
        batch.timings.append(session.time_node(node, request.options))
        if node == session.last_node or time.monotonic() - started > _BATCH_INTERVAL_S:
            yield batch
            batch, started = pb.RunIndividualResponse(first_node=node + 1), time.monotonic()


@session_rpc
def benchmark(opened: OpenSession, request: pb.BenchmarkRequest) -> pb.BenchmarkResponse:
    return pb.BenchmarkResponse(timing=opened.session.time_pass(request.options))
