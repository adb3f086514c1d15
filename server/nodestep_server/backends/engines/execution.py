"""The session rules for an engine, which cannot stop between nodes.

It runs the whole graph and keeps its tensors, so a step only moves the cursor. The graph's outputs
and its time come from the model as it ships. Other tensors come from a copy in which all are
outputs.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

from nodestep_proto.errors import Error
from nodestep_proto.generated import comparison_pb2, profile_pb2
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.support.rounding import Rules
from nodestep_server import limits
from nodestep_server.backends.base import Caller, Execution, Plan
from nodestep_server.backends.engines import failures, parts, timing
from nodestep_server.backends.engines.as_shipped import ShippedCheck
from nodestep_server.backends.engines.drivers.base import Settings
from nodestep_server.backends.engines.groups import fused_groups
from nodestep_server.backends.engines.instances import Host, Instance, Pass
from nodestep_server.backends.engines.process import EngineError
from nodestep_server.backends.timings import timing_of
from nodestep_server.model.graph import Tensor


class _Saved(NamedTuple):
    current: Pass
    history_bytes: int
    cursor: int
    complete: bool


class EngineExecution(Execution):
    def __init__(
        self, host: Host, settings: Settings, info: types.TargetInfo, plan: Plan, caller: Caller
    ) -> None:
        super().__init__(host.graph, info, plan, caller)
        host.abandoned = lambda: self.abandoned()
        self._host, self._cutter, self._settings = host, host.cutter, settings
        self._last_node = len(self.graph.nodes) - 1
        self._pass, self._complete = Pass({}), False
        self._history_bytes = 0
        """The size of the inputs that are kept in order to rebuild the state."""

        # A delegate may fold the nodes that work on weights, and leave their outputs unwritten.
        folded = sorted(self._cutter.weight_nodes) if host.engine.has_delegates else []
        part = parts.Part(tuple(folded), (), tuple(self._cutter.results(folded)))
        self._weights = Instance(host, part, settings._replace(delegates=False))
        self._stepped = self._keeping_tensors(len(self.graph.nodes))
        self._shipped = self._stepped
        if settings.optimizes:
            self._shipped = Instance(host, parts.whole(self.graph), settings)
        self._before_failure: tuple[Instance, Error] | None = None
        """If this pass fails: the nodes that run before the one at fault, and its error."""
        self._shipped.load()

    def begin_pass(self, inputs: Mapping[Tensor, bytes], *, reset_state: bool = False) -> None:
        before, history_bytes = self._pass.before, self._history_bytes
        if reset_state:
            before, history_bytes = None, 0
        elif self._complete and self._host.has_state:
            before = self._pass
            history_bytes += sum(map(len, before.inputs.values()))
            what = "the inputs that an engine keeps until reset_state() take {} bytes"
            limits.require("arena_bytes", history_bytes, what)
        self.restore(
            _Saved(Pass({**self._pass.inputs, **inputs}, before), history_bytes, -1, False)
        )

    def inputs(self) -> Mapping[Tensor, bytes]:
        return self._pass.inputs

    def execute(self, node: int) -> None:
        if node != self.cursor:
            is_last = node == self._last_node and not self.is_diagnosing
            self._run(self._shipped if is_last else self._stepped, node)
            self.cursor = node
        self._complete |= node == self._last_node

    def read(self, tensor: Tensor, offset: int, length: int) -> bytes:
        if tensor.is_state and (tensor not in self.graph.outputs or self.cursor < self._last_node):
            raise self.lacks("state")
        # A node is judged on the inputs that it really had, so there all come from one run.
        is_stepped = self.is_diagnosing or (self._before_failure and self.cursor < self._last_node)
        if tensor in self._shipped.positions and not is_stepped and tensor not in self.inputs():
            with self._naming_failures():
                return self._run(self._shipped, self.cursor).read(tensor, offset, length)
        return self._read_stepped(tensor, offset, length)

    def state(self, *, at_start: bool) -> Mapping[Tensor, bytes]:
        """An engine does not show its state, so only the first is known."""
        if self._pass.before or not at_start:
            raise self.lacks("state")
        return {tensor: tensor.first_bytes() for tensor in self.graph.states}

    def save(self) -> object:
        return _Saved(self._pass, self._history_bytes, self.cursor, self._complete)

    def restore(self, saved: object) -> None:
        assert isinstance(saved, _Saved)
        self._pass, self._history_bytes, self.cursor, self._complete = saved
        self.epoch += 1
        if self._before_failure:
            (instance, _), self._before_failure = self._before_failure, None
            instance.close()

    def close(self) -> None:
        self._host.close()

    def execute_timed(self) -> types.Timing | None:
        self._run(self._shipped, self._last_node)
        self.execute(self._last_node)
        return timing_of(timing.CLOCK, [self._shipped.last_run_ns], 1)

    def time_pass(self, options: types.TimingOptions) -> types.Timing:
        self._run(self._shipped, self._last_node)
        with self._naming_failures():
            measured = timing.measure(self._shipped, self._pass, options, self.rest)
        self.cursor = self._last_node
        return measured

    def time_node(self, node: int, options: types.TimingOptions) -> types.Timing:
        self._run(self._stepped, node)
        if node in self._cutter.weight_nodes:  # It is timed with each node that it serves.
            measured = timing_of(timing.CLOCK, [0] * (options.repeat or 1), options.number or 1)
        else:
            measured = self._time_alone([node], options)
        self.cursor = node
        return measured

    def time_groups(self, options: types.TimingOptions) -> Iterator[profile_pb2.TimeGroupsResponse]:
        self._run(self._shipped, self._last_node)
        try:
            groups = fused_groups(self._host, self._shipped)
        except EngineError as error:
            self.events.notice(f"{self.info.name} does not say which nodes it fuses: {error}")
            return
        for kernel, nodes in groups:
            measured = self._time_alone(nodes, options)
            yield profile_pb2.TimeGroupsResponse(kernel=kernel, nodes=nodes, timing=measured)

    def check_as_shipped(self, rules: Rules) -> list[comparison_pb2.ShippedDifference]:
        self._run(self._shipped, self._last_node)
        with self._naming_failures():
            check = ShippedCheck(self._host, self._shipped, self._pass, self._stepped_value, rules)
            return list(check.differences())

    def _time_alone(self, nodes: Sequence[int], options: types.TimingOptions) -> types.Timing:
        part = self._cutter.part(nodes)
        inputs = Pass({tensor: self._stepped_value(tensor) for tensor in part.inputs})
        with (
            self._naming_failures(nodes[0]),
            closing(Instance(self._host, part, self._settings)) as instance,
        ):
            return timing.measure(instance, inputs, options, self.rest)

    def _stepped_value(self, tensor: Tensor) -> bytes:
        return self._read_stepped(tensor, 0, tensor.nbytes)

    def _read_stepped(self, tensor: Tensor, offset: int, length: int) -> bytes:
        if tensor in self._pass.inputs:
            return self._pass.inputs[tensor][offset : offset + length]
        for instance in (self._stepped, self._weights):
            if tensor in instance.positions:
                with self._naming_failures():
                    holder = self._run(
                        instance, self._cutter.producers.get(tensor, self._last_node)
                    )
                    return holder.read(tensor, offset, length)
        constant = self._cutter.handles.get(tensor, tensor).data
        assert constant is not None, "only a weight or a handle is no engine's output"
        return constant.tobytes()[offset : offset + length]

    def _keeping_tensors(self, count: int) -> Instance:
        """The first nodes, with every tensor as an output, which leaves nothing to fuse."""
        results = self._cutter.results(range(count))
        if count == len(self.graph.nodes):
            results += [each for each in self.graph.outputs if each.is_state]
        kept = [each for each in results if each.is_known and each not in self._weights.positions]
        part = parts.Part(tuple(range(count)), tuple(self.graph.inputs), tuple(kept))
        return Instance(self._host, part, self._settings._replace(optimizes=False))

    def _run(self, instance: Instance, node: int) -> Instance:
        """Gives an instance that has run this pass as far as `node`, at least."""
        if unset := self.unset_inputs():
            raise unset
        if instance is self._stepped and self._before_failure:
            instance, failure = self._before_failure
            if node >= len(instance.part.nodes):
                self.cursor = -1
                raise failure
        try:
            instance.run(self._pass)
        except EngineError as error:
            cursor, self.cursor = self.cursor, -1
            culprit = failures.locate(self._host, instance.settings, self._pass, error)
            failure = failures.explain(self._host, self._settings, culprit, error)
            if culprit is None or culprit <= node or instance is not self._stepped:
                raise failure from error
            self._before_failure = self._keeping_tensors(culprit), failure
            self.cursor = cursor
            return self._run(instance, node)
        finally:
            self.nodes_executed = self._host.nodes_executed
        return instance

    @contextmanager
    def _naming_failures(self, node: int | None = None) -> Iterator[None]:
        try:
            yield
        except EngineError as error:
            self.cursor = -1
            raise failures.explain(self._host, self._settings, node, error) from error
