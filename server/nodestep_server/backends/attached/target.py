"""gdb://HOST:PORT and qemu:BOARD, with --elf. Only the server's operator names them."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from nodestep_proto.errors import Error, LimitError, ModelError, UsageError
from nodestep_proto.generated import doctor_pb2
from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.attached import doctor
from nodestep_server.backends.attached.address import Address
from nodestep_server.backends.attached.connection import Connection
from nodestep_server.backends.attached.driver import MicroDriver
from nodestep_server.backends.attached.execution import AttachedExecution
from nodestep_server.backends.attached.flatbuffer import Flatbuffer
from nodestep_server.backends.attached.program import Program, open_program
from nodestep_server.backends.attached.weights import how_models_differ
from nodestep_server.backends.base import Caller, Cancelled, Plan, Target, TargetSettings
from nodestep_server.backends.checks import failed, ok, skipped
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.graph import Graph
from nodestep_server.model.importers import import_model
from nodestep_server.model.options import ModelOptions

_RETRY_S = 0.1


class AttachedTarget(Target):
    uses_server_cpu = False

    def __init__(self, url: str, settings: TargetSettings) -> None:
        self._address, self._settings = Address.parse(url), settings
        if not settings.elf:
            raise UsageError(f"{self._address.name} needs the program's ELF file: add --elf FILE")
        self._elf = Path(settings.elf)
        open_program(self._elf)
        self._in_use = threading.Lock()

    def describe(self) -> types.TargetInfo:
        return types.TargetInfo(name=self._address.name, facts={"runtime": "TFLite Micro"})

    def open(
        self, bundle: Bundle, graph: Graph, options: ModelOptions, caller: Caller
    ) -> AttachedExecution:
        _refuse_options(self._address.name, graph, options)
        # The file is read anew, since it changes whenever the user rebuilds.
        program = open_program(self._elf)
        models = _require_model_in(program, bundle, graph)
        with ExitStack() as undo:
            connection = self._connect(program, options, caller)
            undo.callback(connection.leave)
            connection.check_program(models)
            execution = self._attach(connection, bundle, graph, options, caller)
            undo.pop_all()
        return execution

    def plan(self, bundle: Bundle, graph: Graph, options: ModelOptions, caller: Caller) -> Plan:
        """Only the running program knows its plan, so this halts it for a moment."""
        with closing(self.open(bundle, graph, options, caller)) as execution:
            driver = execution.driver
            notes = [f"the model is at {driver.model:#x}", driver.arena.describe()]
            return replace(execution.plan, notes=notes)

    def diagnose(
        self, bundle: Bundle | None, options: ModelOptions, caller: Caller
    ) -> Iterator[doctor_pb2.Check]:
        with ExitStack() as resources:
            stage = "elf"
            try:
                program = open_program(self._elf)
                yield doctor.elf(program)
                stage = "link"
                connection = self._connect(program, options, caller)
                resources.callback(connection.leave)
                yield doctor.link(connection)
                stage = "build"
                connection.check_program([each.data for each in program.models])
                yield from doctor.chip(connection)
                stage = "model"
                if not (bundle or program.models):
                    advice = "Give the model that the program loads: nodestep doctor MODEL"
                    yield skipped("model", f"{program.name} holds no model", advice)
                    return
                bundle = bundle or Bundle.read(self._elf)
                graph = import_model(bundle, options)
                _refuse_options(self._address.name, graph, options)
                _require_model_in(program, bundle, graph)
                yield ok("model", f"{bundle.name}, with {len(graph.nodes):,} nodes")
                stage = "inference"
                execution = self._attach(connection, bundle, graph, options, caller)
                resources.callback(execution.close)
                yield from doctor.interpreter(execution)
                stage = "stepping"
                yield from doctor.stepping(execution)
            except Error as error:
                yield failed(stage, str(error), "")

    def _connect(self, program: Program, options: ModelOptions, caller: Caller) -> Connection:
        if self._address.board:  # Each session has an emulator to itself.
            return Connection(self._address, program, options.wait_s, caller)
        deadline = time.monotonic() + options.wait_s
        while not self._in_use.acquire(timeout=_RETRY_S):
            if caller.abandoned():
                raise Cancelled
            if time.monotonic() > deadline:
                raise LimitError(
                    f"{self._address.name} is in use by another session. To wait for it, give "
                    "--wait SECONDS"
                )
        with ExitStack() as undo:
            undo.callback(self._in_use.release)
            connection = Connection(self._address, program, options.wait_s, caller)
            connection.after_leaving = undo.pop_all().close
        return connection

    def _attach(
        self,
        connection: Connection,
        bundle: Bundle,
        graph: Graph,
        options: ModelOptions,
        caller: Caller,
    ) -> AttachedExecution:
        timeout_s = options.node_timeout_s or self._settings.node_timeout_s
        driver = MicroDriver(connection, Flatbuffer.read(bundle.main), graph, timeout_s)
        return AttachedExecution(driver, graph, caller)


def _refuse_options(name: str, graph: Graph, options: ModelOptions) -> None:
    if graph.format != "tflite":
        raise ModelError(f"{name} runs TFLite Micro, and this is a {graph.format} model")
    if not graph.nodes:
        raise ModelError("the model has no node to stop at")
    given = {
        "--kernels": options.kernel_set or options.kernel_files,
        "--cflags": options.cflags,
        "--ldflags": options.ldflags,
        "--threads": options.threads > 1,
        "--signature": options.signature,
        "another alignment": options.alignment,
    }
    for option, value in given.items():
        if value:
            raise UsageError(f"{option} does not apply to {name}, whose program is already built")


def _require_model_in(program: Program, bundle: Bundle, graph: Graph) -> list[bytes]:
    """Gives the file's models. One that has none loads its model as it runs."""
    if program.addresses_of(bundle.main):
        return [bundle.main, *(each.data for each in program.models)]
    differences = []
    for each in program.models:
        try:
            how = how_models_differ(graph, import_model(Bundle({"": each.data}), ModelOptions()))
        except Error:
            how = "cannot be read"
        differences.append(f"{each.name} {how}")
    if differences:
        raise UsageError(
            f"{bundle.name} is not a model that {program.name} holds: {'; '.join(differences)}. "
            "Leave MODEL out to use the firmware's own"
        )
    return []
