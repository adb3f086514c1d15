"""A question for a server's referee, and its answer."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nodestep._model import Array, Node
from nodestep_proto.generated import comparison_pb2 as pb
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.support.rounding import Rules


@dataclass(frozen=True)
class Question:
    """The fields are explained in JudgeNodeRequest."""

    node: Node
    inputs: Mapping[int, Array]
    found: Sequence[Array]
    expected: Sequence[Array] | None
    rules: Rules
    shares_kernel: bool = False
    target_may_quantize: bool = False
    resets_state: bool = False
    starting_state: Sequence[Array] = ()
    reads_session: bool = False
    adopts: Sequence[int] = ()


class OutputRuling(NamedTuple):
    wrong: Array | None
    other_wrong: Array | None
    right: Array | None
    is_exact: bool
    allowed: str


class Ruling(NamedTuple):
    outputs: Sequence[OutputRuling] = ()
    undecided: str = ""


def question_to_wire(
    question: Question, send: Callable[[Iterable[Array]], list[types.Tensor]]
) -> pb.JudgeNodeRequest:
    inputs = {} if question.reads_session else question.inputs
    expected = [] if question.reads_session else question.expected or []
    tensors = send([*question.starting_state, *question.found, *inputs.values(), *expected])
    state, tensors = (
        tensors[: len(question.starting_state)],
        tensors[len(question.starting_state) :],
    )
    count = len(question.found)
    return pb.JudgeNodeRequest(
        node=question.node.index,
        found=tensors[:count],
        inputs=dict(zip(inputs, tensors[count:], strict=False)),
        expected=tensors[count + len(inputs) :],
        reads_session=question.reads_session,
        adopts=question.adopts,
        shares_kernel=question.shares_kernel,
        target_may_quantize=question.target_may_quantize,
        resets_state=question.resets_state,
        starting_state=state,
        exact=question.rules.exact,
        tolerance=question.rules.tolerance,
        steps=None if question.rules.steps is None else int(min(question.rules.steps, 2**63)),
    )


def ruling_from_wire(question: Question, response: pb.JudgeNodeResponse) -> Ruling:
    outputs = []
    for found, each in zip(question.found, response.outputs, strict=False):
        right = None
        if each.HasField("right"):
            right = np.frombuffer(each.right, found.dtype).reshape(found.shape)
        wrong, other_wrong = (
            _mask(data, found) for data in (each.wrong_mask, each.other_wrong_mask)
        )
        outputs.append(OutputRuling(wrong, other_wrong, right, each.is_exact, each.allowed))
    return Ruling(outputs, response.undecided)


def _mask(data: bytes, like: Array) -> Array | None:
    if not data:
        return None
    packed = zlib.decompressobj().decompress(data, like.size // 8 + 1)
    bits = np.unpackbits(np.frombuffer(packed, np.uint8), count=like.size)
    return bits.astype(bool).reshape(like.shape)
