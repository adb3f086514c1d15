"""Selectors, tensors and rules, between their messages and the session."""

from __future__ import annotations

from collections.abc import Sequence

from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import StaleTensorError, UsageError
from nodestep_proto.generated import debugger_pb2 as pb
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.generated.comparison_pb2 import CheckAsShippedRequest, JudgeNodeRequest
from nodestep_proto.names import Names
from nodestep_proto.support.rounding import Rules
from nodestep_proto.tensors import dtype_from_wire, dtype_to_wire, require_match
from nodestep_server.model.graph import Array, Tensor
from nodestep_server.service.state import OpenSession
from nodestep_server.session import Session


def select(names: Names, selector: types.Selector) -> int:
    key = selector.WhichOneof("key")
    if key is None:
        raise UsageError("a selector needs an index or a name")
    return names.index(getattr(selector, key))


def received(opened: OpenSession, label: str, tensor: Tensor, value: types.Tensor) -> bytes:
    """The bytes of a value that a client gave for `tensor`."""
    data = value.data
    if value.HasField("handle"):
        if value.handle not in opened.staged:
            raise UsageError(f"the handle given for {label} is unknown, or has been used")
        data = opened.staged.pop(value.handle)
    require_match(label, (tensor.dtype, tensor.shape), (dtype_from_wire(value.dtype), value.shape))
    if len(data) != tensor.nbytes:
        raise UsageError(f"{label} takes {tensor.nbytes:,} bytes, but {len(data):,} were given")
    require_valid(label, tensor, data)
    return data


def require_valid(label: str, tensor: Tensor, data: bytes) -> None:
    if tensor.dtype.kind == "b" and data.translate(None, b"\0\1"):
        raise UsageError(f"{label} is bool, but was given bytes other than 0 and 1")


def received_array(opened: OpenSession, tensor: Tensor, value: types.Tensor) -> Array:
    return tensor.array(received(opened, repr(tensor.name), tensor, value))


def rules_of(request: JudgeNodeRequest | CheckAsShippedRequest) -> Rules:
    return Rules(
        request.exact,
        request.tolerance if request.HasField("tolerance") else None,
        request.steps if request.HasField("steps") else None,
    )


def given_inputs(opened: OpenSession, inputs: Sequence[pb.Input]) -> dict[Tensor, bytes]:
    session = opened.session
    values: dict[Tensor, bytes] = {}
    for given in inputs:
        index = select(session.input_names, given.input)
        tensor = session.graph.inputs[index]
        label = f"input {index} ({tensor.name!r})"
        if tensor in values:
            raise UsageError(f"{label} was given twice")
        values[tensor] = received(opened, label, tensor, given.tensor)
    return values


def begin_pass(opened: OpenSession, inputs: Sequence[pb.Input], request_id: int) -> None:
    if request_id and request_id == opened.pass_request_id:
        return
    session, values = opened.session, given_inputs(opened, inputs)
    epoch = session.execution.epoch
    try:
        session.begin_pass(values)
    finally:
        if session.execution.epoch != epoch:
            opened.pass_request_id = request_id


def inline_bytes(tensor: Tensor, room: int = CHUNK_BYTES) -> int:
    """How much of a tensor to read for a unary reply: all of it, or none if it goes by handle."""
    return tensor.nbytes if tensor.nbytes <= room else 0


def fill(value: types.Tensor, session: Session, tensor: Tensor, data: bytes) -> None:
    """In place, since a reply would copy a message that it was given."""
    value.dtype = dtype_to_wire(tensor.dtype)
    value.shape.extend(tensor.shape)
    if len(data) == tensor.nbytes:
        value.data = data
    else:
        value.handle = f"{session.execution.epoch}:{session.ids[tensor]}"


def read_into(
    value: types.Tensor, session: Session, tensor: Tensor, room: int = CHUNK_BYTES
) -> None:
    fill(value, session, tensor, session.read(tensor, 0, inline_bytes(tensor, room)))


def tensor_of_handle(session: Session, handle: str) -> Tensor:
    epoch, _, index = handle.partition(":")
    readable = [*session.graph.outputs, *(t for node in session.graph.nodes for t in node.outputs)]
    tensor = next((each for each in readable if str(session.ids[each]) == index), None)
    if tensor is None:
        raise UsageError(f"{handle!r} is not a handle that this session gave out")
    if epoch != str(session.execution.epoch):
        raise StaleTensorError(
            f"{tensor.name!r} may have changed since this handle was given out: ask for it again"
        )
    return tensor
