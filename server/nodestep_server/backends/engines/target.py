"""An engine as a target."""

from __future__ import annotations

import importlib.metadata
import platform
from collections.abc import Iterator
from contextlib import ExitStack, closing

from nodestep_proto.errors import Error, ModelError, UsageError
from nodestep_proto.generated import doctor_pb2
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.model_files.tvm import VM_FORMAT
from nodestep_proto.support.extras import require_module
from nodestep_server import limits
from nodestep_server.backends import checks
from nodestep_server.backends.base import Caller, Execution, Plan, Target, TargetSettings
from nodestep_server.backends.engines import failures, parts
from nodestep_server.backends.engines.catalog import ENGINES
from nodestep_server.backends.engines.drivers.base import Settings
from nodestep_server.backends.engines.execution import EngineExecution
from nodestep_server.backends.engines.instances import Host
from nodestep_server.backends.engines.process import LOAD_TIMEOUT_S, EngineError, EngineProcess
from nodestep_server.backends.engines.shapes import fill_in_shapes
from nodestep_server.backends.engines.timing import CLOCK
from nodestep_server.backends.engines.tvm_vm.execution import open_execution
from nodestep_server.backends.engines.tvm_vm.machine import LoadedLibrary
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.graph import Graph
from nodestep_server.model.importers import import_model
from nodestep_server.model.options import ModelOptions

ENGINE_CAPABILITIES = ("time_node", "time_pass")


class EngineTarget(Target):
    def __init__(self, name: str, settings: TargetSettings) -> None:
        if name not in ENGINES:
            raise UsageError(f"there is no engine {name!r}: choose from {', '.join(ENGINES)}")
        self._engine, self._settings = ENGINES[name], settings

    def describe(self) -> types.TargetInfo:
        return types.TargetInfo(
            name=self._engine.name,
            facts={"cpu": platform.machine(), "engine": self._title(ModelOptions())},
            counters=[CLOCK],
            capabilities=ENGINE_CAPABILITIES,
        )

    def loads_native_code(self, options: ModelOptions) -> bool:
        return any(self._engine.option(*each).is_native for each in options.engine_options.items())

    def plan(self, bundle: Bundle, graph: Graph, options: ModelOptions, caller: Caller) -> Plan:
        engine = self._engine
        if graph.format != engine.model_format:
            raise UsageError(
                f"{engine.name} runs {engine.model_format} models, and {bundle.name} is "
                f"{graph.format}"
            )
        self._check(options)
        title, faults = self._title(options), engine.faults_in(graph)
        is_believed = options.engine_role == types.ENGINE_ROLE_TRUSTED_OUTPUTS
        if refusal := faults.refusal or (faults.distrust if is_believed else ""):
            raise ModelError(f"{engine.name} cannot run {bundle.name}: {refusal}")
        kernels = dict.fromkeys(range(len(graph.nodes)), engine.name)
        kernels |= dict.fromkeys(parts.Cutter(graph).weight_nodes, "")
        return Plan(kernels=kernels, engine=title)

    def open(
        self, bundle: Bundle, graph: Graph, options: ModelOptions, caller: Caller
    ) -> Execution:
        plan, info = self.plan(bundle, graph, options, caller), self.describe()
        info.facts["engine"] = plan.engine
        timeout_s = options.node_timeout_s or self._settings.node_timeout_s
        if graph.format == VM_FORMAT:
            library = LoadedLibrary(bundle, options, timeout_s, caller.abandoned)
            return open_execution(library, options.shapes, info, caller)
        for tensor in graph.inputs:
            if not tensor.is_known:
                raise ModelError(f"{bundle.name}: {tensor.problem}")
        largest = max((each.nbytes for each in graph.tensors if each.is_known), default=0)
        limits.require("arena_bytes", largest, "the model has a tensor of {} bytes")
        is_plain = options.engine_role == types.ENGINE_ROLE_TRUSTED_NODES
        settings = Settings(
            threads=options.threads,
            options=dict(options.engine_options),
            trusted=bool(options.engine_role),
            delegates=not is_plain,
            optimizes=not is_plain,
        )
        host = Host(self._engine, bundle, graph.copy(), options.signature, timeout_s, caller)
        with ExitStack() as undo, caller.cpu_turn():
            undo.callback(host.close)
            try:
                fill_in_shapes(host, settings)
                execution = EngineExecution(host, settings, info, plan, caller)
            except EngineError as error:
                raise failures.explain_load(host, settings, error) from error
            undo.pop_all()
        return execution

    def diagnose(
        self, bundle: Bundle | None, options: ModelOptions, caller: Caller
    ) -> Iterator[doctor_pb2.Check]:
        self._check(options)
        try:
            title = self._title(options)
            with closing(EngineProcess(self._engine.driver_module, caller.abandoned)) as process:
                process.ask("start", timeout_s=LOAD_TIMEOUT_S)
        except (Error, EngineError) as error:
            advice = f"Install a build of {self._engine.package} that suits the server's machine"
            yield checks.failed("engine", str(error), advice)
            return
        yield checks.ok("engine", f"{title} starts on {platform.machine()}")
        if bundle is None:
            yield checks.skipped("model", "no model was given", "Give one to see it loaded and run")
            return
        try:
            with closing(self.open(bundle, import_model(bundle, options), options, caller)) as run:
                run.begin_pass({tensor: bytes(tensor.nbytes) for tensor in run.graph.inputs})
                run.execute(len(run.graph.nodes) - 1)
        except Error as error:
            yield checks.failed("model", str(error), "Try other engine options, or another engine")
        else:
            yield checks.ok("model", f"{bundle.name} runs on zeros; compare checks its results")

    def _check(self, options: ModelOptions) -> None:
        engine, given = self._engine, options.engine_options
        if options.kernel_set or options.kernel_files or options.cflags or options.ldflags:
            raise UsageError(
                f"{engine.name} has its own kernels, so kernels, cflags and ldflags do not apply"
            )
        if options.alignment:
            raise UsageError(f"{engine.name} lays out its own memory, so its alignment is fixed")
        if options.threads > 1 and not engine.has_threads:
            raise UsageError(
                f"{engine.name} runs on one thread, so it cannot use {options.threads}"
            )
        for key, value in given.items():
            engine.option(key, value)
            if key.startswith("delegate.") and "delegate" not in given:
                raise UsageError(f"{key} is for a delegate: also give delegate=LIBRARY")

    def _title(self, options: ModelOptions) -> str:
        engine = self._engine
        require_module(engine.module, f"the engine {engine.name}")
        # Builds for other hardware have names of their own, such as onnxruntime-gpu.
        names = [engine.package]
        if not any(importlib.metadata.distributions(name=engine.package)):
            names = importlib.metadata.packages_distributions().get(engine.module, [])
        version = importlib.metadata.version(names[0]) if names else "of unknown version"
        settings = [f"{key}={value}" for key, value in sorted(options.engine_options.items())]
        if options.threads > 1:
            settings.append(f"{options.threads} threads")
        title = f"{engine.name} {version}"
        return f"{title} ({', '.join(settings)})" if settings else title
