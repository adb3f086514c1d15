"""A session's calls, one method each. Nodes and tensors are given by index.

`Session` builds the public interface on it. The rest of the client uses it, as `session.remote`,
for the calls that are not public.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

import numpy as np

from nodestep._causes import Cause
from nodestep._inspection import Finding, MemoryCheck, Statistics, WatchHit, Watchpoint
from nodestep._model import Array, Model, TensorInfo
from nodestep._open_options import OpenOptions
from nodestep._rpc import data_sets, events, messages
from nodestep._rpc.connection import Connection
from nodestep._rpc.lease import Lease
from nodestep._rpc.referee import Question, Ruling, question_to_wire, ruling_from_wire
from nodestep._rpc.trace import Step, Trace, TraceReader
from nodestep._rpc.transfer import Transfer
from nodestep._timing import FusedGroup, Timing, TimingOptions
from nodestep_proto.errors import LinkError
from nodestep_proto.generated import (
    causes_pb2,
    comparison_pb2,
    data_sets_pb2,
    inspection_pb2,
    profile_pb2,
    state_pb2,
)
from nodestep_proto.generated import debugger_pb2 as pb
from nodestep_proto.generated import types_pb2 as types
from nodestep_proto.support.folders import stays_inside
from nodestep_proto.support.rounding import Rules

_Result = TypeVar("_Result")
_Arguments = ParamSpec("_Arguments")


class DamagedWeight(NamedTuple):
    description: str
    nodes: tuple[int, ...]
    """The nodes that read it."""


class ShippedDifference(NamedTuple):
    nodes: tuple[int, ...]
    fault: str
    """How the values differ. Empty if rounding explains it."""


class YardstickReading(NamedTuple):
    name: str
    median_seconds: float
    mean_seconds: float


def _exclusive(
    method: Callable[Concatenate[RemoteSession, _Arguments], _Result],
) -> Callable[Concatenate[RemoteSession, _Arguments], _Result]:
    @functools.wraps(method)
    def guarded(
        self: RemoteSession, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result:
        return self._lease.guard.alone(lambda: method(self, *args, **kwargs))

    return guarded


class RemoteSession:
    def __init__(
        self,
        connection: Connection,
        files: Mapping[str, bytes],
        options: OpenOptions,
        on_server_cpu: bool = False,
    ) -> None:
        """`files` is empty for the server's own model."""
        self.connection, self.files, self.options = connection, files, options
        request = pb.OpenSessionRequest(options=options.to_wire(), on_server_cpu=on_server_cpu)
        request.model_id = connection.upload(files)
        for opened in connection.stream(request, pb.OpenSessionResponse):
            if opened.HasField("event"):
                events.deliver(opened.event)
        self._lease = Lease(connection, opened.session_id, opened.target.name)
        self._transfer = Transfer(connection, opened.session_id)
        self.model = Model(opened.model)
        self.target = messages.target_from_wire(opened.target)
        for note in self.model.notes:
            events.notice(note)

    def own(self, resources: ExitStack) -> None:
        """Closes `resources` after the session."""
        self._lease.resources.push(resources)

    def close(self) -> None:
        self._lease.close()

    @_exclusive
    def lend(self, work: Callable[[], _Result]) -> _Result:
        """Does `work` and then puts the inputs, state and cursor back, however it ends."""
        return self._lease.lend(work)

    # Stepping

    @_exclusive
    def cursor(self) -> int:
        return self._lease.call(pb.GetSessionStateRequest(), pb.GetSessionStateResponse).cursor

    @_exclusive
    def nodes_executed(self) -> int:
        state = self._lease.call(pb.GetSessionStateRequest(), pb.GetSessionStateResponse)
        return state.nodes_executed

    @_exclusive
    def set_inputs(self, inputs: Mapping[int, Array]) -> None:
        """Starts a new pass, also if `inputs` is empty."""
        self._lease.call(pb.SetInputsRequest(inputs=self._send(inputs)), pb.SetInputsResponse)

    @_exclusive
    def get_inputs(self) -> dict[int, Array]:
        """The inputs that are set. Only the server knows them after a call was interrupted."""
        self._lease.settle()
        return self._transfer.inputs(self.model.inputs)

    @_exclusive
    def reset_state(self) -> None:
        self._lease.call(pb.ResetStateRequest(), pb.ResetStateResponse)

    @_exclusive
    def get_state(self, at_start: bool = False) -> dict[int, Array]:
        """By the index of the model's tensor: at the cursor, or as the pass began."""
        self._lease.settle()
        request = state_pb2.GetModelStateRequest(at_start=at_start)
        return self._transfer.state(request, self.model.states)

    @_exclusive
    def first_state(self) -> dict[int, Array]:
        self._lease.settle()
        return self._transfer.state(state_pb2.GetModelStateRequest(first=True), self.model.states)

    @_exclusive
    def set_state(self, state: Mapping[int, Array]) -> None:
        """Starts a new pass, with the same inputs."""
        self._lease.settle()
        values = [
            state_pb2.StateValue(tensor=index, value=value)
            for index, value in zip(state, self._transfer.send(state.values()), strict=True)
        ]
        request = state_pb2.SetModelStateRequest(values=values)
        self._lease.call(request, state_pb2.SetModelStateResponse)

    @_exclusive
    def replaced(self) -> list[int]:
        """The tensors that have been replaced in this pass."""
        request = state_pb2.ListReplacedRequest()
        return list(self._lease.call(request, state_pb2.ListReplacedResponse).tensors)

    @_exclusive
    def execute_node(self, node: int) -> None:
        request = pb.ExecuteNodeRequest(node=types.Selector(index=node))
        self._lease.call(request, pb.ExecuteNodeResponse)

    @_exclusive
    def get_node_output(self, node: int, output: int) -> Array:
        return self._read(pb.GetNodeOutputRequest(), pb.GetNodeOutputResponse, node, output)

    @_exclusive
    def debug_get_output(self, node: int, output: int) -> Array:
        return self._read(pb.DebugGetOutputRequest(), pb.DebugGetOutputResponse, node, output)

    @_exclusive
    def set_node_output(self, node: int, output: int, value: Array) -> None:
        self._lease.settle()
        (tensor,) = self._transfer.send([value])
        selector = types.Selector(index=node)
        request = pb.SetNodeOutputRequest(node=selector, output=output, tensor=tensor)
        self._lease.call(request, pb.SetNodeOutputResponse)

    @_exclusive
    def get_output(self, output: int) -> Array:
        request = pb.GetOutputRequest(output=types.Selector(index=output))
        return self._transfer.receive(self._lease.call(request, pb.GetOutputResponse).tensor)

    @_exclusive
    def run(self, inputs: Mapping[int, Array]) -> list[Array]:
        response = self._lease.call(pb.RunRequest(inputs=self._send(inputs)), pb.RunResponse)
        return [self._transfer.receive(tensor) for tensor in response.outputs]

    @_exclusive
    def trace(self, inputs: Mapping[int, Array], nodes: Sequence[int] = ()) -> Iterator[Step]:
        """Of every node, unless `nodes` names some."""
        selectors = [types.Selector(index=node) for node in nodes]
        request = pb.TraceRequest(inputs=self._send(inputs), nodes=selectors)
        self._lease.address(request)
        steps = self._transfer.trace(request, self.model.nodes)
        trace = Trace(steps, must_finish=self.model.has_state)
        try:
            self._lease.trace = trace
            trace.start()
            return TraceReader(trace, self._lease.guard, self)
        except BaseException:
            trace.interrupt()
            raise

    @_exclusive
    def get_graph_params(self) -> dict[str, Array]:
        self._lease.settle()
        return self._transfer.weights()

    # Data sets

    @_exclusive
    def start_samples(
        self, samples: Sequence[Sequence[Array]], carried: Mapping[int, int] | None, timed: bool
    ) -> data_sets.SampleRun:
        """Together they must fit in one chunk. With `carried`, even if empty, they are a stream.

        Batches that are under way together run in any order. Any other call waits for them.
        """
        if not self._lease.is_lent:
            self._lease.guard.note_inputs(range(len(samples[0])))
        request = data_sets_pb2.RunSamplesRequest(
            count=len(samples), carries_state=carried is not None, carried=carried, timed=timed
        )
        data = data_sets.samples_to_wire(samples, self.model.inputs)
        return self._lease.start_samples(request, data, self.model.outputs)

    @_exclusive
    def wait_for(self, run: data_sets.SampleRun) -> None:
        run.wait()

    @_exclusive
    def simulate_rounding(
        self, roundings: data_sets.Roundings, variants: Sequence[data_sets.Variant]
    ) -> data_sets.Simulated:
        request = data_sets.simulation_to_wire(roundings, variants)
        response = self._lease.call(request, data_sets_pb2.SimulateRoundingResponse)
        return data_sets.simulated_from_wire(response)

    # Timing

    @_exclusive
    def run_individual_node(self, node: int, options: TimingOptions) -> Timing:
        request = pb.RunIndividualNodeRequest(
            node=types.Selector(index=node), options=messages.timing_options_to_wire(options)
        )
        response = self._lease.call(request, pb.RunIndividualNodeResponse)
        return messages.timing_from_wire(response.timing)

    @_exclusive
    def run_individual(self, options: TimingOptions) -> list[Timing]:
        request = pb.RunIndividualRequest(options=messages.timing_options_to_wire(options))
        timings: list[Timing] = []
        for response in self._lease.stream(request, pb.RunIndividualResponse):
            timings += map(messages.timing_from_wire, response.timings)
            events.report_progress("timing nodes", len(timings), len(self.model.nodes))
        return timings

    @_exclusive
    def benchmark(self, options: TimingOptions) -> Timing:
        request = pb.BenchmarkRequest(options=messages.timing_options_to_wire(options))
        return messages.timing_from_wire(self._lease.call(request, pb.BenchmarkResponse).timing)

    @_exclusive
    def execute_timed(self) -> float | None:
        """Executes the pass once. The seconds that it took, or None on a target with no clock."""
        request = comparison_pb2.ExecuteTimedRequest()
        timing = self._lease.call(request, comparison_pb2.ExecuteTimedResponse).timing
        return next(iter(timing.results_seconds), None)

    @_exclusive
    def count_nodes(self, counter: str, options: TimingOptions) -> list[Sequence[int]]:
        """For each of `options.repeat` whole passes, how far the counter moved in each node."""
        request = profile_pb2.CountNodesRequest(
            counter=counter, options=messages.timing_options_to_wire(options)
        )
        responses = self._lease.stream(request, profile_pb2.CountNodesResponse)
        passes: list[Sequence[int]] = []
        events.report_progress("measuring passes", 0, options.repeat)
        for response in responses:
            passes.append(response.counts)
            events.report_progress("measuring passes", len(passes), options.repeat)
        return passes

    @_exclusive
    def time_groups(self, options: TimingOptions) -> list[FusedGroup]:
        request = profile_pb2.TimeGroupsRequest(options=messages.timing_options_to_wire(options))
        return [
            FusedGroup(each.kernel, tuple(each.nodes), messages.timing_from_wire(each.timing))
            for each in self._lease.stream(request, profile_pb2.TimeGroupsResponse)
        ]

    def time_yardstick(self, threads: int) -> YardstickReading:
        request = profile_pb2.TimeYardstickRequest(threads=threads)
        response = self.connection.call(request, profile_pb2.TimeYardstickResponse)
        return YardstickReading(response.name, response.median_seconds, response.mean_seconds)

    # Inspecting

    @_exclusive
    def get_node_statistics(self, node: int, output: int) -> Statistics:
        selector = types.Selector(index=node)
        request = inspection_pb2.GetNodeStatisticsRequest(node=selector, output=output)
        response = self._lease.call(request, inspection_pb2.GetNodeStatisticsResponse)
        return messages.statistics_from_wire(response.statistics)

    @_exclusive
    def watch(
        self, points: Sequence[tuple[Watchpoint, int | None]], until: int | None, resume: bool
    ) -> WatchHit | None:
        """Each watchpoint comes with the index of its node, if it has one."""
        request = inspection_pb2.WatchRequest(
            watchpoints=[messages.watchpoint_to_wire(point, node) for point, node in points],
            until=None if until is None else types.Selector(index=until),
            resume=resume,
        )
        response = self._lease.call(request, inspection_pb2.WatchResponse)
        if not response.HasField("hit"):
            return None
        hit = response.hit
        point, _ = points[hit.watchpoint]
        statistics = messages.statistics_from_wire(hit.statistics)
        return WatchHit(hit.node, hit.output, point, hit.message, statistics)

    @_exclusive
    def check_memory(self) -> MemoryCheck:
        request, count = inspection_pb2.CheckMemoryRequest(), len(self.model.nodes)
        findings: list[Finding] = []
        stack_bytes: list[int | None] = [None] * count
        for response in self._lease.stream(request, inspection_pb2.CheckMemoryResponse):
            findings += (messages.finding_from_wire(each, self.model) for each in response.findings)
            if response.HasField("stack_bytes"):
                stack_bytes[response.node] = response.stack_bytes
            if response.HasField("node"):
                events.report_progress("checking memory", response.node + 1, count)
        return MemoryCheck(tuple(findings), tuple(stack_bytes))

    # Comparing

    @_exclusive
    def set_diagnosing(self, diagnosing: bool) -> None:
        """While it is on, the session runs even with damaged weights."""
        request = comparison_pb2.SetDiagnosingRequest(diagnosing=diagnosing)
        self._lease.call(request, comparison_pb2.SetDiagnosingResponse)

    @_exclusive
    def execute_expecting(self, first: int, last: int, digests: Sequence[int]) -> int | None:
        """Stops at the first node with an output whose digest differs, and returns its index."""
        request = comparison_pb2.ExecuteExpectingRequest(
            first_node=first, last_node=last, digests=digests
        )
        response = self._lease.call(request, comparison_pb2.ExecuteExpectingResponse)
        return response.differing_node if response.HasField("differing_node") else None

    @_exclusive
    def digests(self, tensors: Sequence[int]) -> list[int]:
        """The CRC-32 of each tensor's bytes as they are now."""
        request = comparison_pb2.DigestTensorsRequest(tensors=tensors)
        return list(self._lease.call(request, comparison_pb2.DigestTensorsResponse).digests)

    @_exclusive
    def check_as_shipped(self, rules: Rules) -> list[ShippedDifference]:
        """Where an engine gives other results in this pass as it ships than when it is stepped."""
        steps = None if rules.steps is None else int(min(rules.steps, 2**63))
        request = comparison_pb2.CheckAsShippedRequest(
            exact=rules.exact, tolerance=rules.tolerance, steps=steps
        )
        response = self._lease.call(request, comparison_pb2.CheckAsShippedResponse)
        return [ShippedDifference(tuple(each.nodes), each.fault) for each in response.differences]

    @_exclusive
    def judge_node(self, question: Question) -> Ruling:
        self._lease.settle()
        request = question_to_wire(question, self._transfer.send)
        return ruling_from_wire(
            question, self._lease.call(request, comparison_pb2.JudgeNodeResponse)
        )

    @_exclusive
    def explain_node(
        self, node: int, executions: Sequence[tuple[Sequence[Array | None], Array]]
    ) -> list[Cause]:
        """The mistakes that reproduce every execution, each of which is inputs and an output."""
        self._lease.settle()
        arrays = [a for inputs, found in executions for a in (*inputs, found) if a is not None]
        sent, request = iter(self._transfer.send(arrays)), causes_pb2.ExplainNodeRequest(node=node)
        for inputs, _ in executions:
            given = {k: next(sent) for k, value in enumerate(inputs) if value is not None}
            request.executions.add(inputs=given, found=next(sent))
        response = self._lease.call(request, causes_pb2.ExplainNodeResponse)
        return [Cause(each.kind, each.description, each.next_step) for each in response.mistakes]

    @_exclusive
    def weight_signs(self) -> list[tuple[TensorInfo, Array]]:
        """Each tensor that a weighted sum reads, with the tile of ListWeightSignsResponse."""
        request = causes_pb2.ListWeightSignsRequest()
        return [
            (
                self.model.tensors[each.tensor],
                np.frombuffer(each.is_positive, bool).reshape(each.shape),
            )
            for each in self._lease.stream(request, causes_pb2.ListWeightSignsResponse)
        ]

    @_exclusive
    def damaged_weights(self) -> list[DamagedWeight]:
        request = comparison_pb2.FindDamagedWeightsRequest()
        response = self._lease.call(request, comparison_pb2.FindDamagedWeightsResponse)
        return [DamagedWeight(each.description, tuple(each.nodes)) for each in response.weights]

    @_exclusive
    def export_node(self, node: int) -> dict[str, bytes]:
        """The sources of a C test of that node, by relative path."""
        request = comparison_pb2.ExportNodeRequest(node=node)
        files: dict[str, bytearray] = {}
        path = ""
        for response in self._lease.stream(request, comparison_pb2.ExportNodeResponse):
            path = response.path or path
            if not stays_inside(path):
                raise LinkError(f"the server sent a file named {path!r}, which is no relative path")
            files.setdefault(path, bytearray()).extend(response.data)
        return {name: bytes(data) for name, data in files.items()}

    def _read(self, request: Any, response: type[Any], node: int, output: int) -> Array:
        # Filled in place, since a nested message would be built and then copied.
        request.node.index, request.output = node, output
        return self._transfer.receive(self._lease.call(request, response).tensor)

    def _send(self, inputs: Mapping[int, Array]) -> list[pb.Input]:
        self._lease.settle()
        if not self._lease.is_lent:
            self._lease.guard.note_inputs(inputs)
        return [
            pb.Input(input=types.Selector(index=index), tensor=tensor)
            for index, tensor in zip(inputs, self._transfer.send(inputs.values()), strict=True)
        ]
