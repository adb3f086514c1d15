"""The calls that need no session."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from nodestep._model import Model
from nodestep._open_options import OpenOptions
from nodestep._rpc.connection import Connection
from nodestep._rpc.events import deliver
from nodestep._rpc.messages import target_from_wire
from nodestep._target import TargetInfo
from nodestep_proto.generated import debugger_pb2 as pb
from nodestep_proto.generated import doctor_pb2


@dataclass(frozen=True)
class Check:
    """One of `doctor`'s results."""

    name: str
    outcome: str
    summary: str
    advice: str | None
    figures: dict[str, float]


def check_limits(connection: Connection, model_bytes: int, options: OpenOptions) -> None:
    """Raises the error that the server would give after the upload of such a model."""
    request = pb.CheckLimitsRequest(model_bytes=model_bytes, options=options.to_wire())
    connection.call(request, pb.CheckLimitsResponse)


def describe_target(connection: Connection) -> TargetInfo:
    request = pb.DescribeTargetRequest()
    return target_from_wire(connection.call(request, pb.DescribeTargetResponse).target)


def describe_model(
    connection: Connection, files: Mapping[str, bytes], options: OpenOptions
) -> Model:
    request = pb.DescribeModelRequest(options=options.to_wire(), model_id=connection.upload(files))
    return Model(connection.call(request, pb.DescribeModelResponse).model)


def diagnose(
    connection: Connection, files: Mapping[str, bytes], options: OpenOptions
) -> Iterator[Check]:
    """Each check of the target, as it ends."""
    request = doctor_pb2.DiagnoseRequest(
        options=options.to_wire(), model_id=connection.upload(files)
    )
    for response in connection.stream(request, doctor_pb2.DiagnoseResponse):
        if response.HasField("event"):
            deliver(response.event)
            continue
        check = response.check
        outcome = doctor_pb2.CheckOutcome.Name(check.outcome).removeprefix("CHECK_OUTCOME_").lower()
        figures = dict(sorted(check.figures.items()))
        yield Check(check.name, outcome, check.summary, check.advice or None, figures)
