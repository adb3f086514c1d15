"""Calls that a comparison makes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from nodestep_proto.errors import UsageError
from nodestep_proto.generated import comparison_pb2 as pb
from nodestep_proto.tensors import chunks
from nodestep_server.service.dispatch import session_rpc
from nodestep_server.service.state import OpenSession
from nodestep_server.service.values import rules_of


@session_rpc
def execute_expecting(
    opened: OpenSession, request: pb.ExecuteExpectingRequest
) -> pb.ExecuteExpectingResponse:
    session = opened.session
    first, last = map(session.node_names.index, (request.first_node, request.last_node))
    counts = [len(node.outputs) for node in session.graph.nodes[first : last + 1]]
    if not counts or sum(counts) != len(request.digests):
        raise UsageError(
            f"nodes {first} to {last} have {sum(counts)} outputs, but {len(request.digests)} "
            "digests were given"
        )
    given = iter(request.digests)
    expected = [list(itertools.islice(given, count)) for count in counts]
    differing = session.execute_expecting(first, expected)
    return pb.ExecuteExpectingResponse(differing_node=differing)


@session_rpc
def digest_tensors(
    opened: OpenSession, request: pb.DigestTensorsRequest
) -> pb.DigestTensorsResponse:
    return pb.DigestTensorsResponse(digests=opened.session.digests(request.tensors))


@session_rpc
def find_damaged_weights(
    opened: OpenSession, request: pb.FindDamagedWeightsRequest
) -> pb.FindDamagedWeightsResponse:
    return pb.FindDamagedWeightsResponse(weights=opened.session.execution.damaged_weights())


@session_rpc
def set_diagnosing(
    opened: OpenSession, request: pb.SetDiagnosingRequest
) -> pb.SetDiagnosingResponse:
    opened.session.execution.is_diagnosing = request.diagnosing
    return pb.SetDiagnosingResponse()


@session_rpc
def execute_timed(opened: OpenSession, request: pb.ExecuteTimedRequest) -> pb.ExecuteTimedResponse:
    return pb.ExecuteTimedResponse(timing=opened.session.execute_timed())


@session_rpc
def export_node(
    opened: OpenSession, request: pb.ExportNodeRequest
) -> Iterator[pb.ExportNodeResponse]:
    session = opened.session
    node = session.node_names.index(request.node)
    for path, data in session.execution.export_node(node).items():
        for offset, piece in chunks(data):
            yield pb.ExportNodeResponse(path="" if offset else path, data=piece)


@session_rpc
def check_as_shipped(
    opened: OpenSession, request: pb.CheckAsShippedRequest
) -> pb.CheckAsShippedResponse:
    rules = rules_of(request)
    return pb.CheckAsShippedResponse(differences=opened.session.execution.check_as_shipped(rules))
