"""What is the same for every backend: names, lifetimes, and the refusal of a wrong call."""

from __future__ import annotations

import secrets
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence

from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import StaleTensorError, TargetError, UsageError
from nodestep_proto.generated import inspection_pb2
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.names import Names
from nodestep_proto.support.text import counted
from nodestep_server.backends.base import Cancelled, Execution, SampleResult, Samples, TracedNode
from nodestep_server.backends.statistics import Hit, Watchpoint
from nodestep_server.model.graph import Tensor
from nodestep_server.model.lifetimes import find_lifetimes

_MAX_SAVED_PASSES = 16


class Session:
    def __init__(self, name: str, execution: Execution) -> None:
        self.name, self.execution = name, execution
        self.graph = graph = execution.graph
        self.ids = {tensor: index for index, tensor in enumerate(graph.tensors)}
        self.node_names = Names("node", [node.name for node in graph.nodes])
        self.input_names = Names("input", [tensor.name for tensor in graph.inputs])
        self.output_names = Names("output", [tensor.name for tensor in graph.outputs])
        self.last_node = len(graph.nodes) - 1
        self._lifetimes = find_lifetimes(graph)
        self._problems = dict(sorted(execution.plan.problems.items()))
        self._saved: dict[str, tuple[object, bool]] = {}
        self._has_state = bool(graph.states)
        self._is_under_way = False
        """Whether a call other than timing has stepped into this pass, and not to its end."""

    def node_output(self, node: int, output: int) -> Tensor:
        outputs = self.graph.nodes[node].outputs
        if not 0 <= output < len(outputs):
            count = counted(len(outputs), "output")
            raise UsageError(
                f"{self.graph.label(node)} has {count}, so there is no output {output}", node
            )
        return outputs[output]

    # Passes

    def begin_pass(self, inputs: Mapping[Tensor, bytes]) -> None:
        """First finishes a pass that is under way, as a device would, if that moves the state."""
        if self._has_state and self._is_under_way and self.execution.cursor >= 0:
            try:
                self.execute(self.last_node)
            except (TargetError, UsageError) as error:
                raise type(error)(
                    "the last pass could not be finished, so the state has not moved on: "
                    f"{error}. reset_state() and set_state() start afresh",
                    error.node,
                    reason=error.reason,
                ) from error
        self.execution.begin_pass(inputs)
        self._is_under_way = False

    def reset_state(self) -> None:
        self.execution.begin_pass({}, reset_state=True)
        self._is_under_way = False

    def set_state(self, state: Mapping[Tensor, bytes]) -> None:
        """Starts a new pass. State that is not given moves on as usual."""
        self.require("state")
        if len(state) < len(self.graph.states):
            self.begin_pass({})
            state = {**self.execution.state(at_start=True), **state}
        self.execution.begin_pass_from(state)
        self._is_under_way = False

    def save_pass(self) -> str:
        if len(self._saved) == _MAX_SAVED_PASSES:
            del self._saved[next(iter(self._saved))]
        pass_id = secrets.token_hex(8)
        self._saved[pass_id] = self.execution.save(), self._is_under_way
        return pass_id

    def restore_pass(self, pass_id: str) -> None:
        if pass_id not in self._saved:
            raise UsageError(
                f"the session has no saved pass {pass_id!r}: each can be restored once, and only "
                f"the last {_MAX_SAVED_PASSES} are kept"
            )
        saved, self._is_under_way = self._saved.pop(pass_id)
        self.execution.restore(saved)

    # Executing

    def execute(self, node: int) -> None:
        self._require_outputs_through(node - 1)
        self._is_under_way = True
        self.execution.execute(node)
        self._is_under_way = node < self.last_node

    def replace(self, node: int, tensor: Tensor, data: bytes) -> None:
        self.require("replace")
        if tensor.is_constant or tensor in self.graph.inputs:
            what = "a constant" if tensor.is_constant else "an input: use set_input"
            label = self.graph.label(node)
            raise UsageError(f"the output of {label} cannot be replaced, as it is {what}", node)
        self.execute(node)
        self.execution.replace(tensor, data)

    def trace(self, nodes: Iterable[int]) -> Generator[TracedNode, None, None]:
        """Finishes or replays the pass, reporting these nodes on the way."""
        known = self._last_known_node()
        self._is_under_way = True
        for first, last in _ranges(sorted(set(nodes))):
            if first <= known:
                yield from self.execution.trace(first, min(last, known))
            self._require_outputs_through(last)
        self.execute(self.last_node)

    def execute_expecting(self, first: int, expected: Sequence[Sequence[int]]) -> int | None:
        known = expected[: max(self._last_known_node() + 1 - first, 0)]
        self._is_under_way = True
        differing = self.execution.execute_expecting(first, known) if known else None
        if differing is None:
            self._require_outputs_through(first + len(expected) - 1)
        return differing

    def watch(self, points: Sequence[Watchpoint], until: int, resume: bool) -> Hit | None:
        cursor, last = self.execution.cursor, min(until, self._last_known_node())
        first = cursor + 1 if resume and cursor <= until else 0
        self._is_under_way = True
        hit = self.execution.watch(points, first, last) if first <= last else None
        if hit is None:
            self._require_outputs_through(until)
        return hit

    def check_memory(self) -> Iterator[inspection_pb2.CheckMemoryResponse]:
        self.require("check_memory")
        self._require_outputs_through(self.last_node)
        return self.execution.check_memory()

    def run_samples(
        self,
        samples: Samples,
        carried: Mapping[Tensor, int] | None,
        timed: bool,
        done: list[SampleResult],
    ) -> None:
        """With `carried`, even if empty, state carries over. It gives the output for each input."""
        is_independent = carried is None or not (carried or self._has_state)
        if is_independent and not self._problems:
            self._is_under_way = False
            if self.execution.run_samples(samples, timed, done):
                return
        for index in range(samples.size):
            if self.execution.abandoned():
                raise Cancelled
            inputs = samples.at(index)
            if carried and done:
                inputs |= {tensor: done[-1].outputs[k] for tensor, k in carried.items()}
            if carried is None and (self._has_state or not inputs):
                self.reset_state()
            if carried is not None or inputs:
                self.begin_pass(inputs)
            timing = self.execute_timed() if timed else None
            if not timed:
                self.execute(self.last_node)
            outputs = [b"".join(self.read_chunks(tensor)) for tensor in self.graph.outputs]
            done.append(SampleResult(outputs, timing.results_seconds[0] if timing else None))

    # Reading. Only debug_read executes.

    def read(self, tensor: Tensor, offset: int, length: int) -> bytes:
        self._require_readable(tensor)
        try:
            return self.execution.read(tensor, offset, length)
        except StaleTensorError as error:
            raise self._stale(tensor, error.reason) from error

    def read_chunks(self, tensor: Tensor) -> Iterator[bytes]:
        for offset in range(0, tensor.nbytes, CHUNK_BYTES):
            yield self.read(tensor, offset, min(CHUNK_BYTES, tensor.nbytes - offset))

    def debug_read(self, node: int, output: int, length: int) -> bytes:
        """Executes only what it takes to read the first `length` bytes."""
        tensor, cursor = self.node_output(node, output), self.execution.cursor
        if node < cursor:
            try:
                return self.read(tensor, 0, length)
            except StaleTensorError:
                pass
        elif node > cursor and length and len(self.graph.nodes[node].outputs) == 1:
            self._require_outputs_through(node)
            self._is_under_way = True
            # One exchange with the target, where execute and read would be two.
            (traced,) = self.execution.trace(node, node)
            return bytes(traced.outputs[0])
        self.execute(node)
        return self.read(tensor, 0, length)

    def statistics(self, tensor: Tensor) -> inspection_pb2.TensorStatistics:
        self.read(tensor, 0, 0)  # Says why, if the tensor is stale.
        return self.execution.statistics(tensor)

    def digests(self, indices: Sequence[int]) -> list[int]:
        tensors = self.graph.tensors
        for index in indices:
            if not 0 <= index < len(tensors) or tensors[index] not in self._lifetimes:
                raise UsageError(f"the target has no tensor {index}")
            self._require_readable(tensors[index])
        return self.execution.digests([tensors[index] for index in indices])

    def weights(self) -> dict[str, Tensor]:
        """The source model's constants, unless the target's own copies differ from them."""
        can_check = "damaged_weights" in self.execution.info.capabilities
        if can_check and (damaged := self.execution.damaged_weights()):
            names = ", ".join(
                f"{each.description} of {self.graph.label(each.nodes[0])}"
                if each.nodes
                else each.description
                for each in damaged
            )
            node = next(iter(damaged[0].nodes), None)
            raise TargetError(f"the target's digests show damage to {names}", node)
        tensors = self.graph.tensors
        used = {tensor for node in self.graph.nodes for tensor in node.inputs}
        keys = Names("weight", [tensor.name if tensor in used else "" for tensor in tensors]).keys
        nested = {tensor for node in self.graph.in_subgraphs for tensor in node.inputs}
        return {
            key if tensor in used else f"{tensor.name}#{index}": tensor
            for index, (key, tensor) in enumerate(zip(keys, tensors, strict=True))
            if tensor.is_constant and (tensor in used or tensor in nested)
        }

    # Timing

    def time_node(self, node: int, options: types.TimingOptions) -> types.Timing:
        self._require_runnable([node])
        self._require_outputs_through(node - 1)
        return self.execution.time_node(node, options)

    def time_pass(self, options: types.TimingOptions) -> types.Timing:
        self._require_runnable(self._problems)
        return self.execution.time_pass(options)

    def count_nodes(self, counter: int) -> list[int]:
        self._require_runnable(self._problems)
        return self.execution.count_nodes(counter)

    def execute_timed(self) -> types.Timing | None:
        if self._problems:
            self.execute(self.last_node)
            return None
        return self.execution.execute_timed()

    # Refusals

    def require(self, capability: str) -> None:
        if capability not in self.execution.info.capabilities:
            raise self.execution.lacks(capability)

    def _require_readable(self, tensor: Tensor) -> None:
        lifetime, cursor = self._lifetimes[tensor], self.execution.cursor
        if lifetime.first in self._problems and tensor not in self.execution.replaced():
            raise self._not_supplied(lifetime.first)
        if cursor < lifetime.first:
            raise self._stale(
                tensor, f"has not been computed in this pass, as the cursor is at {cursor}"
            )
        if cursor > lifetime.last:
            why = f"its last use was at node {lifetime.last}, and the cursor is at {cursor}"
            raise self._stale(tensor, f"is gone: {why}")

    def _stale(self, tensor: Tensor, why: str) -> StaleTensorError:
        node = self._lifetimes[tensor].first
        if not 0 <= node <= self.last_node:
            return StaleTensorError(f"{tensor.name!r} {why}")
        output = self.graph.nodes[node].outputs.index(tensor)
        reason = f"output {output} of {self.graph.label(node)} {why}"
        remedy = f"debug_get_output({node}, {output})"
        if tensor in self.graph.outputs:
            remedy += " or run()"
        return StaleTensorError(f"{reason}. {remedy} would get it", node, reason=reason)

    # A partial session has nodes that cannot run, whose outputs the client supplies in each pass.

    def _last_known_node(self) -> int:
        """The last node up to which every output can be computed, or has been supplied."""
        for node in self._problems:
            outputs, supplied = self.graph.nodes[node].outputs, self.execution.replaced()
            # A node without outputs is there for its effect on the state, which nobody can supply.
            if not outputs or any(tensor not in supplied for tensor in outputs):
                return node - 1
        return self.last_node

    def _require_outputs_through(self, node: int) -> None:
        if node > (known := self._last_known_node()):
            raise self._not_supplied(known + 1)

    def _not_supplied(self, node: int) -> UsageError:
        remedy = f"Supply its outputs with set_node_output({node}, ...), in each pass"
        if not self.graph.nodes[node].outputs:
            remedy = "It has no output to supply, so no later node can run"
        reason = self._problems[node]
        return UsageError(
            f"{self.graph.label(node)} cannot run: {reason}. {remedy}", node, reason=reason
        )

    def _require_runnable(self, nodes: Iterable[int]) -> None:
        for node in nodes:
            if reason := self._problems.get(node):
                message = f"{self.graph.label(node)} cannot run, so it cannot be timed: {reason}"
                raise UsageError(message, node, reason=reason)


def _ranges(indices: list[int]) -> list[tuple[int, int]]:
    """Sorted indices as inclusive runs."""
    runs: list[tuple[int, int]] = []
    for index in indices:
        if runs and runs[-1][1] == index - 1:
            runs[-1] = runs[-1][0], index
        else:
            runs.append((index, index))
    return runs
