"""Calls that read and set a model's state."""

from __future__ import annotations

from collections.abc import Iterator

from nodestep_proto.errors import UsageError
from nodestep_proto.generated import state_pb2 as pb
from nodestep_proto.tensors import chunks
from nodestep_server.service import values
from nodestep_server.service.dispatch import session_rpc
from nodestep_server.service.state import OpenSession


@session_rpc
def get_model_state(
    opened: OpenSession, request: pb.GetModelStateRequest
) -> Iterator[pb.GetModelStateResponse]:
    session = opened.session
    if request.first:
        state = {tensor: tensor.first_bytes() for tensor in session.graph.states}
    else:
        state = dict(session.execution.state(at_start=request.at_start))
    for tensor, data in state.items():
        for _, piece in chunks(data):
            yield pb.GetModelStateResponse(tensor=session.ids[tensor], data=piece)


@session_rpc
def set_model_state(
    opened: OpenSession, request: pb.SetModelStateRequest
) -> pb.SetModelStateResponse:
    session = opened.session
    tensors = {session.ids[tensor]: tensor for tensor in session.graph.states}
    state = {}
    for given in request.values:
        if given.tensor not in tensors:
            raise UsageError(f"tensor {given.tensor} is not part of the model's state")
        tensor = tensors[given.tensor]
        state[tensor] = values.received(opened, f"state {tensor.name!r}", tensor, given.value)
    session.set_state(state)
    return pb.SetModelStateResponse()


@session_rpc
def list_replaced(opened: OpenSession, request: pb.ListReplacedRequest) -> pb.ListReplacedResponse:
    session = opened.session
    replaced = session.execution.replaced()
    return pb.ListReplacedResponse(tensors=sorted(session.ids[tensor] for tensor in replaced))
