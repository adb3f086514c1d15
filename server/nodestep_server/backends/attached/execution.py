"""A session on TFLite Micro: the stepped rules, with its plan, its weights and its arena."""

from __future__ import annotations

from collections.abc import Iterator

from nodestep_proto.errors import TargetError, UsageError
from nodestep_proto.generated import comparison_pb2, inspection_pb2
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.support.digests import MPEG2_DIGESTS
from nodestep_server.backends import stepped_memory
from nodestep_server.backends.attached.driver import MicroDriver
from nodestep_server.backends.attached.kernels import kernel_name
from nodestep_server.backends.attached.weights import damaged_weights
from nodestep_server.backends.base import CAPABILITIES, Caller, Plan
from nodestep_server.backends.stepped import SteppedExecution
from nodestep_server.model.graph import Graph

_TIMING = ("time_node", "time_pass", "count_nodes")
_NEED_WRITES = ("replace", "state", "check_memory", *_TIMING)


def capabilities_of(
    *,
    finds_state: bool = True,
    can_replay: bool = True,
    has_arena: bool = True,
    counter_hz: float | None = None,
) -> list[str]:
    """`counter_hz` is None without a cycle counter, and 0 if its rate is unknown."""
    capabilities = ["own_inputs", "damaged_weights", MPEG2_DIGESTS]
    if finds_state:
        capabilities.append("state")
    if can_replay:
        capabilities.append("replace")
        if has_arena:
            capabilities.append("check_memory")
        if counter_hz is not None:
            capabilities.extend(_TIMING if counter_hz else ["count_nodes"])
    return capabilities


class AttachedExecution(SteppedExecution):
    driver: MicroDriver

    def __init__(self, driver: MicroDriver, graph: Graph, caller: Caller) -> None:
        self._replay_problem = driver.replay_problem
        super().__init__(driver, graph, self._describe(driver, graph), _plan(driver, graph), caller)
        self._damaged: list[comparison_pb2.DamagedWeight] = []
        self._checked_at: int | None = None
        self._has_checked_memory = False
        self.damaged_weights()
        if driver.own_state != driver.first_state:
            self.events.notice("the model's state is the one that the program had reached")

    def damaged_weights(self) -> list[comparison_pb2.DamagedWeight]:
        # Without qCRC this reads the whole model, so it is not done twice in one halt.
        stub = self.driver.connection.stub
        if self._checked_at != stub.resumes:
            self._damaged = damaged_weights(self.driver, self.graph)
            self._checked_at = stub.resumes
        return self._damaged

    def require_sound(self) -> None:
        if self._damaged and not self.is_diagnosing:
            names = ", ".join(each.description for each in self._damaged)
            raise TargetError(
                f"the target differs from the model in {names}; compare shows the effect",
                next(iter(self._damaged[0].nodes), None),
            )

    def check_memory(self) -> Iterator[inspection_pb2.CheckMemoryResponse]:
        arena, was_diagnosing = self.driver.arena, self.is_diagnosing
        if arena.scratch_starts is None and not self._has_checked_memory:
            self.events.notice(
                "the kernels' scratch memory was not found, so only writes to live tensors count "
                "as stray"
            )
        self.is_diagnosing = self._has_checked_memory = True
        try:
            yield from stepped_memory.check_memory(self, arena.head, arena.scratch_starts)
        finally:
            self.is_diagnosing = was_diagnosing
        findings = [
            inspection_pb2.Finding(
                node=next(iter(each.nodes), 0),
                kind=inspection_pb2.FINDING_KIND_DAMAGED_WEIGHT,
                message=f"{each.description} differs from the model's",
            )
            for each in self.damaged_weights()
        ]
        yield inspection_pb2.CheckMemoryResponse(findings=findings)

    def lacks(self, capability: str) -> UsageError:
        why = self._replay_problem if capability in _NEED_WRITES else ""
        if capability in _TIMING:
            why = self.driver.counter.problem or why
        elif capability == "check_memory":
            why = why or "its tensors do not lie together in an arena"
        if not why:
            return super().lacks(capability)
        message = f"{self.info.name} cannot {CAPABILITIES[capability]}: {why}"
        return UsageError(f"{message} (it lacks the capability {capability!r})", reason=why)

    def _describe(self, driver: MicroDriver, graph: Graph) -> types.TargetInfo:
        connection, counter = driver.connection, driver.counter.description
        return types.TargetInfo(
            name=connection.address.name,
            facts={"runtime": "TFLite Micro", "cpu": connection.program.cpu.name},
            counters=[] if counter is None or self._replay_problem else [counter],
            capabilities=capabilities_of(
                finds_state=all(each in driver.places for each in graph.states),
                can_replay=not self._replay_problem,
                has_arena=bool(driver.arena.head),
                counter_hz=None if counter is None else counter.frequency_hz,
            ),
        )


def _plan(driver: MicroDriver, graph: Graph) -> Plan:
    invokes, bounds = driver.interpreter.nodes.invokes, driver.arena.bounds
    names = {pointer: kernel_name(driver.connection.program, pointer) for pointer in set(invokes)}
    return Plan(
        kernels={node: names[pointer] for node, pointer in enumerate(invokes)},
        offsets={
            index: place.start - bounds.start
            for index, place in enumerate(map(driver.places.get, graph.tensors))
            if place is not None and place.start in bounds
        },
        arena_bytes=driver.arena.used_bytes,
        image_bytes=len(driver.file.content),
    )
