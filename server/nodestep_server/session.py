"""The session rules, as far as they need names. The rest is in the runtime and the runner."""

from __future__ import annotations

import secrets
import struct
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from nodestep_proto import CHUNK_BYTES
from nodestep_proto.errors import StaleTensorError, UsageError
from nodestep_proto.names import Names
from nodestep_server.backends.native.agent import Refused
from nodestep_server.backends.native.runner import Runner, SavedPass
from nodestep_server.c_runtime import lib
from nodestep_server.compiler import Program
from nodestep_server.model.graph import Tensor

_MAX_SAVED_PASSES = 16


class TracedNode(NamedTuple):
    node: int
    outputs: list[memoryview]
    more_ready: bool
    """Whether the next node's report has begun to arrive, so that it is worth waiting for."""


class Session:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.graph = graph = runner.program.graph
        self.node_names = Names("node", [node.name for node in graph.nodes])
        self.input_names = Names("input", [tensor.name for tensor in graph.inputs])
        self.output_names = Names("output", [tensor.name for tensor in graph.outputs])
        self.last_node = len(graph.nodes) - 1
        self._saved: dict[str, SavedPass] = {}

    @property
    def program(self) -> Program:
        return self.runner.program

    def node_output(self, node: int, output: int) -> Tensor:
        outputs = self.graph.nodes[node].outputs
        if not 0 <= output < len(outputs):
            count = f"{len(outputs)} output" + "s" * (len(outputs) != 1)
            raise UsageError(
                f"{self.program.node_label(node)} has {count}, so there is no output {output}", node
            )
        return outputs[output]

    def set_inputs(self, values: dict[Tensor, bytes]) -> None:
        self.runner.begin_pass({self.program.ids[tensor]: data for tensor, data in values.items()})

    def inputs(self) -> dict[int, bytes]:
        """Those that are set, by index."""
        held, ids = (
            self.runner.save().inputs,
            [self.program.ids[each] for each in self.graph.inputs],
        )
        return {index: held[tensor] for index, tensor in enumerate(ids) if tensor in held}

    def save_pass(self) -> str:
        if len(self._saved) == _MAX_SAVED_PASSES:
            del self._saved[next(iter(self._saved))]
        pass_id = secrets.token_hex(8)
        self._saved[pass_id] = self.runner.save()
        return pass_id

    def restore_pass(self, pass_id: str) -> None:
        if pass_id not in self._saved:
            raise UsageError(
                f"the session has no saved pass {pass_id!r}: each can be restored once, and only "
                f"the last {_MAX_SAVED_PASSES} are kept"
            )
        self.runner.restore(self._saved.pop(pass_id))

    def execute(self, node: int) -> None:
        for attempt in self.runner.attempts():
            with attempt:
                self.runner.execute(node)

    def read(self, tensor: Tensor, offset: int, length: int) -> bytes:
        """Never executes."""
        runner, tensor_id = self.runner, self.program.ids[tensor]
        for attempt in runner.attempts():
            with attempt:
                try:
                    args = lib.NS_SPACE_TENSOR, tensor_id, offset, length
                    records = runner.call(lib.NS_COMMAND_READ, *args)
                except Refused as refusal:
                    if refusal.status == lib.NS_ERR_STALE:
                        raise self._stale(tensor) from refusal
                    raise
        return dict(records)[lib.NS_RECORD_DATA]

    def read_chunks(self, tensor: Tensor) -> Iterator[bytes]:
        for offset in range(0, tensor.nbytes, CHUNK_BYTES):
            yield self.read(tensor, offset, min(CHUNK_BYTES, tensor.nbytes - offset))

    def debug_read(self, node: int, output: int, length: int) -> bytes:
        """Executes only what it takes to read the first `length` bytes."""
        tensor = self.node_output(node, output)
        if node < self.runner.cursor:
            try:
                return self.read(tensor, 0, length)
            except StaleTensorError:
                pass
        elif node > self.runner.cursor and length and len(self.graph.nodes[node].outputs) == 1:
            # One exchange with the target, where execute and read would be two.
            (traced,) = self._trace_range(node, node)
            return bytes(traced.outputs[0])
        self.execute(node)
        return self.read(tensor, 0, length)

    def replace(self, node: int, tensor: Tensor, data: bytes) -> None:
        if tensor.is_constant or tensor in self.graph.inputs:
            what = "a constant" if tensor.is_constant else "an input: use set_input"
            label = self.program.node_label(node)
            raise UsageError(f"the output of {label} cannot be replaced, as it is {what}", node)
        self.execute(node)
        self.runner.replace(self.program.ids[tensor], data)

    def trace(self, nodes: Iterable[int]) -> Generator[TracedNode, None, None]:
        """Finishes or replays the pass, reporting these nodes on the way."""
        for first, last in _ranges(sorted(set(nodes))):
            yield from self._trace_range(first, last)
        self.execute(self.last_node)

    def _trace_range(self, first: int, last: int) -> Generator[TracedNode, None, None]:
        runner = self.runner
        for attempt in runner.attempts():
            with attempt:
                if runner.cursor >= first:
                    runner.call(lib.NS_COMMAND_REWIND, False)
                outputs: list[memoryview] = []
                args = last, first, lib.NS_EXECUTE_TENSORS, 0
                with closing(runner.stream(lib.NS_COMMAND_EXECUTE, *args)) as records:
                    for kind, body in records:
                        if kind == lib.NS_RECORD_TENSOR:
                            outputs.append(memoryview(body)[4:])
                        elif kind == lib.NS_RECORD_NODE:
                            (node,) = struct.unpack_from("<i", body)
                            yield TracedNode(
                                node, outputs, node < last and runner.agent.channel.has_unread()
                            )
                            # After a reset, the next attempt reports only what is left.
                            first, outputs = node + 1, []

    def _stale(self, tensor: Tensor) -> StaleTensorError:
        record = self.program.tables.tensors[self.program.ids[tensor]]
        node, cursor = record.first, self.runner.cursor
        output = self.graph.nodes[node].outputs.index(tensor)
        if cursor < node:
            why = f"has not been computed in this pass, as the cursor is at {cursor}"
        elif cursor > record.last:
            why = f"is gone: its last use was at node {record.last}, and the cursor is at {cursor}"
        else:
            why = f"was overwritten when its alias, the output of node {cursor}, was replaced"
        remedy = f"debug_get_output({node}, {output})" + " or run()" * (
            tensor in self.graph.outputs
        )
        label = self.program.node_label(node)
        return StaleTensorError(f"output {output} of {label} {why}. {remedy} would get it", node)


def _ranges(indices: list[int]) -> list[tuple[int, int]]:
    """Sorted indices as inclusive runs."""
    runs: list[tuple[int, int]] = []
    for index in indices:
        if runs and runs[-1][1] == index - 1:
            runs[-1] = runs[-1][0], index
        else:
            runs.append((index, index))
    return runs
