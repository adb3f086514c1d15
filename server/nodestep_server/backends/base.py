"""The seam between a session and the runtime that it debugs.

A backend provides a Target, which opens Executions. A pass is one execution of the graph on one
set of inputs, and the cursor is the last node executed in it, or -1. The session checks names,
shapes and lifetimes before it calls, and makes one call at a time. A backend gives the right value
or raises an Error, with `node` set if a node is at fault. tests/server/backends holds every
backend to these rules.
"""

from __future__ import annotations

import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from nodestep_proto.errors import UsageError
from nodestep_proto.generated import comparison_pb2, doctor_pb2, inspection_pb2, profile_pb2
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.support.rounding import Rules
from nodestep_server.backends.statistics import Hit, Watchpoint, find_hit, statistics_of
from nodestep_server.events import Events
from nodestep_server.model.bundle import Bundle
from nodestep_server.model.graph import Graph, Tensor
from nodestep_server.model.options import ModelOptions

CAPABILITIES = {
    "replace": "replace a node's output",
    "state": "read or set a model's state",
    "time_node": "time a single node",
    "time_pass": "time a whole pass",
    "count_nodes": "measure each node within a pass",
    "check_memory": "check how its kernels use memory",
    "damaged_weights": "check its weights for damage",
    "export_node": "export a node as a C program",
}
"""The optional methods of Execution. A backend lists its own in TargetInfo.capabilities."""


class Cancelled(Exception):  # noqa: N818 - an event, not a fault
    """The caller is no longer waiting."""


@dataclass(frozen=True)
class TargetSettings:
    """Fixed when the server starts."""

    arena_bytes: int | None = None
    node_timeout_s: float = 60
    elf: str | None = None
    """The firmware that a board runs, for turning addresses into source lines."""


@dataclass(frozen=True)
class Caller:
    """The client for which a target is working."""

    events: Events = field(default_factory=Events)
    abandoned: Callable[[], bool] = lambda: False
    """Whether the client has left. Long work polls this, and raises Cancelled."""
    cpu_turn: Callable[[], AbstractContextManager[object]] = nullcontext
    """Hold this during heavy work on the server's CPU, so that nobody's timing is disturbed."""


@dataclass(frozen=True)
class Plan:
    """How a backend runs a graph. What it does not know is left out. Keys are indices."""

    kernels: Mapping[int, str] = field(default_factory=dict)
    scratch: Mapping[int, range] = field(default_factory=dict)
    """Where each node's scratch memory lies in the arena."""
    offsets: Mapping[int, int] = field(default_factory=dict)
    """Where each tensor lies in the arena."""
    arena_bytes: int | None = None
    image_bytes: int | None = None
    problems: Mapping[int, str] = field(default_factory=dict)
    """Why a node cannot run. Only a partial session has such nodes: `execute` passes over them,
    and the session sees to it that their outputs are replaced before anything reads them."""
    notes: Sequence[str] = ()
    engine: str = ""
    """The engine's name, version and options, if one runs the graph."""


class TracedNode(NamedTuple):
    node: int
    outputs: Sequence[bytes | memoryview]
    more_ready: bool
    """Whether the next node follows at once, so that it is worth sending them together."""


class Samples(NamedTuple):
    size: int
    inputs: Sequence[Tensor]
    data: bytes
    """For each sample, the bytes of each input."""

    def at(self, index: int) -> dict[Tensor, bytes]:
        values, start = {}, index * len(self.data) // self.size
        for tensor in self.inputs:
            values[tensor] = self.data[start : start + tensor.nbytes]
            start += tensor.nbytes
        return values


class SampleResult(NamedTuple):
    outputs: Sequence[bytes]
    seconds: float | None


