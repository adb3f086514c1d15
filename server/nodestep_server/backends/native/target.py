"""Our C runtime as a backend: it compiles a graph for a platform, and loads the image there."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from nodestep_proto.errors import UsageError
from nodestep_proto.generated import doctor_pb2
from nodestep_proto.generated import types_pb2 as types
from nodestep_server import limits
from nodestep_server.backends.base import Caller, Execution, Plan, Target, TargetSettings
from nodestep_server.backends.native.execution import NativeExecution, with_capabilities
from nodestep_server.backends.native.plan import plan_of
from nodestep_server.backends.native.targets import open_platform
from nodestep_server.compiler import Program, compile_graph, compile_model
from nodestep_server.lowering.tuning import Machine
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.graph import Graph
from nodestep_server.model.options import ModelOptions


class NativeTarget(Target):
    def __init__(self, url: str, settings: TargetSettings) -> None:
        self._platform = open_platform(url, settings)
        self.uses_server_cpu = url == "local"

    def describe(self) -> types.TargetInfo:
        return with_capabilities(self._platform.describe())

    def close(self) -> None:
        self._platform.close()

    def open(
        self, bundle: Bundle, graph: Graph, options: ModelOptions, caller: Caller
    ) -> Execution:
        with ExitStack() as undo:
            hold = self._platform.acquire(options, caller.events, caller.abandoned)
            undo.callback(hold.release)
            with caller.cpu_turn():
                program = compile_graph(bundle, graph, options, hold.machine(options))
            arena_bytes = program.tables.header.arena_bytes
            limits.require("arena_bytes", arena_bytes, "the model needs an arena of {} bytes")
            execution = NativeExecution(hold, program, caller)
            if options.alignment and execution.program.tables is not program.tables:
                raise UsageError(
                    "the board's flash fixes where the tensors lie, so they cannot be aligned "
                    "otherwise. Flash generic firmware (--arena), or use an emulated board"
                )
            undo.pop_all()
        return execution

    def plan(self, bundle: Bundle, graph: Graph, options: ModelOptions, caller: Caller) -> Plan:
        def compile_for(machine: Machine) -> Program:
            with caller.cpu_turn():
                return compile_graph(bundle, graph, replace(options, partial=True), machine)

        return plan_of(self._platform.plan(options, compile_for, caller.abandoned))

    def diagnose(
        self, bundle: Bundle | None, options: ModelOptions, caller: Caller
    ) -> Iterator[doctor_pb2.Check]:
        from nodestep_server.backends.native import doctor

        plain = replace(options, kernel_set="reference", kernel_files={}, cflags=(), ldflags=())

        def compile_for(machine: Machine, reference: bool) -> Program:
            assert bundle is not None
            with caller.cpu_turn():
                return compile_model(bundle, plain if reference else options, machine)

        return doctor.diagnose(self._platform, options, compile_for if bundle else None, caller)
