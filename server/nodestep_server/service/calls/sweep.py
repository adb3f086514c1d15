"""The calls that generate nodes for a sweep."""

from __future__ import annotations

from typing import TYPE_CHECKING

from nodestep_proto.errors import LimitError, UsageError
from nodestep_proto.generated import sweep_pb2 as pb
from nodestep_server.model.options import ModelOptions
from nodestep_server.service.dispatch import Call, rpc

if TYPE_CHECKING:
    from nodestep_server.sweep.subjects import Subject

_MOST_CASES = 5000


@rpc
def plan_sweep(call: Call, request: pb.PlanSweepRequest) -> pb.PlanSweepResponse:
    _require_few(request.random_cases)
    response = pb.PlanSweepResponse()
    for subject in _subjects(request.settings):
        planned = response.subjects.add(kernel=subject.kernel, op=subject.op)
        with call.server.cpu.turn(call.abandoned):
            cases, planned.problem = subject.plan(request.random_cases)
        planned.format = subject.format if cases else ""
        for case in cases:
            planned.cases.add(picks=case)
        for choice in subject.choices:
            values = map(str, choice.values)
            planned.choices.add(name=choice.name, values=values, is_ordered=choice.is_ordered)
    return response


@rpc
def generate_nodes(call: Call, request: pb.GenerateNodesRequest) -> pb.GenerateNodesResponse:
    _require_few(len(request.cases))
    request.settings.ops[:] = [request.op]
    subject = next(
        (each for each in _subjects(request.settings) if each.kernel == request.kernel), None
    )
    if subject is None or subject.lacks_onnx:
        raise UsageError(f"this sweep has no cases of {request.op!r} for {request.kernel!r}")
    cases = [tuple(case.picks) for case in request.cases]
    counts = [len(choice.values) for choice in subject.choices]
    for case in cases:
        if len(case) != len(counts) or any(map(int.__ge__, case, counts)):
            raise UsageError(f"expected picks that are less than {counts}, found {list(case)}")
    with call.server.cpu.turn(call.abandoned):
        model, taken, considered = subject.model(cases)
    return pb.GenerateNodesResponse(model=model, taken=taken, considered=considered)


def _subjects(settings: pb.SweepSettings) -> list[Subject]:
    # It needs the C extension, which a server of engines does without.
    from nodestep_server.sweep.subjects import find_subjects

    ops = list(dict.fromkeys(settings.ops))
    return find_subjects(ModelOptions.from_wire(settings.options), ops, settings.seed)


def _require_few(cases: int) -> None:
    if cases > _MOST_CASES:
        raise LimitError(
            f"{cases:,} cases were asked for, and the most is {_MOST_CASES:,}: "
            "sweep again with another seed for more"
        )
