"""The server's own machine. Each session has a worker process to itself."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing

from nodestep_proto.errors import TargetError, UsageError
from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.base import TargetSettings
from nodestep_server.backends.native.agent import Agent, TargetCrash
from nodestep_server.backends.native.targets.base import Hold, Platform
from nodestep_server.backends.native.targets.host_libraries import HostLibraries
from nodestep_server.backends.native.targets.spare import useful_spare_bytes
from nodestep_server.backends.native.targets.worker import Worker
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program
from nodestep_server.events import Events
from nodestep_server.limits import require_room
from nodestep_server.model.options import ModelOptions


class LocalPlatform(Platform):
    def __init__(self, settings: TargetSettings) -> None:
        self._settings = settings
        self._info: types.TargetInfo | None = None

    def describe(self) -> types.TargetInfo:
        if self._info is None:
            with closing(Worker(b"", 0, self._settings.node_timeout_s)) as worker:
                agent = Agent(worker)
                try:
                    info = agent.describe("local", agent.greet())
                except TargetCrash as crash:
                    raise TargetError(f"the runtime cannot start: {crash}") from crash
            info.ClearField("memory_bytes")
            if self._settings.arena_bytes is not None:
                info.memory_bytes = self._settings.arena_bytes
            self._info = info
        return self._info

    def acquire(self, options: ModelOptions, events: Events, abandoned: Callable[[], bool]) -> Hold:
        if options.threads > lib.NS_WORKER_MAX_THREADS:
            raise UsageError(
                f"at most {lib.NS_WORKER_MAX_THREADS} threads can be used, not {options.threads:,}"
            )
        hold = _LocalHold(self.describe(), self._settings, options, events)
        hold.abandoned = abandoned
        return hold


class _LocalHold(Hold):
    def __init__(
        self,
        info: types.TargetInfo,
        settings: TargetSettings,
        options: ModelOptions,
        events: Events,
    ) -> None:
        self.info = info
        self._settings, self._options, self._events = settings, options, events
        self._worker: Worker | None = None
        self._libraries: HostLibraries | None = None

    def load(self, program: Program) -> tuple[Agent, Program]:
        self._stop_worker()
        arena_bytes, limit = program.tables.header.arena_bytes, self._settings.arena_bytes
        require_room(arena_bytes, limit)
        memory_bytes = arena_bytes + useful_spare_bytes(program)
        if limit is not None:
            memory_bytes = min(memory_bytes, limit)
        if program.graph.native and not self._libraries:
            for code in program.graph.native:
                code.require_runs_on(self.info.facts["cpu"], self.info.facts["system"])
            self._libraries = HostLibraries(program.graph.native, self._events, self.abandoned)
        self._worker = Worker(
            program.image,
            memory_bytes,
            self._options.node_timeout_s or self._settings.node_timeout_s,
            self._options.threads,
            self._libraries.paths if self._libraries else (),
            self._events.log if self._libraries else None,
        )
        return Agent(self._worker), program

    def release(self) -> None:
        self._stop_worker()
        if self._libraries:
            self._libraries.close()
            self._libraries = None

    def _stop_worker(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None
