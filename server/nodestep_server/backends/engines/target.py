"""An engine as a target."""

from __future__ import annotations

import importlib.metadata
import platform
from collections.abc import Iterator
from contextlib import ExitStack

from nodestep_proto.errors import Error, ModelError, UsageError
from nodestep_proto.generated import doctor_pb2
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.support.extras import require_module
from nodestep_server.backends import checks
from nodestep_server.backends.base import Caller, Execution, Plan, Target, TargetSettings
from nodestep_server.backends.engines import parts
from nodestep_server.backends.engines.catalog import ENGINES
from nodestep_server.backends.engines.drivers.base import Settings
from nodestep_server.backends.engines.execution import EngineExecution
from nodestep_server.backends.engines.instances import Host
from nodestep_server.backends.engines.process import EngineError
from nodestep_server.backends.engines.shapes import fill_in_shapes
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.graph import Graph
from nodestep_server.model.options import ModelOptions


class EngineTarget(Target):
    def __init__(self, name: str, settings: TargetSettings) -> None:
        if name not in ENGINES:
            raise UsageError(f"there is no engine {name!r}: choose from {', '.join(ENGINES)}")
        self._engine, self._settings = ENGINES[name], settings

    def describe(self) -> types.TargetInfo:
        engine = self._engine
        require_module(engine.module, f"the engine {engine.name}")
        facts = {"cpu": platform.machine(), "version": importlib.metadata.version(engine.package)}
        return types.TargetInfo(name=engine.name, facts=facts)

    def plan(self, bundle: Bundle, graph: Graph, options: ModelOptions, caller: Caller) -> Plan:
        engine = self._engine
        if graph.format != engine.model_format:
            raise UsageError(
                f"{engine.name} runs {engine.model_format} models, and {bundle.name} is "
                f"{graph.format}"
            )
        faults = engine.faults_in(graph)
        if refusal := faults.refusal or (faults.distrust if options.engine_role else ""):
            raise ModelError(f"{engine.name} cannot run {bundle.name}: {refusal}")
        excuses = dict(faults.excuses)
        handles = parts.handles(graph)
        for index, node in enumerate(graph.nodes):
            if handles.intersection(node.outputs):
                excuses[index] = f"{engine.name} has no value for it"
        return Plan(kernels=dict.fromkeys(range(len(graph.nodes)), engine.name), excuses=excuses)

    def open(
        self, bundle: Bundle, graph: Graph, options: ModelOptions, caller: Caller
    ) -> Execution:
        plan, info = self.plan(bundle, graph, options, caller), self.describe()
        for tensor in graph.inputs:
            if not tensor.is_known:
                raise ModelError(f"{bundle.name}: {tensor.problem}")
        is_plain = options.engine_role == types.ENGINE_ROLE_TRUSTED_NODES
        settings = Settings(
            threads=options.threads,
            options={},
            trusted=bool(options.engine_role),
            delegates=not is_plain,
            optimizes=not is_plain,
        )
        timeout_s = options.node_timeout_s or self._settings.node_timeout_s
        host = Host(self._engine, bundle, graph.copy(), options.signature, timeout_s)
        host.abandoned = caller.abandoned
        with ExitStack() as undo, caller.cpu_turn():
            undo.callback(host.close)
            try:
                fill_in_shapes(host, settings._replace(optimizes=False))
                execution = EngineExecution(host, settings, info, plan, caller)
            except EngineError as error:
                raise ModelError(f"{info.name} cannot run {bundle.name}: {error}") from error
            undo.pop_all()
        return execution

    def diagnose(
        self, bundle: Bundle | None, options: ModelOptions, caller: Caller
    ) -> Iterator[doctor_pb2.Check]:
        try:
            info = self.describe()
        except Error as error:
            yield checks.failed("engine", str(error), "Install it on the server's machine.")
        else:
            yield checks.ok("engine", f"{info.name} {info.facts['version']} is installed")
