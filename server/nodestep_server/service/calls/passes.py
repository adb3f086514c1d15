"""Calls that save a pass and go back to it."""

from __future__ import annotations

from collections.abc import Iterator

from nodestep_proto.generated import passes_pb2 as pb
from nodestep_proto.tensors import chunks
from nodestep_server.service.dispatch import session_rpc
from nodestep_server.service.state import OpenSession


@session_rpc
def save_pass(opened: OpenSession, request: pb.SavePassRequest) -> pb.SavePassResponse:
    return pb.SavePassResponse(pass_id=opened.session.save_pass())


@session_rpc
def restore_pass(opened: OpenSession, request: pb.RestorePassRequest) -> pb.RestorePassResponse:
    opened.session.restore_pass(request.pass_id)
    opened.pass_request_id = request.request_id
    return pb.RestorePassResponse()


@session_rpc
def get_inputs(opened: OpenSession, request: pb.GetInputsRequest) -> Iterator[pb.GetInputsResponse]:
    held = opened.session.execution.inputs()
    for index, tensor in enumerate(opened.session.graph.inputs):
        if tensor in held:
            for _, piece in chunks(held[tensor]):
                yield pb.GetInputsResponse(input=index, data=piece)
