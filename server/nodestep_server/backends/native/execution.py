"""A model on our C runtime: the runner's core, and all that the runtime can do beyond it."""

from __future__ import annotations

import struct
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing

from nodestep_proto.generated import comparison_pb2, inspection_pb2
from nodestep_proto.generated import types_pb2 as types
from nodestep_server.backends.base import Caller, SampleResult, Samples, TracedNode
from nodestep_server.backends.native import digests, memory_check, statistics, timing, weights
from nodestep_server.backends.native.constant_names import name_constant, readers
from nodestep_server.backends.native.plan import plan_of
from nodestep_server.backends.native.runner import Runner
from nodestep_server.backends.native.samples import run_samples
from nodestep_server.backends.native.targets.base import Hold
from nodestep_server.backends.statistics import Hit, Watchpoint
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program
from nodestep_server.firmware.node_export import export_node_sources
from nodestep_server.model.graph import Tensor


class NativeExecution(Runner):
    def __init__(self, hold: Hold, program: Program, caller: Caller) -> None:
        """Loads the program. The hold is released by `close`, but not if this fails."""
        super().__init__(hold, program, caller)
        self.synchronise()
        # Only now is it known what the firmware has, and which plan is in its flash.
        self.info, self.plan = with_capabilities(hold.info), plan_of(self.program)

    def trace(self, first: int, last: int) -> Generator[TracedNode, None, None]:
        for attempt in self.attempts():
            with attempt:
                if self.cursor >= first:
                    self.call(lib.NS_COMMAND_REWIND, False)
                outputs: list[memoryview] = []
                args = last, first, lib.NS_EXECUTE_TENSORS, 0
                with closing(self.stream(lib.NS_COMMAND_EXECUTE, *args)) as records:
                    for kind, body in records:
                        if kind == lib.NS_RECORD_TENSOR:
                            outputs.append(memoryview(body)[4:])
                        elif kind == lib.NS_RECORD_NODE:
                            (node,) = struct.unpack_from("<i", body)
                            more_ready = node < last and self.agent.channel.has_unread()
                            yield TracedNode(node, outputs, more_ready)
                            # After a reset, the next attempt reports only what is left.
                            first, outputs = node + 1, []

    def digests(self, tensors: Sequence[Tensor]) -> list[int]:
        if not self.has_command("digest_tensors"):
            return super().digests(tensors)
        return digests.digest_tensors(self, [self.program.ids[tensor] for tensor in tensors])

    def execute_expecting(self, first: int, expected: Sequence[Sequence[int]]) -> int | None:
        return digests.execute_expecting(self, first, expected)

    def statistics(self, tensor: Tensor) -> inspection_pb2.TensorStatistics:
        if not self.has_command("statistics"):
            return super().statistics(tensor)
        return statistics.statistics_of(self, tensor)

    def watch(self, points: Sequence[Watchpoint], first: int, last: int) -> Hit | None:
        if not self.has_command("watch"):
            return super().watch(points, first, last)
        return statistics.watch(self, points, first, last)

    def execute_timed(self) -> types.Timing | None:
        return timing.execute_timed(self)

    def run_samples(self, samples: Samples, timed: bool, done: list[SampleResult]) -> bool:
        return self.has_command("run_samples") and run_samples(self, samples, timed, done)

    def time_node(self, node: int, options: types.TimingOptions) -> types.Timing:
        return timing.time_node(self, node, options)

    def time_pass(self, options: types.TimingOptions) -> types.Timing:
        return timing.time_node(self, timing.WHOLE_GRAPH, options)

    def count_nodes(self, counter: int) -> list[int]:
        return timing.count_nodes(self, counter)

    def check_memory(self) -> Iterator[inspection_pb2.CheckMemoryResponse]:
        return memory_check.check_memory(self)

    def damaged_weights(self) -> list[comparison_pb2.DamagedWeight]:
        return [
            comparison_pb2.DamagedWeight(
                description=name_constant(self.program, constant),
                nodes=readers(self.program, constant),
            )
            for constant in weights.damaged_constants(self)
        ]

    def export_node(self, node: int) -> Mapping[str, bytes]:
        return export_node_sources(self.program, node)


def with_capabilities(described: types.TargetInfo) -> types.TargetInfo:
    """A runtime lists its commands, "replace" and "check_memory" among them. This adds the rest."""
    info = types.TargetInfo()
    info.CopyFrom(described)
    if info.capabilities:
        info.capabilities.extend(["state", "damaged_weights", "export_node"])
    if info.counters:
        info.capabilities.append("count_nodes")
    if timing.clock_of(info):
        info.capabilities.extend(["time_node", "time_pass"])
    return info
