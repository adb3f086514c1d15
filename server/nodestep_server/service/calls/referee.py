"""The call that asks the referee about a node."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import UsageError
from nodestep_proto.generated import comparison_pb2 as pb
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.support.rounding import differing
from nodestep_server.model.graph import Array, Tensor
from nodestep_server.service.dispatch import session_rpc
from nodestep_server.service.state import OpenSession
from nodestep_server.service.values import received_array, rules_of

if TYPE_CHECKING:
    from nodestep_server.referee.judging import Case, OutputRuling


@session_rpc
def judge_node(opened: OpenSession, request: pb.JudgeNodeRequest) -> pb.JudgeNodeResponse:
    from nodestep_server.referee.judging import Referee

    session = opened.session
    index = session.node_names.index(request.node)
    case = _case(opened, index, request)
    if opened.referee is None or request.resets_state:
        opened.referee = Referee(session.graph, _starting_state(opened, request))
    ruling = opened.referee.judge(case)
    for output in request.adopts:
        tensor = session.node_output(index, output)
        session.replace(index, tensor, case.found[output].tobytes())
    room = CHUNK_BYTES // max(len(case.found), 1)
    outputs = [
        _message(case, *pair, room) for pair in zip(ruling.outputs, case.found, strict=False)
    ]
    return pb.JudgeNodeResponse(outputs=outputs, undecided=ruling.undecided)


def _case(opened: OpenSession, index: int, request: pb.JudgeNodeRequest) -> Case:
    from nodestep_server.referee.judging import Case

    session = opened.session
    node, label = session.graph.nodes[index], session.graph.label(index)

    def given(tensors: Sequence[Tensor], values: Sequence[types.Tensor]) -> list[Array]:
        if len(values) != len(tensors):
            raise UsageError(f"{label} has {len(tensors)} outputs, but {len(values)} were given")
        pairs = zip(tensors, values, strict=True)
        return [received_array(opened, each, value) for each, value in pairs]

    def read(tensor: Tensor) -> Array:
        return tensor.array(session.read(tensor, 0, tensor.nbytes))

    needed = {k: each for k, each in enumerate(node.inputs) if each and each.data is None}
    expected = given(node.outputs, request.expected) if request.expected else None
    if request.reads_session:
        session.execute(index)
        inputs = {each: read(each) for each in needed.values() if not each.is_unread_weight}
        expected = list(map(read, node.outputs))
    else:
        # Without one of them, the formula finds that the node cannot be judged.
        sent = {k: each for k, each in needed.items() if k in request.inputs}
        values = given(list(sent.values()), [request.inputs[k] for k in sent])
        inputs = dict(zip(sent.values(), values, strict=True))
    found = given(node.outputs, request.found)
    return Case(
        node,
        inputs,
        found,
        expected,
        rules_of(request),
        request.shares_kernel,
        request.target_may_quantize,
    )


def _starting_state(opened: OpenSession, request: pb.JudgeNodeRequest) -> dict[Tensor, Array]:
    states, values = opened.session.graph.states, request.starting_state
    if values and len(values) != len(states):
        raise UsageError(f"the model has {len(states)} state tensors, but {len(values)} were given")
    pairs = zip(states, values, strict=False)
    return {each: received_array(opened, each, value) for each, value in pairs}


def _message(case: Case, ruling: OutputRuling, found: Array, room: int) -> pb.OutputRuling:
    message = pb.OutputRuling(
        wrong_mask=_mask(ruling.wrong), other_wrong_mask=_mask(ruling.other_wrong)
    )
    if message.wrong_mask or message.other_wrong_mask:
        message.allowed = ruling.allowed
    if ruling.right is not None:
        message.is_exact = not differing(found, ruling.right).any()
        is_unguided = case.expected is None or case.shares_kernel or message.other_wrong_mask
        if message.wrong_mask and is_unguided and ruling.right.nbytes <= room:
            message.right = ruling.right.tobytes()
    return message


def _mask(mask: Array) -> bytes:
    return zlib.compress(np.packbits(mask.ravel()).tobytes()) if mask.any() else b""
