"""Calls that execute nodes and move tensors."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from contextlib import closing

from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import Error, UsageError
from nodestep_proto.generated import debugger_pb2 as pb
from nodestep_proto.tensors import bulk_prefix, chunks, dtype_to_wire, wire_bytes
from nodestep_server import limits
from nodestep_server.service import values
from nodestep_server.service.dispatch import Call, rpc, session_rpc
from nodestep_server.service.state import OpenSession

_MAX_STAGED = 4096
_CHUNK_OVERHEAD_BYTES = 256
"""Counted for each piece of a batch, so that a batch of tiny tensors is bounded too."""


@rpc
def write_tensor(call: Call, requests: Iterator[pb.WriteTensorRequest]) -> pb.WriteTensorResponse:
    first = next(requests, pb.WriteTensorRequest())
    opened = call.server.session(first.session_id)
    graph = opened.session.graph
    largest = max(tensor.nbytes for tensor in graph.tensors if tensor.is_known)
    with opened.taking_turn(call.abandoned):
        pieces = [first.data]
        size = len(pieces[0])
        for request in requests:
            pieces.append(request.data)
            size += len(pieces[-1])
            if size > largest:
                raise UsageError(f"no tensor of this model has more than {largest:,} bytes")
        # A call that fails leaves its tensors unused, so the oldest make room.
        room = max(limits.current().arena_bytes - size, 0)
        while sum(map(len, opened.staged.values())) > room or len(opened.staged) >= _MAX_STAGED:
            del opened.staged[next(iter(opened.staged))]
        handle = secrets.token_hex(8)
        opened.staged[handle] = b"".join(pieces)
    return pb.WriteTensorResponse(handle=handle)


@session_rpc
def read_tensor(opened: OpenSession, request: pb.ReadTensorRequest) -> Iterator[bytes]:
    """Yields each ReadTensorResponse already serialized."""
    session = opened.session
    for data in session.read_chunks(values.tensor_of_handle(session, request.handle)):
        yield bulk_prefix(len(data)) + data


@session_rpc
def set_inputs(opened: OpenSession, request: pb.SetInputsRequest) -> pb.SetInputsResponse:
    values.begin_pass(opened, request.inputs, request.request_id)
    return pb.SetInputsResponse()


@session_rpc
def reset_state(opened: OpenSession, request: pb.ResetStateRequest) -> pb.ResetStateResponse:
    opened.session.reset_state()
    return pb.ResetStateResponse()


@session_rpc
def execute_node(opened: OpenSession, request: pb.ExecuteNodeRequest) -> pb.ExecuteNodeResponse:
    session = opened.session
    session.execute(values.select(session.node_names, request.node))
    return pb.ExecuteNodeResponse(cursor=session.execution.cursor)


@session_rpc
def get_node_output(
    opened: OpenSession, request: pb.GetNodeOutputRequest
) -> pb.GetNodeOutputResponse:
    session = opened.session
    tensor = session.node_output(values.select(session.node_names, request.node), request.output)
    response = pb.GetNodeOutputResponse()
    values.read_into(response.tensor, session, tensor)
    return response


@session_rpc
def debug_get_output(
    opened: OpenSession, request: pb.DebugGetOutputRequest
) -> pb.DebugGetOutputResponse:
    session = opened.session
    node = values.select(session.node_names, request.node)
    tensor = session.node_output(node, request.output)
    data = session.debug_read(node, request.output, values.inline_bytes(tensor))
    response = pb.DebugGetOutputResponse()
    values.fill(response.tensor, session, tensor, data)
    return response


@session_rpc
def set_node_output(
    opened: OpenSession, request: pb.SetNodeOutputRequest
) -> pb.SetNodeOutputResponse:
    session = opened.session
    node = values.select(session.node_names, request.node)
    tensor = session.node_output(node, request.output)
    label = f"output {request.output} of {session.graph.label(node)}"
    session.replace(node, tensor, values.received(opened, label, tensor, request.tensor))
    return pb.SetNodeOutputResponse()


@session_rpc
def get_output(opened: OpenSession, request: pb.GetOutputRequest) -> pb.GetOutputResponse:
    session = opened.session
    tensor = session.graph.outputs[values.select(session.output_names, request.output)]
    response = pb.GetOutputResponse()
    values.read_into(response.tensor, session, tensor)
    return response


@session_rpc
def run(opened: OpenSession, request: pb.RunRequest) -> pb.RunResponse:
    session = opened.session
    if request.inputs:
        values.begin_pass(opened, request.inputs, request.request_id)
    session.execute(session.last_node)
    response, room = pb.RunResponse(), CHUNK_BYTES
    for tensor in session.graph.outputs:
        values.read_into(response.outputs.add(), session, tensor, room)
        room -= values.inline_bytes(tensor, room)
    return response


@session_rpc
def trace(opened: OpenSession, request: pb.TraceRequest) -> Iterator[pb.TraceResponse]:
    session = opened.session
    nodes = [values.select(session.node_names, selector) for selector in request.nodes]
    if request.inputs:
        values.begin_pass(opened, request.inputs, request.request_id)
    batch, size = pb.TraceResponse(), 0
    try:
        with closing(session.trace(nodes or range(session.last_node + 1))) as traced:
            for node, outputs, more_ready in traced:
                for output, data in enumerate(outputs):
                    for offset, piece in chunks(data):
                        if size and size + len(piece) > CHUNK_BYTES:
                            yield batch
                            batch, size = pb.TraceResponse(), 0
                        batch.chunks.add(node=node, output=output, offset_bytes=offset, data=piece)
                        size += len(piece) + _CHUNK_OVERHEAD_BYTES
                batch.finished_nodes.append(node)
                if not more_ready:
                    yield batch
                    batch, size = pb.TraceResponse(), 0
    except Error:
        # The nodes before a failure are what the user wants most.
        if batch.finished_nodes:
            yield batch
        raise
    if batch.finished_nodes:
        yield batch


@session_rpc
def get_graph_params(
    opened: OpenSession, request: pb.GetGraphParamsRequest
) -> Iterator[pb.GetGraphParamsResponse]:
    batch, size = pb.GetGraphParamsResponse(), 0
    for name, tensor in opened.session.weights().items():
        assert tensor.data is not None
        for offset, piece in chunks(wire_bytes(tensor.data)):
            if size and size + len(piece) > CHUNK_BYTES:
                yield batch
                batch, size = pb.GetGraphParamsResponse(), 0
            chunk = batch.chunks.add(name=name, offset_bytes=offset, data=piece)
            if offset == 0:
                chunk.dtype = dtype_to_wire(tensor.dtype)
                chunk.shape.extend(tensor.shape)
            size += len(piece) + len(name) + _CHUNK_OVERHEAD_BYTES
    yield batch
