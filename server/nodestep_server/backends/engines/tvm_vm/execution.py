"""The session rules for TVM's virtual machine.

It runs the whole function while its driver copies each kernel's outputs, so a step only moves the
cursor. The function has no state.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import NamedTuple

from nodestep_proto.errors import Error, ModelError, TargetError
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.tensors import describe
from nodestep_server.backends.base import Caller, Execution, Plan
from nodestep_server.backends.engines import timing
from nodestep_server.backends.engines.drivers.tvm_listing import Call
from nodestep_server.backends.engines.instances import SLOWDOWN_ALLOWED
from nodestep_server.backends.engines.process import EngineError
from nodestep_server.backends.engines.tvm_vm.discovery import discover_graph
from nodestep_server.backends.engines.tvm_vm.machine import LoadedLibrary
from nodestep_server.model.graph import Graph, Tensor


def open_execution(
    library: LoadedLibrary,
    shapes: Mapping[str, tuple[int, ...]],
    info: types.TargetInfo,
    caller: Caller,
) -> Execution:
    """The execution takes over the library. If there is none, the library is closed."""
    with ExitStack() as undo, caller.cpu_turn():
        undo.callback(library.close)
        graph = discover_graph(library, shapes)
        undo.pop_all()
    kernels = dict.fromkeys(range(len(graph.nodes)), info.name)
    return VmExecution(library, graph, info, Plan(kernels, engine=info.facts["engine"]), caller)


class _Failure(NamedTuple):
    first_node: int
    """The first that has no outputs in this pass."""
    error: Error


class VmExecution(Execution):
    def __init__(
        self,
        library: LoadedLibrary,
        graph: Graph,
        info: types.TargetInfo,
        plan: Plan,
        caller: Caller,
    ) -> None:
        super().__init__(graph, info, plan, caller)
        library.abandoned = lambda: self.abandoned()
        self._library = library
        self._numbers = {tensor: number for number, tensor in enumerate(graph.tensors)}
        self._inputs: Mapping[Tensor, bytes] = {}
        self._is_recorded = False
        self._failure: _Failure | None = None
        self._pass_s = 0.0

    def begin_pass(self, inputs: Mapping[Tensor, bytes], *, reset_state: bool = False) -> None:
        self.restore(({**self._inputs, **inputs}, -1))

    def inputs(self) -> Mapping[Tensor, bytes]:
        return self._inputs

    def execute(self, node: int) -> None:
        self._reach(node)
        self.cursor = node

    def read(self, tensor: Tensor, offset: int, length: int) -> bytes:
        if tensor in self._inputs:
            return self._inputs[tensor][offset : offset + length]
        if tensor.data is not None:
            return tensor.data.tobytes()[offset : offset + length]
        self._reach(self.cursor)
        try:
            return bytes(self._library.ask("read", self._numbers[tensor], offset, length))
        except EngineError as error:
            self.cursor = -1
            raise self._explain(None, error) from error

    def save(self) -> object:
        return self._inputs, self.cursor

    def restore(self, saved: object) -> None:
        assert isinstance(saved, tuple)
        self._inputs, self.cursor = saved
        self._is_recorded, self._failure = False, None
        self.epoch += 1

    def close(self) -> None:
        self._library.close()

    def time_node(self, node: int, options: types.TimingOptions) -> types.Timing:
        self.execute(node)
        return timing.repeat_timing(functools.partial(self._time, node), options, self.rest)

    def time_pass(self, options: types.TimingOptions) -> types.Timing:
        self.execute(len(self.graph.nodes) - 1)
        return timing.repeat_timing(functools.partial(self._time, None), options, self.rest)

    def _time(self, node: int | None, number: int, repeat: int) -> list[int]:
        timeout_s = self._library.timeout_s + SLOWDOWN_ALLOWED * number * repeat * self._pass_s
        try:
            ticks: list[int] = self._library.ask("time", node, number, repeat, timeout_s=timeout_s)
        except EngineError as error:
            self.cursor = -1
            raise self._explain(node, error) from error
        self.nodes_executed += number * repeat * (len(self.graph.nodes) if node is None else 1)
        return ticks

    def _reach(self, node: int) -> None:
        """Sees to it that the driver holds this pass's tensors up to `node`."""
        if unset := self.unset_inputs():
            raise unset
        while not (self._failure and node >= self._failure.first_node):
            if self._is_recorded and self._library.is_alive:
                return
            self._record()
        self.cursor = -1
        raise self._failure.error

    def _record(self) -> None:
        """Each failure comes before the last one's node, so that trying again comes to an end."""
        values = [each.array(self._inputs[each]) for each in self.graph.inputs]
        stop_before = self._failure.first_node if self._failure else None
        self._is_recorded, started = False, time.monotonic()
        try:
            calls = self._library.ask_for_pass("run", values, stop_before)
        except EngineError as error:
            finished, is_in_call = self._library.progress()
            failure = self._explain(finished if is_in_call else None, error)
            limit = len(self.graph.nodes) if stop_before is None else stop_before
            self._failure = _Failure(min(finished, limit - 1), failure)
            return
        self._is_recorded, self._pass_s = True, time.monotonic() - started
        self.nodes_executed += len(calls)
        self._failure = self._first_other_shape(calls) or self._failure

    def _first_other_shape(self, calls: list[Call]) -> _Failure | None:
        for index, (node, call) in enumerate(zip(self.graph.nodes, calls, strict=False)):
            if call.output_layouts != [(each.dtype, each.shape) for each in node.outputs]:
                found = ", ".join(describe(*each) for each in call.output_layouts)
                message = (
                    f"{self.graph.label(index)} gives {found} on these inputs, and gave "
                    f"{', '.join(map(str, node.outputs))} on a trial. Its shape depends on the "
                    "data, and only tensors of a fixed shape can be read"
                )
                return _Failure(index, ModelError(message, index))
        return None

    def _explain(self, node: int | None, error: EngineError) -> Error:
        reason = f"tvm cannot run {self._library.name}: {error}"
        place = "" if node is None else f"{self.graph.label(node)} failed: "
        advice = "The session keeps its inputs, and the cursor is back at -1"
        return TargetError(f"{place}{reason}. {advice}", node, reason=reason)
