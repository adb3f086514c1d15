"""Calls that a comparison makes."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator

import numpy as np

from nodestep_proto.errors import StaleTensorError, UsageError
from nodestep_proto.generated import comparison_pb2 as pb
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.tensors import chunks
from nodestep_server.backends.native import digests, weights
from nodestep_server.c_runtime import lib
from nodestep_server.firmware.node_export import export_node_sources
from nodestep_server.service.dispatch import Call, rpc, session_rpc
from nodestep_server.service.state import OpenSession
from nodestep_server.unrounded import compute_unrounded as unrounded_results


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
    differing = digests.execute_expecting(session.runner, first, expected)
    return pb.ExecuteExpectingResponse(differing_node=differing)


@session_rpc
def digest_tensors(
    opened: OpenSession, request: pb.DigestTensorsRequest
) -> pb.DigestTensorsResponse:
    session = opened.session
    runner, tensors = session.runner, session.graph.tensors
    for index in request.tensors:
        record = runner.program.tables.tensors[index] if 0 <= index < len(tensors) else None
        if record is None or record.role == lib.NS_ROLE_UNUSED:
            raise UsageError(f"the target has no tensor {index}")
        if not record.first <= runner.cursor <= record.last:
            raise StaleTensorError(
                f"{tensors[index].name!r} holds its value from node {record.first} to node "
                f"{record.last}, and the cursor is at {runner.cursor}"
            )
    return pb.DigestTensorsResponse(digests=digests.digest_tensors(runner, list(request.tensors)))


@session_rpc
def find_damaged_weights(
    opened: OpenSession, request: pb.FindDamagedWeightsRequest
) -> pb.FindDamagedWeightsResponse:
    runner = opened.session.runner
    return pb.FindDamagedWeightsResponse(
        weights=[
            pb.DamagedWeight(
                description=weights.name_constant(runner.program, constant),
                nodes=weights.readers(runner.program, constant),
            )
            for constant in weights.damaged_constants(runner)
        ]
    )


@session_rpc
def set_diagnosing(
    opened: OpenSession, request: pb.SetDiagnosingRequest
) -> pb.SetDiagnosingResponse:
    opened.session.runner.is_diagnosing = request.diagnosing
    return pb.SetDiagnosingResponse()


@rpc
def compute_unrounded(
    call: Call, requests: Iterator[pb.ComputeUnroundedRequest]
) -> pb.ComputeUnroundedResponse:
    first = next(requests, pb.ComputeUnroundedRequest())
    session = call.server.session(first.session_id).session
    node = session.graph.nodes[session.node_names.index(first.node)]
    label = session.program.node_label(first.node)
    needed = {session.program.ids[each]: each for each in node.inputs if each and each.data is None}
    size = max((output.size for output in node.outputs), default=0)

    received = {index: bytearray() for index in needed}
    positions: list[int] = []
    for request in itertools.chain([first], requests):
        if request.data:
            if request.tensor not in needed:
                raise UsageError(f"tensor {request.tensor} is not an input of {label}")
            received[request.tensor] += request.data
            if len(received[request.tensor]) > needed[request.tensor].nbytes:
                break
        positions += request.positions
        if len(positions) > size or max(request.positions, default=-1) >= size:
            raise UsageError(f"the output of {label} has only {size:,} positions")

    values = {}
    for index, tensor in needed.items():
        if len(received[index]) != tensor.nbytes:
            raise UsageError(f"the input {tensor.name!r} of {label} takes {tensor.nbytes:,} bytes")
        values[tensor] = np.frombuffer(received[index], tensor.dtype).reshape(tensor.shape)
    unrounded = unrounded_results(session.graph, node, values)
    if unrounded is None:
        return pb.ComputeUnroundedResponse()
    results, tie_distances = (array.ravel()[positions].tolist() for array in unrounded)
    return pb.ComputeUnroundedResponse(results=results, tie_distances=tie_distances)


@session_rpc
def execute_timed(opened: OpenSession, request: pb.ExecuteTimedRequest) -> pb.ExecuteTimedResponse:
    session = opened.session
    runner = session.runner
    counters = runner.hold.info.counters
    clock = counters[0] if counters and counters[0].frequency_hz else None
    for attempt in runner.attempts():
        with attempt:
            if runner.cursor >= 0:
                runner.call(lib.NS_COMMAND_REWIND, False)
            flags = lib.NS_EXECUTE_TICKS if clock else 0
            records = runner.call(lib.NS_COMMAND_EXECUTE, session.last_node, 0, flags, 0)
    if clock is None:
        return pb.ExecuteTimedResponse()
    ticks = sum(
        struct.unpack_from("<iQ", body)[1] for kind, body in records if kind == lib.NS_RECORD_NODE
    )
    seconds = ticks / clock.frequency_hz
    return pb.ExecuteTimedResponse(
        timing=types.Timing(results_seconds=[seconds], number=1, clock=clock, ticks=[ticks])
    )


@session_rpc
def export_node(
    opened: OpenSession, request: pb.ExportNodeRequest
) -> Iterator[pb.ExportNodeResponse]:
    session = opened.session
    node = session.node_names.index(request.node)
    for path, data in export_node_sources(session.program, node).items():
        for offset, piece in chunks(data):
            yield pb.ExportNodeResponse(path="" if offset else path, data=piece)
