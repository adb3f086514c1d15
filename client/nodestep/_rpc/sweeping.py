"""The calls that generate nodes for a sweep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nodestep._open_options import OpenOptions
from nodestep._rpc.connection import Connection
from nodestep_proto.generated import sweep_pb2 as pb

Picks = tuple[int, ...]
"""For each choice, the position of its value."""

_CASES_PER_CALL = 512


class Choice(NamedTuple):
    name: str
    values: tuple[str, ...]
    """The simplest first."""
    is_ordered: bool


@dataclass(frozen=True)
class Subject:
    """As the message SweepSubject."""

    kernel: str
    op: str
    choices: tuple[Choice, ...]
    cases: tuple[Picks, ...]
    problem: str
    file_name: str
    """For its models."""


class NodeSource:
    def __init__(
        self, connection: Connection, options: OpenOptions, ops: Sequence[str], seed: int
    ) -> None:
        self._connection = connection
        self._settings = pb.SweepSettings(options=options.to_wire(), ops=ops, seed=seed)

    def subjects(self, random_cases: int) -> list[Subject]:
        request = pb.PlanSweepRequest(settings=self._settings, random_cases=random_cases)
        return [
            Subject(
                subject.kernel,
                subject.op,
                tuple(Choice(c.name, tuple(c.values), c.is_ordered) for c in subject.choices),
                tuple(tuple(case.picks) for case in subject.cases),
                subject.problem,
                f"model.{subject.format}",
            )
            for subject in self._connection.call(request, pb.PlanSweepResponse).subjects
        ]

    def model(self, subject: Subject, cases: Sequence[Picks]) -> tuple[bytes, list[int], int]:
        """The file, the positions of the cases that it has, and how many were looked at."""
        request = pb.GenerateNodesRequest(
            settings=self._settings,
            kernel=subject.kernel,
            op=subject.op,
            cases=[pb.SweepCase(picks=each) for each in cases[:_CASES_PER_CALL]],
        )
        response = self._connection.call(request, pb.GenerateNodesResponse)
        return response.model, list(response.taken), response.considered