class Execution(ABC):
    """One model, open on one target."""

    def __init__(self, graph: Graph, info: types.TargetInfo, plan: Plan, caller: Caller) -> None:
        self.graph = graph
        """The imported graph, or a copy with the shapes and types that only this backend knows."""
        self.info, self.plan, self.events = info, plan, caller.events
        self.abandoned = caller.abandoned
        """Whether to stop the call that is under way, with Cancelled. Each call sets it anew."""
        self.cursor = -1
        self.epoch = 0
        """Changes whenever a tensor's value may: on a new pass, a replacement or a restore."""
        self.nodes_executed = 0
        self.is_diagnosing = False
        """Whether results may be given although the weights are known to be damaged. An engine
        then takes the graph's outputs from the same run as the other tensors."""

    # The core, which every backend has.

    @abstractmethod
    def begin_pass(self, inputs: Mapping[Tensor, bytes], *, reset_state: bool = False) -> None:
        """Puts the cursor at -1 and drops replacements. Inputs not given keep their values.

        The model's state moves on only if the last pass reached its last node.
        """

    @abstractmethod
    def inputs(self) -> Mapping[Tensor, bytes]:
        """The inputs of this pass that have a value."""

    @abstractmethod
    def execute(self, node: int) -> None:
        """Puts the cursor on `node`, replaying the pass from its starting state if need be.

        Raises `unset_inputs()` if an input has no value. After a failure the cursor is at -1, and
        the inputs are kept.
        """

    @abstractmethod
    def read(self, tensor: Tensor, offset: int, length: int) -> bytes:
        """Bytes of a tensor whose lifetime includes the cursor. Never moves the cursor.

        If its bytes are lost all the same, raises StaleTensorError with words that can follow the
        tensor's name, such as "was overwritten".
        """

    @abstractmethod
    def save(self) -> object:
        """All that `restore` needs: inputs, replacements, starting state, cursor, completeness."""

    @abstractmethod
    def restore(self, saved: object) -> None:
        """Goes back to a saved pass. This works even if the target has just failed."""

    @abstractmethod
    def close(self) -> None:
        """Frees the target. Another thread may call this while a call is stalled."""

    # Done on the host, unless the backend has a faster way.

    def trace(self, first: int, last: int) -> Generator[TracedNode, None, None]:
        """Executes to each of these nodes in turn, and gives its outputs."""
        for node in range(first, last + 1):
            if self.abandoned():
                raise Cancelled
            self.execute(node)
            outputs = [self.read(each, 0, each.nbytes) for each in self.graph.nodes[node].outputs]
            yield TracedNode(node, outputs, more_ready=False)

    def digests(self, tensors: Sequence[Tensor]) -> list[int]:
        """The CRC-32 of each of these readable tensors."""
        return [zlib.crc32(self.read(tensor, 0, tensor.nbytes)) for tensor in tensors]

    def execute_expecting(self, first: int, expected: Sequence[Sequence[int]]) -> int | None:
        """Executes from `first` on, and stops on the first node whose outputs' digests differ."""
        for node, digests in enumerate(expected, first):
            self.execute(node)
            if self.digests(self.graph.nodes[node].outputs) != list(digests):
                return node
        return None

    def statistics(self, tensor: Tensor) -> inspection_pb2.TensorStatistics:
        """Of a readable tensor."""
        return statistics_of(tensor, self.read(tensor, 0, tensor.nbytes))

    def watch(self, points: Sequence[Watchpoint], first: int, last: int) -> Hit | None:
        """Executes to `last`, but stops on the first node from `first` on that trips a point."""
        for node in range(first, last + 1):
            # Not with `trace`, which may execute beyond the node that it gives.
            self.execute(node)
            tensors = self.graph.nodes[node].outputs
            if hit := find_hit(points, node, tensors, lambda each: self.read(each, 0, each.nbytes)):
                return hit
        return None

    def execute_timed(self) -> types.Timing | None:
        """Executes the whole pass, and gives its time if that comes at no extra cost."""
        self.execute(len(self.graph.nodes) - 1)
        return None

    def run_samples(self, samples: Samples, timed: bool, done: list[SampleResult]) -> bool:
        """Runs a pass from the first state for each sample, or returns False if it cannot.

        It fills the empty list `done`, so that the results before a failure are kept. It ends in
        the pass of the last sample that it began.
        """
        return False

    # For a runtime that ships otherwise than it is stepped. Neither moves the cursor.

    def time_groups(self, options: types.TimingOptions) -> Iterator[profile_pb2.TimeGroupsResponse]:
        """Times each group of nodes that it runs as one."""
        return iter(())

    def check_as_shipped(self, rules: Rules) -> list[comparison_pb2.ShippedDifference]:
        """The nodes that give other results in this pass as they ship."""
        return []

    # Optional: see CAPABILITIES. Timing never completes a pass.

    def replace(self, tensor: Tensor, data: bytes) -> None:
        """Replaces an output of the node at the cursor, in replays too, until the next pass."""
        raise self.lacks("replace")

    def replaced(self) -> Collection[Tensor]:
        """The tensors that have been replaced in this pass."""
        return ()

    def state(self, *, at_start: bool) -> Mapping[Tensor, bytes]:
        """Each state tensor at the cursor, or as the pass began."""
        raise self.lacks("state")

    def begin_pass_from(self, state: Mapping[Tensor, bytes]) -> None:
        """Like `begin_pass` with no inputs, but from this value of every state tensor."""
        raise self.lacks("state")

    def time_node(self, node: int, options: types.TimingOptions) -> types.Timing:
        """Times a node on its real inputs, on the target's clock. Leaves the cursor on it."""
        raise self.lacks("time_node")

    def time_pass(self, options: types.TimingOptions) -> types.Timing:
        """Times the whole graph, on the target's clock. Leaves the cursor on the last node."""
        raise self.lacks("time_pass")

    def count_nodes(self, counter: int) -> list[int]:
        """Replays the pass, and tells how far that one of `info.counters` moved in each node."""
        raise self.lacks("count_nodes")

    def check_memory(self) -> Iterator[inspection_pb2.CheckMemoryResponse]:
        """Replays the pass to its end, looking for kernels that misuse memory."""
        raise self.lacks("check_memory")

    def damaged_weights(self) -> list[comparison_pb2.DamagedWeight]:
        """The constants on the target that differ from the model's."""
        raise self.lacks("damaged_weights")

    def export_node(self, node: int) -> Mapping[str, bytes]:
        """The sources of a C program that runs this node, by relative path."""
        raise self.lacks("export_node")

    # The same on every backend.

    def rest(self, seconds: float) -> None:
        """Lets the target cool down between repeats."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if self.abandoned():
                raise Cancelled
            time.sleep(min(left, 0.05))

    def lacks(self, capability: str) -> UsageError:
        return UsageError(
            f"{self.info.name} cannot {CAPABILITIES[capability]}: it lacks the capability "
            f"{capability!r}"
        )

    def unset_inputs(self) -> UsageError | None:
        """The error for executing now, if any input has no value."""
        return unset_inputs(self.graph, self.inputs())


def unset_inputs(graph: Graph, given: Collection[Tensor]) -> UsageError | None:
    unset = [
        f"{index} ({tensor.name!r}, {tensor})"
        for index, tensor in enumerate(graph.inputs)
        if tensor not in given
    ]
    if not unset:
        return None
    subject = f"inputs {', '.join(unset)} are" if len(unset) > 1 else f"input {unset[0]} is"
    return UsageError(f"{subject} not set: call set_input first")


class Target(ABC):
    """A machine, a board or an engine. One object serves all of a server's sessions."""

    uses_server_cpu = True
    """If so, its sessions take turns with each other while one of them is timed."""

    @abstractmethod
    def describe(self) -> types.TargetInfo: ...

    @abstractmethod
    def open(
        self, bundle: Bundle, graph: Graph, options: ModelOptions, caller: Caller
    ) -> Execution:
        """Loads the model. `graph` was imported from `bundle`, and must not be changed."""

    def loads_native_code(self, options: ModelOptions) -> bool:
        """Whether `options.engine_options` make it run code of the client's choice."""
        return False

    def plan(self, bundle: Bundle, graph: Graph, options: ModelOptions, caller: Caller) -> Plan:
        """The plan that a session would have, as far as it is known without running anything."""
        return Plan()

    @abstractmethod
    def diagnose(
        self, bundle: Bundle | None, options: ModelOptions, caller: Caller
    ) -> Iterator[doctor_pb2.Check]:
        """The checks of `nodestep doctor` (see checks.py). A fault is a failed check."""

    def close(self) -> None:  # noqa: B027 - most targets hold nothing between sessions
        """Called once, after every execution has been closed."""
