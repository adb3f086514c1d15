"""The server's own CPU, where nodestep was installed without its C runtime."""

from __future__ import annotations

from collections.abc import Iterator

from nodestep_proto.errors import TargetError
from nodestep_proto.generated import doctor_pb2
from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.base import Caller, Execution, Plan, Target
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.graph import Graph
from nodestep_server.model.options import ModelOptions


class UnavailableTarget(Target):
    """It runs nothing, but lets the server list models and run engines."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def describe(self) -> types.TargetInfo:
        return types.TargetInfo(name="local")

    def open(
        self, bundle: Bundle, graph: Graph, options: ModelOptions, caller: Caller
    ) -> Execution:
        raise TargetError(self._reason)

    def plan(self, bundle: Bundle, graph: Graph, options: ModelOptions, caller: Caller) -> Plan:
        return Plan(problems=dict.fromkeys(range(len(graph.nodes)), self._reason))

    def diagnose(
        self, bundle: Bundle | None, options: ModelOptions, caller: Caller
    ) -> Iterator[doctor_pb2.Check]:
        raise TargetError(self._reason)
