"""The session rules for an engine, which cannot stop between nodes.

It runs the whole graph and keeps its tensors, so a step only moves the cursor. The graph's outputs
come from the model as it ships. Other tensors come from a copy in which all are outputs.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from nodestep_proto.errors import Error
from nodestep_proto.generated import types_pb2 as types
from nodestep_server import limits
from nodestep_server.backends.base import Caller, Execution, Plan
from nodestep_server.backends.engines import failures, parts
from nodestep_server.backends.engines.drivers.base import Settings
from nodestep_server.backends.engines.instances import Host, Instance, Pass
from nodestep_server.backends.engines.process import EngineError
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
        self._host, self._settings = host, settings
        self._last_node = len(self.graph.nodes) - 1
        self._pass, self._complete = Pass({}), False
        self._history_bytes = 0
        """The size of the inputs that are kept in order to rebuild the state."""

        # A delegate may fold the nodes that work on weights, and leave their outputs unwritten.
        folded = parts.constant_nodes(self.graph) if host.engine.has_delegates else []
        part = parts.Part(tuple(folded), (), tuple(parts.results(self.graph, folded)))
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
            if error := self.unset_inputs():
                raise error
            is_last = node == self._last_node and not self.is_diagnosing
            self._run(self._shipped if is_last else self._stepped, node)
            self.cursor = node
        self._complete |= node == self._last_node

    def read(self, tensor: Tensor, offset: int, length: int) -> bytes:
        if tensor in self._pass.inputs:
            return self._pass.inputs[tensor][offset : offset + length]
        choices = [self._shipped, self._stepped, self._weights]
        if self.is_diagnosing or (self._before_failure and self.cursor < self._last_node):
            # A node is judged on the inputs that it really had, so all must come from one run.
            choices = [self._stepped, self._weights, self._shipped]
        holder = next((each for each in choices if tensor in each.positions), None)
        if holder is None:
            assert tensor.data is not None, "only a weight or a handle is no engine's output"
            return tensor.data.tobytes()[offset : offset + length]
        holder = self._run(holder, self.cursor)
        try:
            return holder.read(tensor, offset, length)
        except EngineError as error:
            self.cursor = -1
            raise failures.explain(self._host, self._settings, None, error) from error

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

    def _keeping_tensors(self, count: int) -> Instance:
        """The first nodes, with every tensor as an output, which leaves nothing to fuse."""
        results = parts.results(self.graph, range(count))
        kept = [each for each in results if each.is_known and each not in self._weights.positions]
        part = parts.Part(tuple(range(count)), tuple(self.graph.inputs), tuple(kept))
        return Instance(self._host, part, self._settings._replace(optimizes=False))

    def _run(self, instance: Instance, node: int) -> Instance:
        """Gives an instance that has run this pass as far as `node`, at least."""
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
